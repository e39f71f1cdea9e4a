import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight

from bnnprior.graph.exchangeability import exchangeable_sites
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model

X, RAMP = np.arange(1.0, 7).reshape(2, 3), np.array([1.0, 2.0, 3.0])


def layer(name="w", prior=None):
    return X @ weight(name, 3, 3, prior=prior)


CASES = {
    "dense": (layer, True),
    "bias and activation": (lambda: jax.nn.gelu(layer() + weight("b", 3)), True),
    "second layer": (lambda: (layer() * RAMP) @ weight("v", 3, 3), True),
    "weights on the left": (lambda: weight("w", 4, 3) @ X[0], True),
    "equal scales": (lambda: layer(prior=dist.Normal(0, jnp.ones((3, 3)))), True),
    "a scale per input": (lambda: layer(prior=dist.Normal(0, RAMP[:, None])), True),
    "one random scale": (lambda: layer(prior=dist.Normal(0, jnp.exp(weight("s")))), True),
    "a scale per unit": (lambda: layer(prior=dist.Normal(0, RAMP)), False),
    "a constant per unit": (lambda: layer() + RAMP, False),
    "a bias scale per unit": (lambda: layer() + weight("b", 3, prior=dist.Normal(0, RAMP)), False),
    "inputs along the last axis": (lambda: X @ weight("w", 3), False),
    "transposed": (lambda: layer().T, False),
    "flattened": (lambda: layer().ravel(), False),
    "plus its own first unit": (lambda: (g := layer()) + g[:, :1], False),
    "tied weights": (lambda: X @ (w := weight("w", 3, 3)) @ w, False),
    "cumulative": (lambda: jnp.cumsum(layer(), -1), False),
    "correlated": (
        lambda: X @ numpyro.sample("w", dist.GaussianRandomWalk(1, 3).expand([3])),
        False,
    ),
}


@pytest.mark.parametrize(("compute", "expected"), CASES.values(), ids=CASES)
def test_units_are_pooled_only_when_they_share_a_law(compute, expected):
    graph = trace_model(ModelCall.of(lambda: numpyro.deterministic("g", compute()), [], None))
    assert bool(exchangeable_sites(graph, graph.select(None))) == expected
