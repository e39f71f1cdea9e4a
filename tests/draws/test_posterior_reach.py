"""A posterior's values reach a latent site wherever it is sampled, or the units are refused."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import cond, scan
from numpyro.infer import MCMC, NUTS, autoguide
from numpyro.infer.reparam import LocScaleReparam

import bnnprior as bp

RNG, X = np.random.default_rng(0), np.array([1.0, -2.0])
SHORT, LONG = 3, 101
KINDS = pytest.mark.parametrize("kind", ["draws", "guide"])
LENGTHS = pytest.mark.parametrize("steps", [SHORT, LONG])


def out(model, values, kind="draws", site="out"):
    """The units under a posterior that is certain of these values."""

    def guide(x):
        for name, value in values.items():
            numpyro.sample(name, dist.Delta(jnp.asarray(value), event_dim=np.ndim(value)))

    draws = {name: np.stack([value] * 2) for name, value in values.items()}
    posterior = (guide, {}) if kind == "guide" else draws
    idata = bp.sample_units(model, X, posterior=posterior, draws=2, sites=site, progress=False)
    return idata["posterior"][site.replace("/", ".")].to_numpy()[0, 1]


def step(h, _):
    return 0.9 * h + numpyro.sample("w", dist.Normal(jnp.zeros(2))), None


def looped(steps, step=step, **options):
    def model(x):
        h = x * numpyro.sample("gain", dist.Normal())
        numpyro.deterministic("out", scan(step, h, None, steps, **options)[0])

    return model


def by_hand(w, gain=2.0):
    return 0.9 ** len(w) * gain * X + 0.9 ** np.arange(len(w))[::-1] @ w


@KINDS
@LENGTHS
@pytest.mark.parametrize(
    "wrap",
    [
        partial(handlers.condition, data={"gain": 3.0}),
        partial(handlers.substitute, data={"gain": 3.0}),
    ],
    ids=["condition", "substitute"],
)
def test_a_scan_under_handlers(wrap, steps, kind):
    w = RNG.normal(size=(steps, 2))
    np.testing.assert_allclose(out(wrap(looped(steps)), {"w": w}, kind), by_hand(w, 3))


@KINDS
@LENGTHS
def test_scopes_keep_two_scans_apart(steps, kind):
    def model(x):
        for prefix in "ab":
            x = handlers.scope(lambda h: scan(step, h, None, steps)[0], prefix)(x)
        numpyro.deterministic("out", x)

    w = RNG.normal(size=(2 * steps, 2))
    got = out(model, {"a/w": w[:steps], "b/w": w[steps:]}, kind)
    np.testing.assert_allclose(got, by_hand(w, 1))


@KINDS
@pytest.mark.parametrize(("outer", "inner"), [(2, 3), (2, LONG), (LONG, 2)])
def test_nested_scans(outer, inner, kind):
    model = looped(outer, lambda h, _: (scan(step, h, None, inner)[0], None))
    w = RNG.normal(size=(outer, inner, 2))
    got = out(model, {"w": w, "gain": 2.0}, kind)
    np.testing.assert_allclose(got, by_hand(w.reshape(-1, 2)))


@KINDS
@LENGTHS
def test_a_reparameterised_step(steps, kind):
    def shifted(h, _):
        return 0.9 * h + numpyro.sample("w", dist.Normal(jnp.ones(2), 3)), None

    model = looped(steps, handlers.reparam(shifted, {"w": LocScaleReparam(0)}))
    z = RNG.normal(size=(steps, 2))
    got = out(model, {"w_decentered": z, "gain": 2.0}, kind)
    np.testing.assert_allclose(got, by_hand(1 + 3 * z))


@pytest.mark.parametrize("steps", [(SHORT,), (LONG,), (2, LONG), (LONG, 2)])
def test_a_guide_of_gaussian_coordinates(steps):
    def body(h, _):
        return 0.9 * h + numpyro.sample("w", dist.Normal(jnp.ones(2), 3)), None

    inner = handlers.reparam(body, {"w": bp.GaussianReparam()})
    outer = lambda h, _: (scan(inner, h, None, steps[1])[0], None)  # noqa: E731
    model, z = looped(steps[0], outer if steps[1:] else inner), RNG.normal(size=(*steps, 2))
    got = out(model, {"w_normal": z, "gain": 2.0}, "guide")
    np.testing.assert_allclose(got, by_hand(1 + 3 * z.reshape(-1, 2)))


@KINDS
@pytest.mark.parametrize("steps", [None, SHORT, LONG])
def test_cond(steps, kind):
    def choose(h, _):
        branch = lambda h: step(h, None)[0]  # noqa: E731
        return cond(h[0] < 1e9, branch, lambda h: -branch(h), h), None

    def once(x):
        numpyro.deterministic("out", choose(x * numpyro.sample("gain", dist.Normal()), None)[0])

    w = RNG.normal(size=(steps or 1, 2))
    values = {"w": w if steps else w[0], "gain": 2.0}
    got = out(looped(steps, choose) if steps else once, values, kind)
    np.testing.assert_allclose(got, by_hand(w))


@KINDS
@LENGTHS
def test_a_missing_or_short_series_is_refused(steps, kind):
    for values in ({}, {"w": np.ones((steps - 1, 2))}):
        with pytest.raises(ValueError, match=r"[sS]ite 'w(\[\d\])?'"):
            out(looped(steps), values | {"gain": 2.0}, kind)


@LENGTHS
def test_a_conditioned_series_is_used_and_never_continued_from_the_prior(steps):
    w = RNG.normal(size=(steps, 2)).astype(np.float32).astype(float)
    got = out(handlers.condition(looped(steps), {"w": jnp.asarray(w)}), {"gain": 2.0})
    np.testing.assert_allclose(got, by_hand(w))
    with pytest.raises(ValueError, match="never filled in from the prior"):
        out(handlers.condition(looped(steps), {"w": jnp.asarray(w[:-1])}), {"gain": 2.0})


@KINDS
def test_a_likelihood_in_a_long_scan_needs_no_value(kind):
    def observing(h, _):
        numpyro.sample("y", dist.Normal(h))
        return step(h, None)

    w = RNG.normal(size=(6000, 2))  # too long for the graph to write out
    got = out(looped(len(w), observing), {"w": w, "gain": 2.0}, kind)
    np.testing.assert_allclose(got, by_hand(w))


@KINDS
@pytest.mark.parametrize(
    "hide",
    [
        handlers.block,
        lambda part: handlers.block(part, hide=["w"]),
        lambda part: handlers.block(handlers.seed(part, 0)),
    ],
    ids=["all", "by name", "seeded"],
)
@pytest.mark.parametrize("steps", [None, SHORT])
def test_a_blocked_site_is_refused(steps, hide, kind):
    def model(x):
        h = numpyro.deterministic("first", x * numpyro.sample("gain", dist.Normal()))
        inner = hide(step)
        h, _ = scan(inner, h, None, steps) if steps else inner(h, None)
        numpyro.deterministic("out", h)

    with pytest.raises(ValueError, match="'w', which is never filled in"):
        out(model, {"gain": 2.0}, kind)
    np.testing.assert_allclose(out(model, {"gain": 2.0}, kind, "first"), 2 * X)


@KINDS
def test_a_site_with_a_key_of_its_own_is_still_latent(kind):
    model, w = looped(SHORT, handlers.seed(step, 0)), RNG.normal(size=(SHORT, 2))
    np.testing.assert_allclose(out(model, {"w": w, "gain": 2.0}, kind), by_hand(w))
    with pytest.raises(ValueError, match="lacks the site 'w"):
        out(model, {"gain": 2.0}, kind)


def test_dropout_is_no_latent_site():
    def model(x):
        kept = handlers.block(lambda: jax.random.bernoulli(numpyro.prng_key(), 1.0, (2,)))()
        numpyro.deterministic("out", kept * x * numpyro.sample("gain", dist.Normal()))

    np.testing.assert_allclose(out(model, {"gain": 2.0}), 2 * X)


@LENGTHS
def test_a_reverse_scan_takes_a_guides_values_as_numpyro_does(steps):
    w = RNG.normal(size=(steps, 2))
    got = out(looped(steps, reverse=True), {"w": w, "gain": 2.0}, "guide")
    np.testing.assert_allclose(got, by_hand(w))


@pytest.mark.slow
@LENGTHS
def test_a_reverse_scan_gives_the_units_that_nuts_stored(steps):
    model = looped(steps, reverse=True)
    mcmc = MCMC(NUTS(model), num_warmup=5, num_samples=3, progress_bar=False)
    mcmc.run(jax.random.key(0), X)
    got = bp.sample_units(model, X, posterior=mcmc, progress=False)["posterior"]["out"][0]
    np.testing.assert_allclose(got, mcmc.get_samples()["out"], atol=1e-4)  # of float32 sums


def test_the_order_of_a_reverse_scan_is_never_guessed_in_silence():
    def bare(x):
        scan(
            lambda h, _: (h @ numpyro.sample("w", dist.Normal(jnp.eye(2))), None), x, None, 2, True
        )

    w = RNG.normal(size=(SHORT, 2))
    with pytest.warns(RuntimeWarning, match="read in the order of xs"):
        got = out(looped(SHORT, reverse=True), {"w": w, "gain": 2.0})
    np.testing.assert_allclose(got, by_hand(w[::-1]))
    with pytest.raises(ValueError, match="scan forwards"):
        out(bare, {"w": np.ones((2, 2, 2))}, site="w[0]_units")


@pytest.mark.slow
def test_check_follows_an_autoguide_into_a_scan():
    def model(x):
        scan(lambda h, _: (h @ numpyro.sample("w", dist.Laplace(jnp.eye(2))), None), x, None, 2)

    params = {"w_auto_loc": np.zeros((2, 2, 2)), "w_auto_scale": np.ones((2, 2, 2))}
    posterior = autoguide.AutoNormal(model), params
    report = bp.check(model, X, posterior=posterior, draws=1000, probe=False, progress=False)
    assert report.table["theory"].tolist() == [1, 0.5]
    assert report.posterior_table["theory"].to_dict() == {"w[0]_units": 2, "w[1]_units": 1}


def test_conditioning_leaves_the_theory_of_a_scan():
    tail = bp.predict_tails(handlers.condition(looped(SHORT), {"gain": 3.0}), X)["out"]
    assert (tail.beta, tail.status) == (2, "exact")


def test_threads_each_read_their_own_posterior():
    series = RNG.normal(size=(6, LONG, 2))
    process = numpyro.primitives.default_process_message

    def read(w, kind):
        return out(looped(LONG), {"w": w, "gain": 2.0}, kind)

    with ThreadPoolExecutor(3) as pool:
        got = list(pool.map(read, series, ["draws", "guide"] * 3))
    np.testing.assert_allclose(got, [by_hand(w) for w in series])
    assert numpyro.primitives.default_process_message is process
