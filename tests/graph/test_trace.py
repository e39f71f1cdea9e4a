"""The graph that theory and probe share computes what a plain NumPyro run computes."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from helpers import weight
from numpyro import handlers
from random_graphs import Graph

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.trace import trace_model


def branching():
    a, w = weight("a"), weight("w", 4, 3, 3)
    branches = [jnp.sin, lambda h: h[::-1] ** 2, lambda h: h @ w[0]]
    h = jax.lax.switch(jnp.floor(2 * a + 1).astype(int), branches, weight("h", 3))
    last, steps = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), h), h, w, reverse=True)
    numpyro.deterministic("unit", jax.lax.cond(a > 0, lambda: last, lambda: steps[1]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_nodes_give_the_values_of_a_plain_run(seed, x64):
    for model in (branching, Graph.random(seed).model):
        run = handlers.trace(handlers.seed(model, seed)).get_trace()
        unit = trace_model(ModelCall.of(model, [], None)).sites["unit"].node
        (value,) = evaluate([unit], {name: site["value"] for name, site in run.items()})
        np.testing.assert_allclose(value, run["unit"]["value"], rtol=1e-9, atol=1e-12)
