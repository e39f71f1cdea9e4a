import jax
import numpy as np
import pytest
from helpers import FALSE_ALARM, Z
from oscillating_prior import SMALLEST_BETA, Oscillating
from scipy import integrate, special, stats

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


def probe(prior, method="chains"):
    network = bp.MLP([1], prior=prior)
    return bp.probe_tail(network, [1.0], site="layer1", method=method, progress=False)


def tilted(k, beta):
    """The mean and the standard deviation of s = log|w| under the prior tilted by |w|^k."""
    s = np.log(k / beta) / beta + np.linspace(-3, 3, 20_001)
    depths = depth(np.exp(s), beta)
    mass = special.softmax(k * s + np.log(np.gradient(depths)) - depths)
    return mass @ s, np.sqrt(mass @ (s - mass @ s) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0.8, 1.5, 4])
def test_chains_follow_the_swings_and_so_give_no_number(beta):
    found = probe(Oscillating(beta))
    assert not found.resolved
    heights = found.path.median(axis=1).loc[100:]
    assert len(heights) >= 10
    means, deviations = np.transpose([tilted(k, beta) for k in heights.index])
    rise = np.diff(means).mean()  # the chains may lag by the 2% to which they agree on a slope
    assert np.all(np.abs(heights - means) < Z * deviations + 0.02 * rise)
    assert probe(bp.DoubleWeibull(beta)).beta == pytest.approx(beta, rel=0.02)


@pytest.mark.slow
def test_where_the_swing_is_slight_the_probes_number_lies_within_it():
    found = {beta: probe(Oscillating(beta)) for beta in (30, 40, 50, 60)}
    errors = [abs(each.beta - beta) - 4 * each.se for beta, each in found.items() if each.resolved]
    assert errors
    assert max(errors) < 0.5**0.5


def test_growth_reads_across_the_swings_or_gives_no_number():
    found = {beta: probe(Oscillating(beta), "growth") for beta in (0.8, 1.5, 2, 4, 5, 12, 40)}
    errors = [abs(each.beta - beta) / each.se for beta, each in found.items() if each.resolved]
    assert errors
    assert max(errors) < 4
