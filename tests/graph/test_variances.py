import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, quick_check, weight
from scipy import stats

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import draw_words, seed_words
from bnnprior.graph.model import Target
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.trace import trace_model
from bnnprior.graph.variances import conditional_variance, fixed_variance

X = np.array([[1.0, -2.0, 0.5], [3.0, 0.0, 1.0]])


def normal(name, *shape, scale=0.7):
    return weight(name, *shape, prior=dist.Normal(0, scale))


def hidden():
    return jax.nn.relu(X @ weight("first", 3, 4, prior=dist.Laplace())) + 0.1


def twice(use):
    return lambda: use(normal("w", 3, 3))


GAUSSIAN = {
    "a layer": lambda: hidden() @ normal("w", 4, 2) + normal("b", 2, scale=2.0),
    "weights first": lambda: normal("w", 2, 4) @ hidden().T / 3 - normal("b", 2, 1),
    "a learned scale": lambda: X @ normal("w", 3, 2, scale=weight("s", 2, prior=dist.HalfNormal())),
    "a mask": lambda: X @ (normal("w", 3, 2) * weight("m", 3, 2, prior=dist.Uniform())),
    "a lookup": lambda: -normal("table", 5, 3)[np.array([4, 4, 1])] + normal("place", 3, 3),
    "a convolution": lambda: jax.lax.conv(hidden()[None], normal("k", 3, 2, 3), [1], "SAME"),
    "heads": lambda: jnp.einsum("ri,ihd->rhd", hidden(), normal("w", 4, 2, 2)).reshape(2, 4)[:, 1:],
}
OTHER = {
    "a mean": lambda: X @ weight("w", 3, 2, prior=dist.Normal(0.1)),
    "a shift": lambda: X @ normal("w", 3, 2) + 1,
    "a Laplace bias": lambda: X @ normal("w", 3, 2) + weight("b", 2, prior=dist.Laplace()),
    "an activation": lambda: jnp.tanh(X @ normal("w", 3, 2)),
    "one value in every place": lambda: X @ jnp.broadcast_to(normal("w", 2), (3, 2)),
    "one value added to each": lambda: X @ (normal("w", 3, 2) + normal("mean")),
    "one value times each": lambda: X @ (normal("w") * np.ones((3, 2))),
    "a row looked up twice": lambda: X @ normal("table", 5, 2)[np.array([4, 4, 1])],
    "a filled lookup": lambda: normal("w", 3).at[np.array([7])].get(mode="fill", fill_value=2.0),
    "a tied layer": twice(lambda w: jnp.tanh(X @ w) @ w),
    "a symmetric weight": twice(lambda w: X @ (w + w.T)),
    "a square": twice(lambda w: w * w),
    "a skip": twice(lambda w: X @ w + jnp.tanh(X @ w) @ normal("branch", 3, 3)),
}


def unit_and_variance(unit):
    graph = trace_model(ModelCall.of(lambda: numpyro.deterministic("unit", unit()), (), None))
    return (node := graph.sites["unit"].node), conditional_variance(graph, node)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_a_unit_over_its_deviation_is_a_standard_gaussian(name, x64):
    nodes, words = unit_and_variance(GAUSSIAN[name]), draw_words(seed_words(0), np.arange(20_000))
    unit, variance = jax.jit(jax.vmap(lambda key: evaluate(nodes, key=key)))(words)
    scores = np.reshape(unit / np.sqrt(variance), (len(words), -1)).T
    assert min(stats.kstest(each, "norm").pvalue for each in scores) > FALSE_ALARM / len(scores)


@pytest.mark.parametrize("name", OTHER)
def test_no_variance_is_given_for_a_unit_that_is_not_one(name):
    assert unit_and_variance(OTHER[name])[1] is None


def test_a_first_layer_with_a_bias_has_an_exact_law():
    def model(x):
        numpyro.deterministic("unit", x @ normal("w", 3, 2) + normal("b", 2, scale=2.0))

    report = quick_check(model, X, index=(1, 0))
    row, deviation = report.table.loc["unit"], np.sqrt(0.49 * 10 + 4)
    assert report.curves["unit"].source == "exact"
    assert row["one_in_a_million"] == pytest.approx(deviation * stats.norm.isf(5e-7))
    assert row["p_beyond_10_sd"] == pytest.approx(2 * stats.norm.sf(10), rel=1e-9, abs=0)


def test_whole_numbers_are_squared_as_reals():
    def model(x):
        w = normal("w", 2, 3, scale=np.array([[1.0], [2.0]]))
        numpyro.deterministic("unit", jnp.asarray(x, np.uint8) @ w)

    found = quick_check(model, np.array([[200, 100]])).table.loc["unit", "one_in_a_million"]
    assert found == pytest.approx(np.hypot(200, 200) * stats.norm.isf(5e-7))


def test_a_fixed_variance_is_computed_at_one_row():
    def model(x):
        numpyro.deterministic("unit", x @ normal("w", 3, 10**6))

    graph = trace_model(ModelCall.of(model, [np.ones((10**5, 3))], None))  # 800 GB at all rows
    assert fixed_variance(Target.of(graph, "unit", None, "both")) == pytest.approx(3 * 0.49)
