"""The proof that a row of a batch is computed as it would be alone."""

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
from bnnprior.graph.rows import row_recipe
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


def recipe(compute, x, row):
    call = ModelCall.of(lambda x: numpyro.deterministic("g", compute(x)), [x], None)
    return row_recipe(trace_model(call).sites["g"].node, row, len(x))


@pytest.mark.parametrize("name", SEPARATE | MIXED)
def test_a_row_has_the_recipe_that_it_has_alone_unless_rows_mix(name):
    compute = (SEPARATE | MIXED)[name]
    assert (recipe(compute, X, 2) == recipe(compute, X[2:3], 0)) == (name in SEPARATE)


def test_check_keeps_rows_that_mix_only_in_rare_draws():
    def model(x):
        g = x @ weight("w", 3, 20)
        numpyro.deterministic("g", g * jnp.minimum(1, 4 / rms(g)))

    x = np.random.default_rng(0).standard_normal((500, 3)) / 2
    report = bp.check(model, x, draws=2000, probe=False, progress=False)
    assert "Only input" not in " ".join(report.notes)
    assert len(report.idata["constant_data"]["x"]) == 500
