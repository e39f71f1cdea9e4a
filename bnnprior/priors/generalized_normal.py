from typing import Any

from jax.typing import ArrayLike
from numpyro.distributions import constraints

from bnnprior.priors.gamma_power import GammaPower


class GeneralizedNormal(GammaPower):
    """Density β exp(−|z|^β) / (2 scale Γ(1/β)) with z = (x − loc) / scale, as SciPy's `gennorm`.

    Its tail parameter is β. β = 1 is the Laplace law and β = 2 a Gaussian of variance scale²/2.
    """

    arg_constraints = {
        "beta": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    reparametrized_params = ["beta", "loc", "scale"]
    _exponent_at_zero = 0

    def __init__(
        self,
        beta: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args, beta=beta, loc=loc, scale=scale)

    @property
    def _a(self) -> Any:
        return 1 / self.beta

    @property
    def _power(self) -> Any:
        return self.beta
