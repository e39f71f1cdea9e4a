from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, quick_check, weight
from scipy import stats

import bnnprior as bp

X = np.array([0.5, -1.0, 2.0])


def one(name, prior):
    return numpyro.sample(name, prior)


def two_layers(first, second, activation=jax.nn.relu):
    return activation(X @ weight("w1", 3, 4, prior=first)) @ weight("w2", 4, prior=second)


def shared_scale():
    prior = dist.Normal(0, one("tau", dist.HalfCauchy()))
    return two_layers(prior, prior)


def tied():
    w = weight("w", 3, 3, prior=dist.StudentT(4.0))
    return w[0, 1] * w[1, 2]


def regularised(name, h, slab, width=4):
    """Piironen and Vehtari's horseshoe, with the square of the slab's width."""
    tau = one(f"{name}_tau", dist.HalfCauchy(0.5))
    local = weight(f"{name}_local", len(h), width, prior=dist.HalfCauchy())
    shrunk = jnp.sqrt(slab * local**2 / (slab + tau**2 * local**2))
    return h @ (weight(name, len(h), width) * tau * shrunk)


def learned_slab(concentration=2.0):
    return one("slab", dist.InverseGamma(concentration, 8.0))


def with_scale(scale):
    tau, local = one("tau", dist.HalfCauchy()), weight("local", 3, prior=dist.HalfCauchy())
    return X @ weight("w", 3, prior=dist.Normal(0, scale(tau, local)))


def normalised_with_gain():
    h = X @ weight("w", 3, 4, prior=dist.Cauchy())
    return h * (jax.lax.rsqrt(jnp.mean(h**2) + 1e-6) * weight("gain", 4, prior=student(4)))


def student(df):
    return dist.StudentT(float(df))


def tail(unit, **options):
    def model():
        numpyro.deterministic("g", unit())

    return bp.predict_tails(model, sites="g", **options)["g"]


INDICES = {
    "the smaller": (lambda: two_layers(student(3), student(5)), 3),
    "the smaller, last": (lambda: two_layers(student(5), student(3)), 3),
    "equal ones": (lambda: two_layers(student(3), student(3)), 3),
    "after tanh": (lambda: two_layers(dist.Cauchy(), student(5), jnp.tanh), 5),
    "after a norm": (lambda: two_layers(dist.Cauchy(), student(5), jax.nn.standardize), 5),
    "a gain inside the norm": (normalised_with_gain, 4),
    "a square": (lambda: two_layers(student(3), dist.Normal(), jnp.square), 1.5),
    "a sum": (lambda: one("a", student(3)) + 1e-9 * one("b", student(2)), 2),
    "a shared scale": (shared_scale, 0.5),
    "a precision": (lambda: weight("z") * one("p", dist.Gamma(2.5, 7.0)) ** -0.5, 5),
    "a variance": (lambda: one("z", dist.Normal(0, one("v", dist.InverseGamma(2.0)) ** 0.5)), 4),
    "a learned rate": (lambda: one("v", dist.InverseGamma(2.0, one("r", dist.HalfCauchy()))), 1),
    "a learned precision": (lambda: 1 / one("p", dist.Gamma(3.0, one("r", dist.Exponential()))), 3),
    "a divisor": (lambda: one("t", student(3)) / one("s", dist.HalfNormal()), 1),
    "a log-normal factor": (lambda: jnp.exp(weight("s")) * one("t", student(3)), 3),
    "a wide layer's last unit": (lambda: (X @ weight("w", 3, 300, prior=student(3)))[-1], 3),
    # The slab and the horseshoe, of index 1, must both be large.
    "a learned slab": (lambda: regularised("w", X, learned_slab()), 4 + 1),
    "one slab in two layers": (
        lambda: regularised("b", jax.nn.relu(regularised("a", X, c := learned_slab())), c),
        (4 + 1 + 1) / 2,
    ),
    # Something else sets the index, or there is none, or the degrees are not attained.
    "an exponential": (lambda: jnp.exp(one("a", dist.Laplace())) * one("t", student(3)), None),
    "a pole": (lambda: one("t", student(3)) / weight("z"), None),
    "a shifted pole": (lambda: one("t", student(3)) / (one("a", dist.Gamma(9.0)) - 1) ** 2, None),
    "log-normal": (lambda: one("s", dist.LogNormal()) * weight("z"), None),
    "two elements of one site": (tied, None),
    "both must be large": (lambda: weight("w", 2, prior=dist.HalfCauchy()).min(), None),
    "the heavier one cancels": (
        lambda: (one("a", dist.Cauchy()) * np.array([1, -1])).sum() + one("b", student(3)),
        None,
    ),
    "two degrees of freedom": (lambda: one("w", dist.StudentT(np.array([2.0, 5])))[1], None),
}


@pytest.mark.parametrize(("unit", "index"), INDICES.values(), ids=INDICES)
def test_the_index_is_the_known_one_or_none(unit, index):
    assert tail(unit).tail_index == index


def test_an_element_and_a_side_have_their_own_index_or_none():
    def unit():
        return jnp.stack([one("a", student(3)) - one("b", dist.HalfCauchy()), one("c", student(5))])

    assert tail(unit).tail_index == tail(unit, index=0, side="left").tail_index == 1
    assert tail(unit, index=0, side="right").tail_index in (3, None)
    assert tail(unit, index=1).tail_index in (5, None)


