"""Short chains, whose quantiles are too noisy to show a skew."""

import numpy as np
import pytest
from helpers import FALSE_ALARM
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import bnnprior as bp
from bnnprior.estimators.centre import symmetric_centre

SKEWED = [stats.halfnorm(), stats.expon(), stats.gamma(3), stats.lognorm(0.6), stats.halfcauchy()]


def chains(law, seed, correlation=0.95):
    """Four chains of 500 with that marginal law, worth about 50 independent draws."""
    noise = np.random.default_rng(seed).normal(size=(4, 1000))
    normal = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)
    return law.ppf(stats.norm.cdf(normal[:, 500:]))


@pytest.mark.slow
@given(st.sampled_from(SKEWED), st.integers(0, 10**6), st.sampled_from([1, -1]), st.floats(-8, 8))
def test_a_skewed_chain_of_one_sign_is_measured_from_0(law, seed, sign, decades):
    draws = sign * 10**decades * chains(law, seed)
    estimate = bp.estimate_tail(draws)
    assert (estimate.centre, estimate.symmetric) == (0, False)
    assert "look symmetric" not in " ".join(estimate.warnings)


@pytest.mark.parametrize("mean", [3, 5, -1000])
def test_a_symmetric_chain_of_one_sign_keeps_its_centre(mean):
    seeds = 100
    centres = [symmetric_centre(chains(stats.norm(mean), s).reshape(-1, 1)) for s in range(seeds)]
    found = np.array([centre for centre in centres if centre is not None])
    # The quantiles' test and the mirror's each refuse at most 1%.
    assert seeds - len(found) <= stats.binom.isf(FALSE_ALARM, seeds, 0.02)
    assert np.median(found) == pytest.approx(mean, abs=0.1)  # 5 standard errors


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, -0.5, 10])
def test_a_short_exponential_chain_is_never_called_a_power_law(shift):
    for seed in range(10):
        estimate = bp.estimate_tail(chains(stats.expon(shift), seed))
        assert "as heavy as" not in " ".join(estimate.warnings)
