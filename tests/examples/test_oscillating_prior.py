import jax
import numpy as np
import pytest
from helpers import FALSE_ALARM
from oscillating_prior import SMALLEST_BETA, Oscillating
from scipy import integrate, stats

import bnnprior as bp


def depth(t, beta):
    return t**beta * (1 + np.cos(np.log(t)) ** 2)


def test_it_is_a_law_from_one_over_root_2_on():
    t = np.geomspace(1, 30, 100_000)  # more than one period
    assert np.all(np.diff(depth(t, 1.001 * SMALLEST_BETA)) > 0)
    assert np.any(np.diff(depth(t, 0.999 * SMALLEST_BETA)) < 0)
    with pytest.raises(ValueError, match="negative"):
        Oscillating(0.7)


@pytest.mark.parametrize("beta", [0.75, 2])
def test_its_density_and_draws_have_the_papers_survival(beta, x64):
    prior, t = Oscillating(beta), np.linspace(0.5, 3, 2001)
    mass = 2 * integrate.simpson(np.exp(prior.log_prob(t)), x=t)
    assert mass == pytest.approx(np.exp(-depth(0.5, beta)) - np.exp(-depth(3, beta)))
    draws = np.abs(np.asarray(prior.sample(jax.random.key(0), (50_000,))))
    assert stats.kstest(depth(draws, beta), "expon").pvalue > FALSE_ALARM


@pytest.mark.parametrize("beta", [0.8, 1.5, 4])
def test_the_probe_gives_no_precise_wrong_beta(beta):
    probe = bp.probe_tail(bp.MLP([1], prior=Oscillating(beta)), [1.0], site="layer1")
    assert not probe.resolved or abs(probe.beta - beta) < max(0.05 * beta, 4 * probe.se)