SPELLINGS = {
    "a root": lambda tau, local: tau * jnp.sqrt(4 * local**2 / (4 + tau**2 * local**2)),
    "a quotient": lambda tau, local: 2 * tau * local / jnp.sqrt(4 + (tau * local) ** 2),
    "the same, regrouped": lambda tau, local: tau * (local * 2 / (4 + (tau * local) ** 2) ** 0.5),
    "precisions add": lambda tau, local: (1 / 4 + 1 / (tau * local) ** 2) ** -0.5,
}


@pytest.mark.parametrize("scale", SPELLINGS.values(), ids=SPELLINGS)
def test_a_fixed_slab_makes_a_horseshoe_gaussian(scale):
    found = tail(lambda: with_scale(scale))
    assert (found.beta, found.status) == (2, "exact"), found.reason


def test_regularised_layers_add_up_as_gaussian_ones():
    found = tail(lambda: regularised("b", jax.nn.relu(regularised("a", X, 4.0)), 4.0))
    assert (found.beta, found.status) == (1, "exact")


@pytest.mark.parametrize(
    "scale",
    [
        lambda tau, local: tau * jnp.sqrt(4 * local**2 / (4 + local**2)),
        lambda tau, local: tau * jnp.sqrt(4 * local**2 / (4 + tau**2 * local[::-1] ** 2)),
        lambda tau, local: tau * jnp.sqrt(4 * local**2 / (4 + tau * local**2)),
        lambda tau, local: (local[:, None] / (1 + local))[:, 0],
    ],
)
def test_a_slab_that_misses_a_factor_bounds_nothing(scale):
    assert tail(lambda: with_scale(scale)).beta == 0


DRAWS = 10**6


def drawn_layers(first, second, activation):
    return np.sum(activation(X @ first((DRAWS, 3, 4))) * second((DRAWS, 4)), -1)


def drawn_slab(rng):
    """With a slab's square of concentration 1/4, so that the index is 1/2 + 1."""
    slab, local = 1 / rng.gamma(0.25, size=DRAWS), rng.standard_cauchy(DRAWS)
    return rng.normal(size=DRAWS) * np.sqrt(slab * local**2 / (slab + local**2))


def slab():
    square, local = one("slab", dist.InverseGamma(0.25)), one("local", dist.HalfCauchy())
    return weight("z") * jnp.sqrt(square * local**2 / (square + local**2))


@pytest.mark.parametrize(
    ("unit", "draw"),
    [
        (
            lambda: two_layers(student(1.5), dist.Normal()),
            lambda rng: drawn_layers(
                partial(rng.standard_t, 1.5), rng.standard_normal, partial(np.maximum, 0)
            ),
        ),
        (
            lambda: two_layers(student(2), dist.Normal(), jnp.square),
            lambda rng: drawn_layers(partial(rng.standard_t, 2), rng.standard_normal, np.square),
        ),
        (
            lambda: two_layers(dist.Cauchy(), student(2), jnp.tanh),
            lambda rng: drawn_layers(rng.standard_cauchy, partial(rng.standard_t, 2), np.tanh),
        ),
        (
            lambda: weight("z") * one("p", dist.Gamma(0.75)) ** -0.5,
            lambda rng: rng.normal(size=DRAWS) * rng.gamma(0.75, size=DRAWS) ** -0.5,
        ),
        (slab, drawn_slab),
    ],
)
def test_hills_estimate_from_draws_agrees(unit, draw):
    """No two factors here share an index, which would add a logarithm and bias the estimate."""
    top = 1000
    logs = np.log(np.sort(np.abs(draw(np.random.default_rng(0))))[-top - 1 :])
    ratio = np.mean(logs[1:] - logs[0]) * tail(unit).tail_index
    assert ratio == pytest.approx(1, abs=Z / np.sqrt(top))


@pytest.mark.parametrize(
    "prior",
    [
        student(3),
        dist.HalfCauchy(),
        dist.InverseGamma(2.5),
        dist.Pareto(1.0, 1.5),
        dist.Levy(0.0, 1.0),
        dist.TransformedDistribution(dist.HalfCauchy(), dist.transforms.PowerTransform(0.5)),
        dist.MixtureGeneral(dist.Categorical(np.ones(2) / 2), [student(4), student(2)]),
    ],
)
def test_a_priors_index_is_that_of_its_density(prior):
    with jax.enable_x64(True):
        slope = np.diff(prior.log_prob(np.array([1e6, 1e7]))).item() / np.log(10)
    assert bp.tail_of(prior).tail_index == pytest.approx(-slope - 1, rel=1e-4)


def test_only_a_power_law_has_an_index():
    with pytest.raises(ValueError, match="belongs to a power law"):
        bp.Tail(2, tail_index=3)


@pytest.mark.slow
def test_the_report_has_the_index_by_theory_probe_and_draws():
    report = quick_check(bp.MLP([1], prior=dist.StudentT(2.0)), [1.0], draws=10**6, probe=True)
    row = report.table.loc["layer1"]
    assert (row["tail_index"], row["probe_index"]) == pytest.approx((2, 2), rel=0.01)
    assert row["visible_index"] == pytest.approx(2, rel=Z / np.sqrt(1000))
    assert "tail index" in str(report)


def test_the_gaussians_visible_slope_is_what_a_gaussian_shows():
    values = stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6)
    shown = quick_check(bp.MLP([1]), [1.0]).table.loc["layer1", "visible_gaussian"]
    assert shown == pytest.approx(bp.estimate_tail(values).visible_beta, rel=0.005)
