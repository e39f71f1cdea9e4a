"""Rays and ceilings at a small radius, where float64 and plain JAX can check every node."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from growth_models import MISLEADING, RESOLVED
from helpers import weight
from random_graphs import Graph

import bnnprior as bp
from bnnprior.graph.flatten import expression
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.nodes import ancestors, as_node, evaluate
from bnnprior.graph.trace import trace_model
from bnnprior.tails.rays.arrays import plainly
from bnnprior.tails.rays.ceiling import Ceiling
from bnnprior.tails.rays.ends import Ends
from bnnprior.tails.rays.network import UnitGraph
from bnnprior.tails.rays.ray import Place, Ray
from bnnprior.tails.rays.sources import Course
from bnnprior.tails.rays.wide import Wide

FUNCTIONS = """arcsinh arctan cbrt ceil cos cosh cumprod cumsum exp2 expm1 floor max min prod round
sign sin sinh sort argmax""".split()
ACTIVATIONS = "celu gelu hard_swish log_sigmoid log_softmax mish selu silu softplus".split()
UNITS = [getattr(jnp, name) for name in FUNCTIONS] + [getattr(jax.nn, n) for n in ACTIVATIONS]
UNITS += [jax.scipy.special.erfc, lambda x: abs(x) ** x, lambda x: x % 0.3, lambda x: 2.0**x]
HALVES = dist.Categorical(np.ones(2) / 2)
NORMS = [unit for name, (_, unit) in (RESOLVED | MISLEADING).items() if "norm" in name]


def model_of(unit):
    return lambda: numpyro.deterministic("unit", jnp.sum(unit()))


def plain(value, node):
    value = value.value if isinstance(value, Wide) else value
    return np.broadcast_to(value, node.shape).astype(node.dtype)


@pytest.mark.parametrize(
    "model",
    [Graph.random(seed, harsh=True).model for seed in range(25)]
    + [model_of(lambda f=f: f(weight("w", 4))) for f in UNITS]
    + [*map(model_of, [*NORMS, RESOLVED["the regularised horseshoe"][1]])],
)
def test_a_ray_is_what_jax_computes_and_lies_under_the_ceiling(model):
    target = Target.of(trace_model(ModelCall.of(model, (), None)), "unit", None, "both")
    with np.errstate(all="ignore"), jax.enable_x64(True):
        network = UnitGraph(target, np.random.default_rng(0))
        ceiling = Ceiling(network, 30, in_pieces=True)
        for seed, way in enumerate(["still", "mixed", "up", "down"]):
            place = Place(Course(way, seed), 0.5, 0.005)
            ray = Ray(network, {source.name: place for source in network.sources.values()})
            for node in network.steps:
                operands = {x: plain(ray[x], x) for x in node.inputs}
                (exact,) = map(np.asarray, evaluate([node], given=operands))
                # A sum is as precise as its largest term.
                slack = 1e-9 * max(np.abs(x).max(initial=0) for x in [exact, *operands.values()])
                if np.isfinite(slack):
                    np.testing.assert_allclose(plain(ray[node], node) * 1.0, exact, atol=slack)
                    assert np.all(ceiling[node].low.value <= exact + slack), node
                    assert np.all(ceiling[node].high.value >= exact - slack), node


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [
        (dist.Normal(1e6, 1e-6), 0.5, 0.5),
        (bp.GeneralizedNormal(0.1), 10, 10),
        (bp.GeneralizedNormal(50), 0.02, 0.02),
        (dist.Weibull(1.0, 3.0), np.inf, 1 / 3),
        (dist.InverseGamma(2.0), 1, np.inf),  # exp(−1/u) next to 0
        (dist.LogNormal(0, 1e-3), np.inf, np.inf),
        (dist.StudentT(1e4), np.inf, np.inf),
        (dist.Gumbel(), 0, 1),
        (dist.MixtureGeneral(HALVES, [dist.Laplace(), dist.StudentT(3.0)]), np.inf, np.inf),
        (dist.MixtureGeneral(HALVES, [dist.Normal(), dist.Laplace(0, 1e-30)]), 1, 1),
    ],
)
def test_the_ends_of_a_prior_from_its_density(law, low, high):
    with np.errstate(all="ignore"):
        ends = Ends.of(law)
    for end, theta in [(ends.low, low), (ends.high, high)]:
        assert [end.least, end.most] == pytest.approx([theta, theta], rel=1e-6, abs=5e-3)


@pytest.mark.parametrize(
    "take",
    [
        lambda x: x[np.array([[2, 0], [1, 1]])],
        lambda x: x[:, np.array([3, -1, 0])],
        lambda x: x[np.array([2, 0]), :, np.array([1, 4])],
        lambda x: x[np.array([2]), np.array([1]), np.array([4])],
        lambda x: x[np.array([2, 0]), 1:3],
        lambda x: jnp.take(x, np.array([1, 9]), axis=2),
        lambda x: jnp.take_along_axis(x, np.ones((3, 1, 5), int), 1),
    ],
    ids=["rows", "columns", "two axes", "all axes", "a part", "outside", "batched"],
)
def test_a_gather_in_numpy_is_jaxs(take, x64, rng):
    x = rng.normal(size=(3, 4, 5))
    (gather,) = (n for n in ancestors([expression(take, as_node(x))]) if n.op == "gather")
    operands = [each.constant for each in gather.inputs]
    np.testing.assert_array_equal(plainly(gather, operands), gather.apply(operands))
