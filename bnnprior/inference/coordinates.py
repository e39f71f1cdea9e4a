"""The coordinates in which a model is fitted, by NUTS or by a guide."""

from collections.abc import Callable
from typing import Any

from numpyro import handlers
from numpyro.distributions import constraints

from bnnprior.fitting.reparam import GaussianReparam
from bnnprior.priors.anatomy import unwrap

NO_START = (
    "The model's density is not finite where a fit starts. Narrow its priors, as with bp.tune, and "
    "standardise the data."
)


def in_normals(model: Callable[..., Any]) -> Callable[..., Any]:
    """The model with each weight a function of standard normals, where its prior allows that."""
    return handlers.reparam(model, config=_reparameteriser)


def _reparameteriser(site: dict[str, Any]) -> GaussianReparam | None:
    """A noise or a scale does well in NumPyro's own coordinates, which are cheaper."""
    if site["type"] != "sample" or site["is_observed"]:
        return None
    support = unwrap(site["fn"]).support
    is_real = getattr(support, "base_constraint", support) is constraints.real
    return GaussianReparam() if is_real else None
