import equinox as eqx
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from helpers import draw
from numpyro.contrib.module import random_flax_module
from numpyro.infer import MCMC, NUTS

import bnnprior as bp

X, KEY = np.random.default_rng(0).normal(size=(5, 3)), jax.random.key(0)
NORMAL, LAPLACE = dist.Normal(), dist.Laplace()


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(2, name="a")(linen.relu(linen.Dense(4, name="z")(x)))


def nnx_network():
    nnx = pytest.importorskip("flax.nnx", exc_type=(ImportError, AttributeError))
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.Linear(3, 4, rngs=rngs), nnx.relu, nnx.Linear(4, 2, rngs=rngs))


def modelled(module, prior=NORMAL, **options):
    def model(x):
        return numpyro.deterministic(
            "out", bp.apply_module("nn", module, x, prior=prior, **options)
        )

    return model


@pytest.mark.parametrize(
    ("make", "layers", "own", "options"),
    [
        (Linen, ["z", "a"], "kernel", {}),
        (nnx_network, ["layers.0", "layers.2"], "kernel", {}),
        (
            lambda: eqx.nn.MLP(3, 2, 4, 1, key=KEY),
            ["layers[0]", "layers[1]"],
            "weight",
            {"vmap": True},
        ),
    ],
)
def test_each_framework(make, layers, own, options):
    model = modelled(make(), {f"*.{own}": LAPLACE, "*.bias": NORMAL}, **options)
    tails = bp.predict_tails(model, X)
    assert list(tails) == [*(f"nn/{layer}" for layer in layers), "out"]
    assert [(t.beta, t.status) for t in tails.values()] == [(1, "exact"), *[(0.5, "exact")] * 2]
    parameters = [f"nn/{layer}.{part}" for layer in layers for part in (own, "bias")]
    first, second, out, *values = draw(model, X, draws=3, sites=[*tails, *parameters]).values()
    w1, b1, w2, b2 = (v.swapaxes(1, 2) if own == "weight" and v.ndim == 3 else v for v in values)
    np.testing.assert_allclose(first, X @ w1 + b1[:, None], atol=1e-12)
    np.testing.assert_allclose(second, first.clip(0) @ w2 + b2[:, None], atol=1e-12)
    np.testing.assert_array_equal(second, out)
    probed = bp.probe_tail(model, X, site=f"nn/{layers[1]}", progress=False)
    assert probed.beta == pytest.approx(0.5, rel=0.02)


class Block(linen.Module):
    between: linen.Module

    @linen.compact
    def __call__(self, x):
        return linen.Dense(2)(linen.relu(self.between(linen.Dense(4)(x))))


@pytest.mark.parametrize(
    ("between", "options", "beta"),
    [
        (linen.LayerNorm(), {}, 2),
        (linen.LayerNorm(use_fast_variance=False), {}, 2),
        (linen.RMSNorm(), {}, 2),
        (linen.GroupNorm(2), {}, 2),
        (linen.BatchNorm(use_running_average=True), {}, 1),
        (linen.Dropout(0.5, deterministic=False), {"rngs": {"dropout": KEY}}, 1),
        (linen.Conv(4, (3,)), {}, 2 / 3),
    ],
    ids=lambda value: type(value).__name__,
)
def test_flaxs_layers(between, options, beta):
    model = modelled(Block(between), {"*.kernel": NORMAL, "*": None}, **options)
    tail = bp.predict_tails(model, X, index=0)["out"]
    assert tail.beta == pytest.approx(beta), tail.reason


@pytest.mark.parametrize("norm", [eqx.nn.LayerNorm(4), eqx.nn.RMSNorm(4)])
def test_equinoxs_norms(norm):
    network = eqx.nn.Sequential([eqx.nn.Linear(3, 4, key=KEY), norm, eqx.nn.Linear(4, 2, key=KEY)])
    tail = bp.predict_tails(modelled(network, {"layers[1].*": None, "*": NORMAL}), X[0])["out"]
    assert (tail.beta, tail.status) == (2, "exact")


def test_numpyros_own_wrapper_works_unchanged():
    def model(x):
        random_flax_module("nn", Linen(), NORMAL, input_shape=x.shape)(x)

    tails = bp.predict_tails(model, X)
    assert {site: tail.beta for site, tail in tails.items()} == {
        "nn/z.kernel_units": 2,
        "nn/a.kernel_units": 1,
    }


def test_priors_by_name_pattern_and_function():
    priors = {"*.kernel": lambda _, shape: bp.GeneralizedNormal(1 / shape[0]), "a.kernel": LAPLACE}
    with pytest.warns(UserWarning, match="no prior.*: a.bias, z.bias"):
        tails = bp.predict_tails(modelled(Linen(), priors), X)
    assert [tail.theta for tail in tails.values()] == pytest.approx([3, 4, 4])


@pytest.mark.slow
def test_a_parameter_without_a_prior_is_the_same_in_every_draw():
    got = draw(modelled(Linen(), {"a.*": NORMAL, "z.*": None}), X, draws=5)["nn.a"]
    assert np.all(np.ptp(got, axis=0) > 0)
    assert not np.ptp(draw(modelled(Linen(), None), X, draws=5)["out"], axis=0).any()


