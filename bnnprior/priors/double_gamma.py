from typing import Any

from jax.typing import ArrayLike
from numpyro.distributions import constraints

from bnnprior.priors.gamma_power import GammaPower


class DoubleGamma(GammaPower):
    """Density |z|^(a−1) exp(−|z|) / (2 scale Γ(a)), z = (x − loc) / scale, as SciPy's `dgamma`.

    The concentration a shapes the body; the tail parameter β is 1 for every a.
    """

    arg_constraints = {
        "concentration": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["concentration", "loc", "scale"]
    _power = 1.0

    def __init__(
        self,
        concentration: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, concentration=concentration, loc=loc, scale=scale)

    @property
    def _a(self) -> Any:
        return self.concentration
