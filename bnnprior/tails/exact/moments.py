"""The exact variance and kurtosis of a chain's units, for symmetric i.i.d. priors."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy.special import expit, log_expit, logsumexp

from bnnprior.arguments import Index
from bnnprior.graph.model import Target
from bnnprior.precision import float64
from bnnprior.priors.anatomy import half_overridden
from bnnprior.priors.family import Family
from bnnprior.priors.limits import support_bounds
from bnnprior.tails.exact.chain import Chain, Draw, OutOfScope, chains_of, graph_at, out_of_scope


def unit_moments(
    mlp: Callable[..., Any],
    x: Any,
    *,
    index: Index = None,
    model_kwargs: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Each layer's exact `variance` and `kurtosis` (3 for a Gaussian) at one input.

    The model is any chain of dense layers, as in `exact_law`, but weights and biases may have any
    i.i.d. prior symmetric about 0. A moment that does not exist is `inf`; the kurtosis is NaN
    where the variance is 0 or does not exist.
    """
    graph, first, rows = graph_at(mlp, x, index, model_kwargs), dict[Any, str](), {}
    for site in graph.select(None):  # a layer's activations come after it, with the same sources
        if site.node.is_random:
            first.setdefault(site.node.sources, site.name)
    names = [*first.values()] or [site.name for site in graph.units]
    for name, chain in chains_of([Target.of(graph, name, index, "both") for name in names]).items():
        if isinstance(chain, OutOfScope):
            raise chain
        rows[name] = moments_of(chain)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["variance", "kurtosis"])
    return table.rename_axis("site")


def moments_of(chain: Chain) -> tuple[float, float]:
    # For a layer's input h: S = E Σh², and, relative to S², E (Σh²)² and E Σh⁴.
    norm = math.hypot(*chain.x)
    squares, pairs, fourths = norm * norm, 1.0, float(np.sum((chain.x / (norm or 1)) ** 4))
    for layer, after in zip(chain.layers, [*chain.layers[1:], None], strict=True):
        weight_variance, weight_kurtosis = _of_draw(layer.weight)
        bias_variance, bias_kurtosis = _of_draw(layer.bias) if layer.bias else (0.0, 3.0)
        variance = (weight_variance * squares if squares else 0) + bias_variance
        of_bias = bias_variance / variance if 0 < variance < math.inf else math.nan
        of_weights = 1 - of_bias
        weighted_kurtosis = 3 * (pairs - fourths) + weight_kurtosis * fourths if squares else 0
        if math.isinf(pairs):  # ∞ − ∞ above
            weighted_kurtosis = math.inf
        kurtosis = of_weights**2 * weighted_kurtosis + 6 * of_weights * of_bias
        kurtosis += of_bias**2 * bias_kurtosis
        if after is None:
            break
        together = of_weights**2 * pairs + 2 * of_weights * of_bias + of_bias**2  # of two units
        (gentle, steep), width = after.slopes, after.fan_in
        gain2, gain4 = (gentle**2 + steep**2) / 2, (gentle**4 + steep**4) / 2
        squares = width * gain2 * variance
        if variance:
            fourths = gain4 * kurtosis / (width * gain2**2)
            pairs = fourths + ((1 - 1 / width) * together if width > 1 else 0)
    return variance, kurtosis


def _of_draw(draw: Draw) -> tuple[float, float]:
    variance, kurtosis = _variance_and_kurtosis(draw.law)
    return variance * draw.scale**2, kurtosis


_STEP = 0.01
_GRID = np.arange(-150, 150, _STEP)


@lru_cache(maxsize=1024)
def _variance_and_kurtosis(prior: dist.Distribution) -> tuple[float, float]:
    name = type(prior).__name__
    if half_overridden(prior):
        raise out_of_scope(f"Exact moments need a density that is that of this {name}'s draws.")
    with float64():
        if (closed_form := Family.of(prior).moments) and not np.any(prior.loc):
            variance, kurtosis = (np.asarray(value).item() for value in closed_form(prior))
            return variance, kurtosis
        if not np.any(support_bounds(prior)):
            return 0.0, 3.0  # always 0, so any finite kurtosis will do
        mass, second, fourth = _log_moments(prior)
    # A density with jumps or atoms would be integrated wrongly, and then misses its total.
    if not abs(mass) <= 1e-6:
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
