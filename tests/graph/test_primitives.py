"""Whatever JAX can run is either drawn as `Predictive` draws it, or refused by name."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, plain_draws, weight
from jax import lax
from jax.experimental import checkify, io_callback, sparse
from jax.experimental.ode import odeint
from jax.extend.core import Primitive, primitives
from jax.sharding import AxisType, PartitionSpec

import bnnprior as bp
from bnnprior.graph.primitives import (
    CALLS,
    OF_REFERENCES,
    PASSED_THROUGH,
    REFUSED,
    is_mapped,
    operations_in,
)

X = np.random.default_rng(0).normal(size=(5, 2))
MATRIX = 2 * np.eye(5) + 0.1


def through(step):
    def model(x, y=None):
        hidden = numpyro.deterministic("hidden", step(x @ weight("w", 2, 3)))
        mean = numpyro.deterministic("mean", hidden @ weight("v", 3))
        numpyro.sample("y", dist.Normal(mean), obs=y)

    return model


def written(h):
    reference = jax.new_ref(h)
    reference[...] += 50
    return reference[...]


def written_in_a_loop(h):
    reference = jax.new_ref(jnp.zeros_like(h))

    def write(i, _):
        reference[:, i] = h[:, i] + 50

    lax.fori_loop(0, 3, write, None)
    return jax.freeze(reference)


def state_space(h):
    def combine(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    return lax.associative_scan(combine, (jnp.full(h.shape, 0.9), h))[1]


def mesh():
    return jax.make_mesh((1,), ("d",), (AxisType.Auto,), devices=jax.devices()[:1])


def sharded(h):
    specs = {"in_specs": PartitionSpec("d"), "out_specs": PartitionSpec()}
    return jax.shard_map(lambda part: lax.psum(part, "d"), mesh=mesh(), **specs)(h)


@jax.custom_batching.custom_vmap
def doubled(h):
    return 2 * h


doubled.def_vmap(lambda _, batched, h: (2 * h, batched[0]))


@jax.custom_vjp
def straight_through(h):
    return jnp.round(h)


straight_through.defvjp(lambda h: (jnp.round(h), None), lambda _, change: (change,))

STEPS = {
    "a reference": written,
    "a reference under jit": jax.jit(written),
    "a reference in a loop": written_in_a_loop,
    "associative_scan": state_space,
    "at.apply": lambda h: h.at[1].apply(jnp.tanh),
    "at.add": lambda h: h.at[np.array([0, 0])].add(h[1:3]),
    "shard_map": sharded,
    "pmap": lambda h: jax.pmap(jnp.tanh)(h[None])[0],
    "pure_callback": lambda h: jax.pure_callback(np.sin, h, h, vmap_method="sequential"),
    "a callback for its effect": lambda h: (jax.debug.callback(id, h), h)[1],
    "custom_vmap": doubled,
    "custom_jvp": jax.nn.relu,
    "custom_vjp": straight_through,
    "custom_linear_solve": lambda h: jax.scipy.sparse.linalg.cg(lambda v: MATRIX @ v, h)[0],
    "custom_root": lambda h: lax.custom_root(lambda z: z - h, 0 * h, lambda *_: h, lambda _, y: y),
    "linear_call": lambda h: jax.custom_derivatives.linear_call(
        lambda _, v: 2 * v, lambda _, v: 2 * v, (), h
    ),
    "reduce": lambda h: h + lax.reduce(h, 0.0, lambda a, b: jnp.maximum(a, b), (0,)),
    "reduce_window": lambda h: lax.reduce_window(h, 0.0, jnp.hypot, (1, 1), (1, 1), "SAME"),
    "map": lambda h: lax.map(jnp.tanh, h, batch_size=2),
    "switch": lambda h: lax.switch((h[0, 0] > 0).astype(int), [jnp.tanh, jnp.sin], h),
    "while_loop": lambda h: lax.while_loop(lambda v: jnp.abs(v).max() > 1, lambda v: v / 2, h),
    "platform_dependent": lambda h: lax.platform_dependent(h, cpu=jnp.tanh, default=jnp.tanh),
    "composite": lax.composite(lambda h: jnp.tanh(h), "own.tanh"),
    "optimization_barrier": lax.optimization_barrier,
    "device_put": lambda h: jax.device_put(h, jax.devices()[0]),
    "checkpoint": jax.checkpoint(jnp.tanh),
    "grad": jax.grad(lambda h: jnp.tanh(h).sum()),
    "checkify": lambda h: checkify.checkify(jnp.tanh, checkify.float_checks)(h)[1],
    "ragged_dot": lambda h: lax.ragged_dot(h, jnp.ones((2, 3, 3), h.dtype), np.int32([2, 3])),
    "cholesky_update": lambda h: h @ lax.linalg.cholesky_update(jnp.eye(3, dtype=h.dtype), h[0]),
    "a sparse matrix": lambda h: sparse.BCOO.fromdense(MATRIX, nse=25) @ h,
    "fft": lambda h: jnp.fft.ifft(2 * jnp.fft.fft(h)).real,
    "odeint": lambda h: odeint(lambda y, _: -y, h, jnp.array([0.0, 1.0]))[1],
}
NAMED_IN_THE_MANUAL = ["a reference", "associative_scan", "at.apply", "shard_map"]


@pytest.mark.parametrize(
    "name",
    [n if n in NAMED_IN_THE_MANUAL else pytest.param(n, marks=pytest.mark.slow) for n in STEPS],
)
def test_the_units_are_those_that_predictive_computes_from_the_same_weights(name):
    model = through(STEPS[name])
    theirs = plain_draws(model, X, draws=4)
    weights = {site: theirs[site][None] for site in "wv"}
    ours = bp.sample_units(model, X, posterior=weights, sites="hidden", progress=False)
    # Theirs are in float32, and two of the steps iterate to 1e-5.
    np.testing.assert_allclose(ours["posterior"]["hidden"][0], theirs["hidden"], atol=1e-4)
    assert np.isfinite(draw(model, X, draws=8)["mean"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "beta"),
    [("a reference", 1), ("associative_scan", 1), ("at.apply", 1), ("shard_map", 1)],
)
def test_a_whole_check_runs_and_claims_no_wrong_tail(name, beta):
    report = bp.check(through(STEPS[name]), X, X[:, 0], draws=2000, progress=False)
    tail, probe = report.tails["mean"], report.probes["mean"]
    assert tail.beta == beta if tail.status == "exact" else not tail.beta > beta
    assert not probe.resolved or probe.beta == pytest.approx(beta, rel=0.05)
    assert np.isfinite(report.predictive.loc["y", "spread_ratio"])


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("io_callback", lambda h: io_callback(np.sin, h, h)),
        ("rng_uniform", lambda h: h + lax.rng_uniform(0.0, 1.0, h.shape)),
    ],
)
def test_a_step_whose_result_the_key_does_not_fix_is_refused_by_name(name, step):
    with pytest.raises(ValueError, match=f"'{name}' cannot be analysed"):
        draw(through(step), X, draws=2)


def test_a_reference_from_outside_the_model_is_refused():
    outside = jax.new_ref(jnp.ones(3))
    with pytest.raises(ValueError, match="made outside the model"):
        draw(through(lambda h: h + outside[...]), X, draws=2)


# These make values, stand for effects or other devices, or are made only by JAX's own derivatives.
NEVER_MAPPED = """
after_all axis_index create_token debug_callback dot_product_attention_fwd empty empty2 iota
platform_index precv psend select_and_scatter
"""


def test_every_public_primitive_is_mapped_opened_or_looped_over():
    """Fails when JAX adds one that `vmap` lacks, which then needs a line here or in the tables."""
    modules = (primitives, lax, lax.linalg)
    found = (
        getattr(module, name) for module in modules for name in dir(module) if name[-2:] == "_p"
    )
    unmapped = {each.name for each in found if isinstance(each, Primitive) and not is_mapped(each)}
    steps = (jax.make_jaxpr(step)(jnp.ones((5, 3))) for step in STEPS.values())
    tested = {name for jaxpr in steps for name in operations_in(jaxpr)}
    in_tables = CALLS | PASSED_THROUGH | OF_REFERENCES | REFUSED.keys()
    assert unmapped - in_tables - tested - {*NEVER_MAPPED.split()} == set()
