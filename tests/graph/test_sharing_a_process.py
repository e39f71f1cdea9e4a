"""Calls from several threads, and beside fits in float32."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import draw, weight
from jax._src import dtypes
from numpyro.infer.util import log_density
from scipy import stats

import bnnprior as bp

JAXS_OWN_CONVERSION = dtypes.canonicalize_value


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
    assert (jnp.ones(()) * x).dtype == in_float32.out_avals[0].dtype == np.float32


def test_a_fit_works_before_and_after_a_call_and_jax_is_left_as_it_was():
    x, scales = np.array([0.1, 0.2, 0.3]), np.array([1.0, 2.0, 3.0])
    layer = jax.jit(lambda w: w * x)  # its cache outlives our trace

    def model(y=None):
        w = numpyro.sample("w", dist.Normal(0, scales).to_event(1))
        numpyro.sample("y", dist.Normal(numpyro.deterministic("g", layer(w))).to_event(1), obs=y)

    def density():
        return jax.jit(lambda w: log_density(model, (x,), {}, {"w": w})[0])

    report = bp.check(model, x, draws=200, probe=False, progress=False)
    fitted = density()
    expected = stats.norm.logpdf(1, 0, scales).sum() + stats.norm.logpdf(np.zeros(3)).sum()
    assert fitted(jnp.ones(3)) == pytest.approx(expected, rel=1e-6)
    again = bp.check(model, x, draws=200, probe=False, progress=False)
    np.testing.assert_array_equal(again.idata["prior"]["g"], report.idata["prior"]["g"])
    assert dtypes.canonicalize_value is JAXS_OWN_CONVERSION
