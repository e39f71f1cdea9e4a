"""The variance and kurtosis of any scalar prior that is symmetric about 0."""

import math

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.special import expit, log_expit, logsumexp

from bnnprior.priors.anatomy import half_overridden, is_masked, unwrap
from bnnprior.priors.family import Family
from bnnprior.priors.limits import support_bounds
from bnnprior.theory.exact.scope import out_of_scope

_STEP = 0.01
_GRID = np.arange(-150, 150, _STEP)


def variance_and_kurtosis(prior: dist.Distribution) -> tuple[float, float]:
    masked, prior = prior, unwrap(prior)
    name = type(prior).__name__
    if math.prod(prior.shape()) > 1:
        raise out_of_scope(
            f"Exact moments need a scalar prior, and this {name} has shape {prior.shape()}."
        )
    if is_masked(masked) or half_overridden(prior):
        raise out_of_scope(f"Exact moments need a density that is that of this {name}'s draws.")
    with jax.enable_x64(True):
        if (closed_form := Family.of(prior).moments) and not np.any(prior.loc):
            variance, kurtosis = (np.asarray(value).item() for value in closed_form(prior))
            return variance, kurtosis
        mass, second, fourth = _log_moments(prior)
    # A density with jumps or atoms would be integrated wrongly, and then misses its total.
    if abs(mass) > 1e-6:
        raise out_of_scope(f"The density of this {name} could not be integrated.")
    return math.exp(second - mass), math.exp(fourth + mass - 2 * second)


def _log_moments(prior: dist.Distribution) -> list[float]:
    """log E W^k for k = 0, 2, 4, by the trapezoid rule on a grid that is even in log |w|."""
    name = type(prior).__name__
    low, high = (np.asarray(limit).item() for limit in support_bounds(prior))
    values, log_widths = np.exp(_GRID), _GRID
    if math.isfinite(high):
        values = high * np.minimum(expit(_GRID), 1 - 1e-15)
        log_widths = np.log(abs(high) or 1) + log_expit(_GRID) + log_expit(-_GRID)
    symmetric = low == -high and not prior.is_discrete
    if symmetric:
        try:
            right, left = (np.ravel(prior.log_prob(sign * values)) for sign in (1, -1))
        except NotImplementedError:
            raise out_of_scope(f"Exact moments need {name} to define log_prob.") from None
        relevant = np.maximum(right, left) > -1e4
        symmetric = np.allclose(right[relevant], left[relevant], rtol=1e-9, atol=1e-9)
    if not symmetric:
        raise out_of_scope(f"Exact moments need a density symmetric about 0, unlike this {name}'s.")
    moments = []
    for order in (0, 2, 4):
        terms = right + log_widths + order * np.log(values) + np.log(2 * _STEP)
        total = float(logsumexp(terms))
        if terms[-1] > total - 30 and terms[-1] < terms[-100] - 1e-6:
            raise out_of_scope(f"The tail of this {name} falls too slowly to integrate.")
        moments.append(math.inf if terms[-1] > total - 30 else total)
    return moments
