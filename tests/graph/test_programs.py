import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bnnprior.graph.overlap import jaxpr_may_overlap
from bnnprior.graph.programs import Program, compiled

X = np.array([0.5, 2.0, 3.0])


def program(function):
    return Program.of(jax.make_jaxpr(function)(X))[0]


def test_functions_share_a_program_only_if_their_scales_alone_differ(x64):
    assert program(lambda x: 2.0 * x / 3.0) == program(lambda x: 1.0 * x / 5.0)
    assert program(lambda x: x**2.0) != program(lambda x: x**3.0)
    assert program(lambda x: x + 1.0) != program(lambda x: x + 2.0)
    for scale in 2.0, -0.25, np.inf:
        np.testing.assert_allclose(compiled(lambda x, by=scale: by * x)(X), scale * X)


def test_only_long_work_is_optimised(x64):
    sine = program(jnp.sin)
    assert not sine.is_worth_optimising(100)
    assert sine.is_worth_optimising(10**6)
    looped = program(lambda x: jax.lax.scan(lambda h, _: (jnp.sin(h), ()), x, length=10**6)[0])
    assert looped.is_worth_optimising(1)


@pytest.mark.parametrize("partitionable", [True, False])
def test_flat_bits_are_jaxs_own(partitionable, x64):
    def drawn(words):
        return jax.random.normal(jax.random.wrap_key_data(words), (5, 3))

    words = np.arange(4, dtype=np.uint32).reshape(2, 2)
    with jax.threefry_partitionable(partitionable):
        np.testing.assert_allclose(compiled(jax.vmap(drawn))(words), jax.vmap(drawn)(words), 1e-12)


def test_lapack_keeps_a_program_from_overlapping_however_deep_it_lies(x64):
    def looped(step):
        return jax.make_jaxpr(lambda x: jax.lax.map(jax.jit(step), x))(np.ones((2, 3, 3))).jaxpr

    assert jaxpr_may_overlap(looped(jnp.tanh))
    assert not jaxpr_may_overlap(looped(jnp.linalg.cholesky))
    with jax.default_device(jax.devices()[0]):
        assert not jaxpr_may_overlap(looped(jnp.tanh))
