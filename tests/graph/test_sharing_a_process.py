"""Calls from several threads, and beside fits in float32."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, weight

import bnnprior as bp


@pytest.mark.slow
def test_threads_get_the_results_that_they_would_get_alone():
    def check(depth):
        network = bp.MLP([3] * depth, prior=dist.Laplace())
        report = bp.check(network, np.ones(depth), draws=2000, probe=False, progress=False)
        return report.tails[f"layer{depth}"].beta, report.idata["prior"]["layer1"].to_numpy()

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(check, [1, 2, 3]))
    for depth, (beta, units) in enumerate(together, 1):
        assert beta == 1 / depth
        np.testing.assert_array_equal(units, check(depth)[1])
    assert not numpyro.primitives._PYRO_STACK


def test_an_array_in_a_closure_serves_both_precisions():
    x = np.array([0.1, 0.2, 0.3])
    in_float32 = jax.make_jaxpr(lambda w: w * x)(1.0)  # as a fit keeps it

    def model():
        numpyro.deterministic("g", weight("w") * x)

    values = draw(model, sites=["w", "g"], draws=5)
    np.testing.assert_array_equal(values["g"], np.outer(values["w"], x))
    with jax.enable_x64(True):
        in_float64 = jax.make_jaxpr(lambda w: w * x)(1.0)
    assert (jnp.ones(()) * x).dtype == in_float32.out_avals[0].dtype == np.float32
    assert in_float64.out_avals[0].dtype == np.float64
    with pytest.raises(TypeError):
        jax.make_jaxpr(lambda: jnp.asarray(np.asarray(None)))()