@pytest.mark.parametrize(
    ("module", "prior", "error", "message"),
    [
        (Linen(), {"*.weight": NORMAL}, ValueError, "matches no parameter.*a.bias, a.kernel, z.b"),
        (Linen(), {"*": NORMAL, "*.bias": NORMAL}, ValueError, "an earlier one took"),
        (Linen(), dist.Normal, TypeError, "must be a NumPyro distribution"),
        (Linen, NORMAL, TypeError, "must be an instance"),
    ],
)
def test_bad_input(module, prior, error, message):
    with pytest.raises(error, match=message):
        bp.predict_tails(modelled(module, prior), X)


@pytest.mark.arviz
def test_names_save_and_reopen(tmp_path):
    sites = ["nn/z", "nn/z.kernel"]
    idata = bp.sample_units(modelled(Linen()), X, draws=300, sites=sites, progress=False)
    bp.save_draws(idata, tmp_path / "draws.nc")
    assert bp.estimate_tails(tmp_path / "draws.nc").equals(bp.estimate_tails(idata))
    assert list(bp.estimate_tails(tmp_path / "draws.nc", sites=sites[1]).index) == sites[1:]


@pytest.mark.slow
def test_nuts_runs_and_records_the_units():
    def model(x):
        numpyro.sample("y", dist.Normal(modelled(Linen())(x)), obs=x[:, :2])

    mcmc = MCMC(NUTS(model), num_warmup=5, num_samples=5, progress_bar=False)
    mcmc.run(KEY, X)
    got = mcmc.get_samples()
    expected = X @ np.asarray(got["nn/z.kernel"]) + np.asarray(got["nn/z.bias"])[:, None]
    np.testing.assert_allclose(got["nn/z"], expected, atol=1e-5)


def test_a_recurrent_module_with_its_float32_carry():
    scan = jax.lax.scan
    model, x = modelled(linen.RNN(linen.GRUCell(2))), X[None, :2]
    assert np.abs(draw(model, x, draws=50, sites="out")["out"]).max() <= 1
    assert bp.predict_tails(model, x)["nn/cell.ir_1"].beta == 2
    assert jax.lax.scan is scan


def test_a_float32_filter_without_a_prior():
    convs = [eqx.nn.Conv1d(5, 2, 2, key=KEY), eqx.nn.Conv1d(2, 2, 2, key=KEY)]
    model = modelled(eqx.nn.Sequential(convs), {"layers[1].*": None, "*": LAPLACE})
    assert bp.probe_tail(model, X, site="out", progress=False).beta == pytest.approx(1, rel=0.02)


def test_a_float32_model_is_drawn_in_float64():
    def model(x):
        w = numpyro.sample("w", dist.Logistic().expand([5]).to_event())
        numpyro.deterministic("g", jax.lax.mul(w, np.ones(5, np.float32)) * x.ravel()[0])

    drawn = bp.sample_units(model, np.ones(2), draws=100, sites=["w", "g"])["prior"]
    np.testing.assert_array_equal(drawn["w"], drawn["g"])
    assert not np.any(drawn["g"] == drawn["g"].astype(np.float32))


def test_constants_computed_inside_a_module():
    dense = linen.Dense(4, kernel_init=linen.initializers.orthogonal())
    tails = bp.predict_tails(modelled(linen.Sequential([jax.numpy.tanh, dense])), X[:3])
    assert tails["nn/layers_1"].beta == 2


def test_a_layer_after_dropout_is_exact():
    def model(x):
        network = Block(linen.Dropout(0.5, deterministic=False))
        bp.apply_module("nn", network, x, prior=NORMAL, rngs={"dropout": numpyro.prng_key()})

    tail = [*bp.predict_tails(model, X).values()][-1]
    assert (tail.beta, tail.status) == (1, "exact")


class Mixed(linen.Module):
    @linen.compact
    def __call__(self, x):
        h = linen.Conv(2, (3,))(x[..., None] * np.ones(4)).reshape(len(x), -1)
        return linen.Dense(5)(linen.LayerNorm()(h))


def scales_of(model):
    sites = numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace(X)
    return {n: float(s["fn"].variance.mean()) for n, s in sites.items() if s["type"] == "sample"}


@pytest.mark.slow
def test_scaling_finds_each_weights_fan_in_and_leaves_the_rest():
    variances = scales_of(lambda x: bp.apply_module("n", Mixed(), x, prior=LAPLACE, scaling="he"))
    scaled = {"n/Conv_0.kernel": 2 / 12, "n/Dense_0.kernel": 2 / 6}
    assert variances == pytest.approx(dict.fromkeys(variances, 2) | scaled)
    net = eqx.nn.Linear(3, 7, key=KEY)
    variances = scales_of(
        lambda x: bp.apply_module("n", net, x, prior=NORMAL, scaling="lecun", vmap=True)
    )
    assert variances == pytest.approx({"n/weight": 1 / 3, "n/bias": 1})
    with pytest.raises(ValueError, match="Unknown scaling"):
        scales_of(lambda x: bp.apply_module("n", Mixed(), x, prior=NORMAL, scaling="hee"))


@pytest.mark.parametrize("value", ["he", 3.0, None])
def test_a_module_with_a_keyword_named_scaling_still_gets_it(value):
    got = []

    class Own(linen.Module):
        @linen.compact
        def __call__(self, x, scaling):
            got.append(scaling)
            return linen.Dense(1)(x)

    variances = scales_of(lambda x: bp.apply_module("n", Own(), x, prior=NORMAL, scaling=value))
    assert (set(got), set(variances.values())) == ({value}, {1})
