"""What a distribution's family, wrappers and support say about its values."""

import copy
import math
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bnnprior.priors.correlated_normal import CorrelatedNormal
from bnnprior.priors.double_gamma import DoubleGamma
from bnnprior.priors.double_weibull import DoubleWeibull
from bnnprior.priors.generalized_normal import GeneralizedNormal

# Each of these is loc + scale × the member with loc 0 and scale 1.
LOCATION_SCALE = (
    dist.Normal,
    dist.Laplace,
    dist.Logistic,
    dist.StudentT,
    dist.Cauchy,
    dist.Gumbel,
    dist.SoftLaplace,
    CorrelatedNormal,
    GeneralizedNormal,
    DoubleWeibull,
    DoubleGamma,
)
WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)

_WITHIN_ONE = tuple(
    type(constraint)
    for constraint in (constraints.corr_cholesky, constraints.corr_matrix, constraints.sphere)
)


def unwrap(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution inside `expand`, `to_event` and `mask`."""
    while isinstance(distribution, WRAPPERS):
        distribution = distribution.base_dist
    return distribution


def is_masked(distribution: Any) -> bool:
    while isinstance(distribution, dist.ExpandedDistribution | dist.Independent):
        distribution = distribution.base_dist
    return isinstance(distribution, dist.MaskedDistribution)


def with_parameters(distribution: dist.Distribution, **parameters: Any) -> dist.Distribution:
    changed = copy.copy(distribution)
    vars(changed).update(parameters)
    return changed


def support_bounds(distribution: dist.Distribution) -> tuple[Any, Any]:
    """Limits, possibly infinite and possibly one per element, that no value passes."""
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if isinstance(support, type(constraints.simplex) | type(constraints.boolean)):
        return 0.0, 1.0
    if isinstance(support, _WITHIN_ONE):
        return -1.0, 1.0
    low, high = (
        getattr(support, "lower_bound", -math.inf),
        getattr(support, "upper_bound", math.inf),
    )
    return np.asarray(low, float), np.asarray(high, float)
