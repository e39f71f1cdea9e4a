import json

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, draw, weight
from scipy import stats

import bnnprior as bp
from bnnprior.graph.programs import _spread

X = np.random.default_rng(0).laplace(size=40)


def paths(model, *args, **options):
    idata = bp.sample_units(model, *args, draws=1, progress=False, **options)
    record = json.loads(idata["prior"].attrs["bnnprior"])
    return record["sum_shortcut"], record["unkept_shortcut"]


def same_law(a, b):
    """In the bulk, and in the number of values beyond the quantiles 0.99 to 0.9999."""
    chances = [stats.ks_2samp(a, b).pvalue]
    for level in np.quantile(np.abs(np.r_[a, b]), [0.99, 0.999, 0.9999]):
        counts = [int(np.sum(np.abs(values) > level)) for values in (a, b)]
        chances.append(stats.binomtest(counts[0], sum(counts)).pvalue)
    return min(chances) > FALSE_ALARM / len(chances)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [dist.Laplace(0.1), dist.Normal(0.1), bp.GeneralizedNormal(0.7)])
def test_the_shortcuts_leave_the_law_unchanged(prior):
    model, options = bp.MLP([8, 6], prior=prior, bias=dist.Normal()), {"units": 2, "draws": 200_000}
    summed = [] if isinstance(prior, dist.Normal) else ["layer1_weight"]
    assert paths(model, X, units=2) == (summed, ["layer2_weight", "layer2_bias"])
    assert paths(model, X, units=2, shortcut=False) == ([], [])
    fast, plain = draw(model, X, **options), draw(model, X, **options, shortcut=False, seed=1)

    def views(units):
        first, second = units["layer1"].T, units["layer2"].T
        return first[0], second[1], first[0] * first[1], second[0] * second[1], first[0] * second[0]

    assert all(map(same_law, views(fast), views(plain)))
    if isinstance(prior, bp.GeneralizedNormal):  # the central limit must not pass for it
        assert not same_law(stats.norm(0, plain["layer1"].std()).rvs(200_000, 0), views(plain)[0])


@pytest.mark.slow
def test_a_hand_written_model_gets_the_generator_and_keeps_its_own_keys():
    def model(x):
        fixed = jax.random.normal(jax.random.key(1), (2,))
        with numpyro.plate("rows", 3):
            w = numpyro.sample("w", dist.Normal(1.0, np.array([1.0, 2.0])).to_event())
        numpyro.deterministic("g", x @ w + fixed + numpyro.sample("count", dist.Poisson(1.0)))

    record = json.loads(bp.sample_units(model, X[:3], draws=1)["prior"].attrs["bnnprior"])
    assert record["fast_generator"] == ["w"]
    fast, plain = (draw(model, X[:3], draws=200_000, shortcut=on)["g"] for on in (True, False))
    assert same_law(fast[:, 0], plain[:, 0])
    assert same_law(fast[:, 0] * fast[:, 1], plain[:, 0] * plain[:, 1])


def test_the_sum_needs_one_fixed_input():
    def noisy_input(x):
        bp.dense("layer", x + weight("noise", 40), 8, prior=dist.Laplace())

    model = bp.MLP([8], prior=dist.Laplace())
    assert paths(model, X[None])[0] == paths(model, jax.numpy.asarray(X))[0] == ["layer1_weight"]
    assert paths(model, np.stack([X, X]))[0] == []
    assert paths(noisy_input, X)[0] == paths(model, X, sites=["layer1", "layer1_weight"])[0] == []


def test_units_that_a_kept_site_reads_are_all_drawn():
    def model(x):
        g = bp.dense("layer", x, 6, prior=dist.Laplace())
        numpyro.deterministic("last", g[-1:])

    assert paths(model, X[:3], units=2)[1] == []
    assert np.all(draw(model, X[:3], units=2, draws=10)["last"] != 0)
    assert paths(model, X[:3], units=2, sites="layer")[1] == ["layer_weight"]


def test_a_second_call_compiles_nothing_and_misses_no_change():
    settings = {"scale": 1.0, "shift": np.zeros(3), "activation": jax.nn.relu}

    def model(x):
        g = x @ weight("w", 3, 3) * settings["scale"]
        numpyro.deterministic("h", settings["activation"](g) + settings["shift"])

    def run(x=X[:3]):
        return draw(model, x, draws=10)["h"]

    first, misses = run(), _spread.cache_info().misses
    np.testing.assert_allclose(run(2 * X[:3]), 2 * first)
    settings["shift"] = np.ones(3)
    np.testing.assert_allclose(run(), first + 1)
    settings["scale"] = 3.0
    np.testing.assert_allclose(run(), 3 * first + 1)
    assert _spread.cache_info().misses == misses
    settings["activation"] = jax.nn.relu6
    np.testing.assert_allclose(run(), np.minimum(3 * first, 6) + 1)


@pytest.mark.parametrize(
    "prior", [dist.Normal(1, 2), dist.Laplace(), dist.StudentT(4.0)], ids=["normal", "laplace", "t"]
)
def test_a_site_has_the_same_values_alone_and_in_a_pool(prior):
    def model():
        for name, shape in {"a": (1,), "b": (70, 3), "c": (5,)}.items():
            weight(name, *shape, prior=prior)
        weight("other", 5, prior=dist.StudentT(9.0))

    together = draw(model, sites=["a", "b", "c", "other"], draws=3)
    for name, values in together.items():
        np.testing.assert_allclose(draw(model, sites=name, draws=3)[name], values, rtol=1e-12)


def test_masks_keep_their_law_and_a_fixed_key_its_values():
    def model():
        mask = jax.random.bernoulli(numpyro.prng_key(), 0.3, (4, 5))
        fixed = jax.random.bits(jax.random.key(1), (4, 5), np.uint8)
        numpyro.deterministic("kept", 1.0 * mask * weight("on", 4, 5, prior=dist.Bernoulli(0.6)))
        numpyro.deterministic("shifted", fixed + weight("w", prior=dist.Uniform()))

    drawn = draw(model, draws=20_000)
    counts = np.bincount(drawn["kept"].sum((1, 2)).astype(int).clip(max=10))
    expected = np.diff(stats.binom(20, 0.18).cdf([*range(-1, 10), 20]))
    assert stats.chisquare(counts, 20_000 * expected).pvalue > FALSE_ALARM
    assert np.all(
        np.floor(drawn["shifted"]) == jax.random.bits(jax.random.key(1), (4, 5), np.uint8)
    )


def test_one_key_gives_one_mask_also_under_vmap():
    def model():
        key, mask = numpyro.prng_key(), lambda key: jax.random.bernoulli(key, 0.5, (50,))
        numpyro.deterministic("differs", 1.0 * (mask(key) != jax.vmap(mask)(key[None])[0]))

    assert not draw(model, draws=5)["differs"].any()


def test_a_prior_that_is_changed_in_place_gets_a_new_table():
    prior = dist.Uniform(-1.0, 1.0)

    def model(x):
        numpyro.deterministic("unit", x @ weight("w", 40, 16, prior=prior))

    assert paths(model, X)[0] == ["w"]
    first = draw(model, X, draws=5)["unit"]
    prior.low, prior.high = -10.0, 10.0
    prior._support = dist.constraints.interval(-10.0, 10.0)
    np.testing.assert_allclose(draw(model, X, draws=5)["unit"], 10 * first, rtol=1e-6)
