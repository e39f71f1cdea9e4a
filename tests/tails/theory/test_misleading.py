"""Models on which a declared fact, or a value at a few points, misleads. β is derived by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from constructed import Constructed
from constructed import plain_softplus as sp
from helpers import weight
from jax.scipy.special import ndtr
from numpyro.distributions import transforms

import bnnprior as bp

INF, relu, HALVES = math.inf, jax.nn.relu, dist.Categorical(np.array([0.5, 0.5]))


def tail(unit, side="both"):
    found = bp.predict_tails(lambda: numpyro.deterministic("unit", unit()), side=side)["unit"]
    return (None if found.status == "unknown" else pytest.approx(found.beta)), found.status


FUNCTIONS = {
    "a sharp softplus, shifted": (lambda g: sp(100 * g) / 100 - 10, 2),
    "a softplus below a constant": (lambda g: 1000 - sp(g), 2),
    "a softplus that starts late": (lambda g: sp(g - 1e8), 2),
    "a lower cut after the overflow": (lambda g: relu(sp(g) - 1e4), 2),
    "the logarithm of an underflow": (lambda g: jnp.log(1e-300 + jnp.exp(-(g**2))), INF),
    "a quotient that saturates late": (lambda g: sp(g) / (1 + 1e-12 * sp(g)), INF),
    "a tanh that saturates late": (lambda g: jnp.tanh(1e-30 * sp(g)), INF),
    "a tanh beyond the grid": (lambda g: jnp.tanh(1e-8 * jnp.abs(g) ** 0.01), INF),
    "a heavier branch after the overflow": (lambda g: sp(g) + 1e-20 * sp(g) ** 3, 2 / 3),
    "the lighter of two, after the overflow": (lambda g: jnp.minimum(sp(g), g * g), 2),
    "a high power and its root": (lambda g: (1 + g**100) ** 0.01 - 1e6, 2),
    "a quotient of exponentials": (lambda g: 1000 - g * jnp.exp(g) / (1 + jnp.exp(g)), 2),
    "an exponential far out": (lambda g: jnp.where(g > 1e6, jnp.exp(g), g), 0),
    "an infinite limit": (lambda g: jnp.clip(g, -jnp.inf, jnp.inf), 2),
    "the normal distribution function": (lambda g: ndtr(g) * 3, INF),
    "gelu by that function": (lambda g: g * ndtr(g), 2),
    "a softplus in base 2": (lambda g: jnp.log2(1 + jnp.exp2(g)), 2),
}


@pytest.mark.parametrize(("function", "beta"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_growth_is_that_of_exact_arithmetic(function, beta):
    assert tail(lambda: function(weight("g"))) == (beta, "exact")


@pytest.mark.parametrize(
    "function",
    [
        lambda g: jnp.minimum(g, 2000 - sp(g)) - 900,
        lambda g: jnp.exp(-1000 - g**2),
        lambda g: 1e-200 * (1e-200 * jnp.tanh(g)),
        lambda g: 1e-3 - (1 + g**2) ** -0.01,
    ],
)
def test_a_range_is_not_cut_short_by_float64(function):
    assert tail(lambda: relu(function(weight("g")).reshape(1)) * weight("v"))[0] == 2


LOST = {
    "a fractional part": (lambda g: (g - jnp.floor(g)) * g, 2),
    "a rounding error": (lambda g: jnp.abs(g - jnp.round(g)) * jnp.exp(g), 0),
    "above its floor": (lambda g: jnp.where(g > jnp.floor(g), g**2, g), 1),
    "equal to its ceiling": (lambda g: jnp.where(g == jnp.ceil(g), g**2, g), 2),
    "a small term beside 1": (lambda g: g**4 * jnp.log(1 + 1 / (1 + g**2)) + g, 1),
    "a softplus far to the left": (lambda g: sp(-g) * jnp.exp(2 * g), 0),
    "a sigmoid next to 1": (lambda g: jnp.log(jax.nn.sigmoid(jnp.abs(g))) * jnp.exp(g**2), 0),
    "a root next to 1": (lambda g: g**4 * jnp.log(jnp.sqrt(1 + 1 / (1 + g**2))), 1),
    "a cosine next to 1": (lambda g: g**6 * jnp.log(jnp.cos(1 / (2 + g**2))), 1),
    "a tiny softplus": (lambda g: sp(jnp.tanh(g) - 50) * weight("v"), 2),
    "a sigmoid that never is 1": (lambda g: jnp.floor(jax.nn.sigmoid(g)) * weight("v"), INF),
    "a pole beyond the grid": (lambda g: g / (1000 - jnp.log1p(g**2)), 0),
    "a pole of a faint power": (lambda g: 1 / (jnp.abs(g) ** 0.01 - 20), 0),
    "a window beyond the grid": (lambda g: (abs(jnp.log1p(g**2) - 1e3) < 1) * weight("v"), 2),
}


@pytest.mark.parametrize(("function", "beta"), LOST.values(), ids=LOST)
def test_what_float64_or_the_grid_loses_makes_no_false_claim(function, beta):
    found, status = tail(lambda: function(weight("g")))
    assert status == "unknown" or found == beta or (status == "bound" and found.expected < beta)


def test_a_quotient_of_polynomials_has_no_far_pole():
    assert tail(lambda: (g := weight("g")) ** 3 / (2 + g + g**2)) == (2, "exact")


def test_a_limit_that_is_only_neared_is_a_pole():
    assert tail(lambda: 1 / ((1 + weight("g") ** 2) ** -0.01).reshape(1)) == (None, "unknown")
    assert tail(lambda: 1 / ((1 + weight("g") ** 2) ** -0.01).reshape(())) in [
        (100, "exact"),
        (None, "unknown"),
    ]


@pytest.mark.parametrize(
    "zero",
    [
        lambda: jnp.abs((3 * weight("p", prior=dist.Dirichlet(np.ones(3)))).sum() - 3),
        lambda: (jax.nn.softmax(weight("g", 3)).sum() * 0.37 - 0.37) ** 2,
        lambda: (m := weight("m", prior=dist.Bernoulli(0.5))) * 1.0 * (m - 1.0),
        lambda: relu(weight("w", prior=dist.HurdleGamma(1.0, 2.0, 1.0))),
        # The smaller of two values whose order is fixed, after a layer normalisation.
        lambda: relu(
            jax.nn.standardize(jnp.array([1, 2]) + jnp.array([-1, 1]) * weight("a", 2) ** 2)[0]
        ),
        lambda: relu(jax.nn.standardize(jnp.abs(weight("a", 2)) * jnp.array([-1, 1]))[0]),
        lambda: relu(jax.nn.standardize(jnp.tanh(weight("a", 2)) + jnp.array([0, 5]))[0]),
        lambda: relu(jax.nn.standardize(weight("a") + jnp.array([0, 1]))[0]),
        lambda: relu(jax.nn.standardize(jnp.sort(weight("a", 2)))[0]),
    ],
)
def test_a_factor_that_is_always_zero_gives_no_exact_tail(zero):
    beta, status = tail(lambda: zero() * weight("v"))
    assert status != "exact" or beta == INF


def mixture(*components):
    return dist.MixtureGeneral(HALVES, list(components))


def transformed(base, *steps):
    return dist.TransformedDistribution(base, list(steps))


class Renamed(dist.Laplace):
    def describe(self):
        return "weights"


class OtherDraws(dist.Normal):
    def sample(self, key, sample_shape=()):
        return dist.Cauchy().sample(key, self.shape(sample_shape))


class OtherDensity(dist.Normal):
    def log_prob(self, value):
        return dist.Laplace().log_prob(value)


class Unbounded(dist.Uniform):
    def sample(self, key, sample_shape=()):
        return dist.Laplace().sample(key, sample_shape)

    def log_prob(self, value):
        return dist.Laplace().log_prob(value)


class Cubing(transforms.AffineTransform):
    def __call__(self, x):
        return x**3


STRETCH = transforms.AffineTransform(0.0, 2.0, domain=dist.constraints.unit_interval)
PRIORS = {
    "a mixture of intervals": (mixture(dist.Uniform(-1, 0), dist.Uniform(0, 1)), 2, "exact"),
    "a mixture of half-lines": (
        mixture(dist.TruncatedNormal(high=-1), dist.TruncatedNormal(high=1)),
        2,
        "exact",
    ),
    "a share that underflows": (
        dist.MixtureGeneral(dist.Categorical(logits=np.r_[0, -800.0]), [dist.Normal(), Renamed()]),
        2 / 3,
        "exact",
    ),
    "a folded log-normal": (dist.FoldedDistribution(dist.LogNormal()), 0, "exact"),
    "a folded Weibull": (dist.FoldedDistribution(dist.Weibull(1.0, 0.5)), 0.4, "exact"),
    "a domain that is not kept": (
        transformed(dist.Laplace(), STRETCH, transforms.AbsTransform()),
        2 / 3,
        "exact",
    ),
    "a renamed Laplace": (Renamed(), 2 / 3, "exact"),
    "a subclass with other bounds": (Unbounded(), None, "unknown"),
    "a subclass of a transform": (transformed(dist.Normal(), Cubing(0.0, 1.0)), None, "unknown"),
}


@pytest.mark.parametrize(("prior", "beta", "status"), PRIORS.values(), ids=PRIORS)
def test_a_prior_is_read_as_it_draws(prior, beta, status):
    assert tail(lambda: relu(weight("w", prior=prior)) * weight("v")) == (beta, status)


@pytest.mark.parametrize("family", [OtherDraws, OtherDensity])
def test_a_subclass_that_changes_half_its_law_is_unknown_and_named(family):
    assert bp.tail_of(family()).status == "unknown"
    with pytest.warns(RuntimeWarning, match=f"{family.__name__} replaces its parent's"):
        assert tail(lambda: weight("w", prior=family())) == (None, "unknown")


def test_a_subclass_can_be_registered():
    class Registered(Unbounded):
        pass

    class Changed(Registered):
        def sample(self, key, sample_shape=()):
            return super().sample(key, sample_shape) ** 3

    bp.tail_of.register(Registered, lambda _: bp.Tail(1))
    assert tail(lambda: relu(weight("w", prior=Registered())) * weight("v")) == (2 / 3, "exact")
    assert bp.tail_of(Changed()).status == "unknown"


def test_a_plain_subclass_keeps_the_rule_for_a_learned_scale():
    def unit():
        return weight("w", prior=Renamed(0, weight("s", prior=dist.HalfNormal())))

    assert tail(unit) == (2 / 3, "exact")


def test_a_subclass_is_not_scaled_by_its_parents_variance():
    with pytest.raises(ValueError, match="variance, which Unbounded does not define"):
        bp.predict_tails(bp.MLP([2], prior=Unbounded(), scaling="he"), [1.0])


def test_a_cond_is_a_choice_between_its_branches():
    def unit():
        a, g, heavy = weight("a"), weight("g"), weight("l", prior=dist.Laplace())
        return jax.lax.cond(a > 0, lambda: heavy, lambda: g)

    assert tail(unit) == (1, "exact")


@pytest.mark.parametrize(
    ("term", "status"),
    [
        (lambda w: numpyro.sample("y", dist.Gamma(0.1), obs=jnp.exp(-(w**4))), "unknown"),
        (lambda w: numpyro.sample("y", dist.Bernoulli(logits=3.0), obs=w**4), "unknown"),
        (lambda w: numpyro.sample("y", dist.LogNormal(), obs=w**2), "unknown"),
        (lambda w: numpyro.sample("y", dist.Normal(), obs=w), "bound"),
        (
            lambda w: [
                numpyro.sample("y", dist.Bernoulli(logits=w), obs=1),
                numpyro.sample("z", dist.Delta(0.0, w**2 / 2)),
            ],
            "unknown",
        ),
        (lambda w: numpyro.sample("y", dist.LogNormal(w), obs=1.0), "bound"),
        (lambda w: numpyro.sample("y", dist.LogNormal(0, w**2), obs=1.0), "unknown"),
        (lambda w: numpyro.sample("y", mixture(dist.Normal(w), dist.Laplace()), obs=1.0), "bound"),
        (
            lambda w: numpyro.sample("y", mixture(dist.Normal(0, w**2), dist.Normal()), obs=0.0),
            "unknown",
        ),
        (
            lambda w: numpyro.handlers.scale(
                lambda: numpyro.sample("y", dist.Normal(0, 0.1), obs=0.0), w**2
            )(),
            "unknown",
        ),
    ],
)
def test_a_posterior_is_bounded_only_by_a_bounded_likelihood(term, status):
    tails = bp.predict_tails(lambda: term(weight("w")), sites="w", group="posterior")
    assert tails["w"].status == status


@pytest.mark.slow
def test_units_with_a_known_beta_at_scales_from_1e_minus_8_to_1e8():
    outcomes = {seed: Constructed.random(seed).theory() for seed in range(300)}
    assert [seed for seed, outcome in outcomes.items() if outcome == "wrong"] == []
    assert [*outcomes.values()].count("exact") > 270, "too few were answered to be a check"
