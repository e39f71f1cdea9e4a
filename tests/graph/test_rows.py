"""A graph cut to one row computes that row as the whole batch does."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import weight

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.rewrites.cut import cut, whole
from bnnprior.graph.trace import trace_model

X = np.random.default_rng(0).standard_normal((6, 4, 4))
relu = jax.nn.relu


def rms(g, axis=None):
    return jnp.sqrt(jnp.mean(g**2, axis, keepdims=True))


def attention(h):
    return jax.nn.softmax(h @ jnp.swapaxes(h, -1, -2)) @ h


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(relu(nn.Conv(2, (3, 3))(x[..., None])), (2, 2), (2, 2))
        return nn.Dense(3)(nn.LayerNorm()(x.reshape(len(x), -1)))


def layer(x):
    return x @ weight("w", 4, 4)


def recurrent(x):
    w = weight("w", 4, 4)
    return jax.lax.scan(lambda h, row: (jnp.tanh(h @ w + row), None), x[:, 0], x.swapaxes(0, 1))[0]


SEPARATE = {
    "two layers": lambda x: relu(layer(x) + weight("b", 4)) @ weight("v", 4, 2),
    "a cap within each row": lambda x: (g := layer(x)) * jnp.minimum(1, 4 / rms(g, (1, 2))),
    "attention within each row": lambda x: attention(layer(x)),
    "rows folded into another axis": lambda x: layer(x.reshape(-1, 4)).reshape(len(x), -1),
    "an embedding": lambda x: weight("w", 9, 3)[(x[:, 0] > 0) * 5].mean(1),
    "a recurrence": recurrent,
    "a Flax network": lambda x: bp.apply_module("net", Convolutional(), x, prior=dist.Normal()),
}
# Most of these show in few draws, or in none.
MIXED = {
    "a cap over the batch": lambda x: (g := layer(x)) * jnp.minimum(1, 40 / rms(g)),
    "a rare switch": lambda x: jnp.where((g := layer(x)).max() > 1e3, 0.0, g),
    "a tiny share of the mean": lambda x: (g := layer(x)) + 1e-12 * g.mean(0),
    "a rare neighbour": lambda x: jnp.where(weight("a") > 6, jnp.roll(g := layer(x), 1, 0), g),
    "a rare reversal": lambda x: jnp.where(weight("a") > 6, (g := layer(x))[::-1], g),
    "a rare first row": lambda x: (g := layer(x)) + relu(weight("a") - 6) * g[:1],
    "a rare constant": lambda x: layer(x) + relu(weight("a") - 6) * x.sum(),
    "a rare count of rows": lambda x: layer(x) * jnp.where(weight("a") > 6, len(x), 1),
    "a rare position": lambda x: (
        layer(x) + relu(weight("a") - 6) * np.arange(len(x))[:, None, None]
    ),
    "attention across rows": lambda x: attention(layer(x[:, 0])),
    "a table of positions": lambda x: layer(x) + weight("p", 9)[: len(x), None, None],
    "a reshaped table": lambda x: layer(x) + weight("p", 99)[: 4 * len(x)].reshape(-1, 4, 1),
    "the table's last entry": lambda x: layer(x) + weight("p", 9)[len(x) - 1 : len(x)],
    "a sort": lambda x: jnp.sort(layer(x), 0),
    "a scrambling reshape": lambda x: layer(x).swapaxes(0, 1).reshape(len(x), -1),
    "a weight for each row": lambda x: x * weight("w", len(x), 1, 1),
}


@pytest.mark.parametrize("name", SEPARATE | MIXED)
def test_a_cut_row_has_its_values_and_reads_other_rows_only_if_it_must(name):
    compute, x = (SEPARATE | MIXED)[name], X[:5]
    graph = trace_model(ModelCall.of(lambda x: numpyro.deterministic("g", compute(x)), [x], None))
    node, rng = graph.sites["g"].node, np.random.default_rng(0)
    row = cut(graph.only({"g": node}), {"g": (range(2, 3), *whole(node)[1:])}, shrink=False)
    # Large weights open the rare branches.
    samples = {n: 20 * abs(rng.standard_normal(s.node.shape)) for n, s in graph.latent.items()}
    with jax.enable_x64(True):
        expected, value = evaluate([node, row.outputs["g"]], samples)
    np.testing.assert_allclose(value, np.asarray(expected)[2:3], rtol=1e-10)
    if name in SEPARATE:
        assert not any(len(x) in each.shape for each in row.nodes if each.is_random)


def test_check_keeps_rows_that_mix_only_in_rare_draws():
    def model(x):
        g = x @ weight("w", 3, 20)
        numpyro.deterministic("g", g * jnp.minimum(1, 4 / rms(g)))

    x = np.random.default_rng(0).standard_normal((500, 3)) / 2
    report = bp.check(model, x, draws=2000, probe=False, progress=False)
    assert "Only input" not in " ".join(report.notes)
    assert len(report.idata["constant_data"]["x"]) == 500
