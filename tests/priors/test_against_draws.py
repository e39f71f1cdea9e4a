"""What theory and probe both read of a prior, set against NumPyro's own draws of it."""

import inspect
import math

import battery
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from catalogue import LAWS
from helpers import FALSE_ALARM
from scipy import stats

import bnnprior as bp
from bnnprior.priors.coordinates import gaussian_coordinates
from bnnprior.priors.limits import support_bounds

DRAWS = 20_000
COMPOSED = [name for name in LAWS if name.islower() or " " in name]


def cases(names, quick=COMPOSED):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def test_the_catalogue_holds_every_distribution():
    exported = {name for name in dist.__all__ if inspect.isclass(getattr(dist, name))}
    assert exported - LAWS.keys() == {"Distribution", "GaussianCopulaBeta"}


@pytest.mark.parametrize("name", cases(sorted(LAWS.keys() - {"ImproperUniform", "Unit"})))
def test_limits_and_coordinates_are_those_of_the_draws(name, x64):
    law = LAWS[name](0.3)
    draws = np.asarray(jax.jit(lambda key: law.sample(key, (DRAWS,)))(jax.random.key(0)), float)
    low, high = support_bounds(law)
    assert np.all((draws >= low - 1e-12) & (draws <= high + 1e-12))
    if name == "TruncatedPolyaGamma":  # NumPyro draws it from a series cut at eight terms
        return
    if law.is_discrete or (known := gaussian_coordinates(law, law.shape(), smoothed=False)) is None:
        return
    z = np.random.default_rng(0).standard_normal((DRAWS, *known.shape))
    placed = jax.jit(jax.vmap(lambda z: known.value(law, z)))(z)
    # A random projection also sees how the elements depend on each other.
    direction = np.random.default_rng(1).standard_normal(draws[0].size)
    samples = [np.reshape(values, (DRAWS, -1)) @ direction for values in (draws, placed)]
    assert stats.ks_2samp(*samples).pvalue > FALSE_ALARM


@pytest.mark.parametrize("name", cases(LAWS, [*COMPOSED[:5], "Delta", "MultivariateNormal"]))
def test_any_prior_or_likelihood_gets_an_answer_or_our_own_error(name):
    outcomes = {way: battery.outcome(way, name) for way in battery.QUICK}
    assert set(outcomes.values()) <= {"answer", "clear error"}, outcomes
    is_a_law = name not in ("ImproperUniform", "MaskedDistribution", "Unit")
    for way in ["tail_of", "as a likelihood", *["predict_tails"] * is_a_law]:
        assert outcomes[way] == "answer"


@pytest.mark.parametrize(
    ("name", "beta"),
    [
        ("a mixture with a transformed part", 1),
        ("a mixture with a log-normal part", 0),
        ("a mixture of intervals", math.inf),
        ("a folded log-normal", 0),
    ],
)
def test_tails_of_composed_priors(name, beta):
    tail = bp.tail_of(LAWS[name](0.3))
    assert (tail.beta, tail.status) == (beta, "exact")
