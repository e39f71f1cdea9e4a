import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight

import bnnprior as bp

RNG = np.random.default_rng(0)
X, FAR = RNG.normal(size=(30, 3)), 5 * RNG.normal(size=(1, 3))
Y = np.sin(X @ [1.0, -1.0, 0.5])


def regression(widths, **options):
    return bp.MLP(widths, likelihood="regression", noise=0.3, **options)


def after(model, site, at=None, y=Y, **options):
    args, fit = ((X, y), None) if at is None else ((at,), (X, y))
    return bp.probe_tail(
        model, *args, site=site, group="posterior", fit_args=fit, progress=False, **options
    )


def test_laplace_regression_is_gaussian_after_the_data():
    model = regression([1], prior=dist.Laplace())
    before = bp.probe_tail(model, X, Y, site="layer1", progress=False)
    assert before.beta == pytest.approx(1, rel=0.03)
    assert after(model, "layer1").beta == pytest.approx(2, rel=0.03)
    assert after(model, "layer1", FAR).beta == pytest.approx(2, rel=0.03)


def test_directions_that_the_data_miss_keep_the_priors_tail():
    def model(x, y=None):
        mean = numpyro.deterministic("mean", x @ weight("w", 3, prior=dist.Laplace()))
        numpyro.sample("y", dist.Normal(mean, 0.3), obs=y)

    fit = X * [1, 1, 0], Y
    probe = bp.probe_tail(model, FAR, site="mean", group="posterior", fit_args=fit, progress=False)
    assert probe.beta == pytest.approx(1, rel=0.03)


def test_the_data_tame_a_deep_networks_output_but_not_its_hidden_units():
    model = regression([4, 4, 1])
    assert after(model, "layer3").beta == pytest.approx(2, rel=0.1)
    # With the last weights at 0, layer 2 can grow as under the prior and the fit stays put.
    assert after(model, "layer2").beta == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_training_input_is_recognised_in_another_batch(dtype):
    model, x = regression([4, 4, 1], prior=dist.Laplace(), bias=dist.Normal()), X.astype(dtype)
    probe = bp.probe_tail(
        model, x[:3], site="layer3", index=2, group="posterior", fit_args=(x, Y), progress=False
    )
    assert probe.beta == pytest.approx(2, rel=0.03)


def test_float32_work_before_and_after_is_kept_apart():
    model, x, x_later = regression([4, 1]), X.copy(), X.copy()
    traced = jax.make_jaxpr(lambda w: jnp.asarray(x) @ w)(jnp.ones(3))  # as a fit leaves behind
    for fit in (x, x_later):
        probe = bp.probe_tail(model, X[:1], site="layer2", group="posterior", fit_args=(fit, Y))
        assert probe.beta == pytest.approx(2, rel=0.03)
    assert jnp.asarray(x_later).dtype == traced.out_avals[0].dtype == np.float32


def test_far_from_the_data_the_output_is_never_called_gaussian():
    # Some first-layer unit is off at all 30 points and on out here, so the prior's tail survives.
    model = regression([4, 1], bias=dist.Normal())
    probe = after(model, "layer2", 10 * FAR)
    assert not probe.resolved or probe.beta == pytest.approx(1, rel=0.05)


def test_a_power_law_survives_in_hidden_units():
    model = bp.MLP([4, 1], prior=dist.StudentT(3), likelihood="regression", noise=0.1)
    assert after(model, "layer1").beta == 0


def test_separable_classes_leave_the_logit_its_prior_tail():
    model = bp.MLP([1], prior=dist.Laplace(), likelihood="classification")
    probe = after(model, "layer1", y=(X[:, 0] > 0).astype(int))
    assert probe.beta == pytest.approx(1, rel=0.03)


def test_heavy_noise_pins_nothing():
    def model(x, y):
        g = numpyro.deterministic("g", jax.nn.relu(x @ weight("u", 3, 2)) @ weight("v", 2))
        numpyro.sample("y", dist.StudentT(3, g, 0.3), obs=y)

    assert after(model, "g").beta == pytest.approx(1, rel=0.03)


def test_tempering_leaves_beta_alone():
    model = bp.tempered(regression([1], prior=dist.Laplace()), 0.1)
    assert after(model, "layer1").beta == pytest.approx(2, rel=0.03)


def test_a_masked_observation_pins_nothing():
    def model(x, y):
        mean = numpyro.deterministic("mean", weight("w", 30, prior=dist.Laplace()))
        with numpyro.handlers.mask(mask=jnp.arange(30) > 0):
            numpyro.sample("y", dist.Normal(mean, 0.3), obs=y)

    probe = after(model, "mean")
    assert math.isnan(probe.beta) or probe.beta == pytest.approx(1, rel=0.03)


def test_what_the_probe_cannot_bound_is_refused():
    learned = bp.MLP([1], likelihood="regression", noise=dist.HalfNormal())
    with pytest.raises(ValueError, match=r"noise of 'y' is learned.*all its values are equal"):
        after(learned, "layer1", y=0 * Y)
    with pytest.raises(ValueError, match="observes nothing"):
        after(regression([1]), "layer1", y=None)
    with pytest.raises(ValueError, match="'layer1_weight' is missing from the fit or has another"):
        after(regression([1]), "layer1", np.ones((1, 5)))
    with pytest.raises(ValueError, match='Add group="posterior"'):
        bp.probe_tail(regression([1]), X, site="layer1", fit_args=(X, Y))


@pytest.mark.slow
def test_logits_can_grow_together_however_many_rows_there_are():
    x, y = RNG.normal(size=(3000, 3)), RNG.integers(4, size=3000)
    model = bp.MLP([8, 8, 4], bias=dist.Normal(), likelihood="classification")
    probe = bp.probe_tail(model, x, y, site="layer3", group="posterior", progress=False)
    assert probe.beta == pytest.approx(2 / 3)
