"""A long scan, cut to some rows and still a loop, against the same function in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from helpers import weight
from jax.lax import scan

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.rewrites import at_rows, exactly
from bnnprior.graph.rewrites.cut import Rows, whole
from bnnprior.graph.trace import trace_model

ROWS, STEPS = 7, 60
X = np.random.default_rng(0).standard_normal((STEPS, ROWS, 3))
W = np.random.default_rng(1).standard_normal((3, 3))
ZEROS = np.zeros((ROWS, 3))


def states(x, w, step=lambda h: h, **options):
    def cell(h, row):
        h = jnp.tanh(step(h) @ w + row)
        return h, 2 * h

    last, each = scan(cell, ZEROS, x, **options)
    return last + each[0] + each[-1] + each.mean(0)


def gated(x, w):
    def cell(carry, row):
        h, c, count = carry
        c = jax.nn.sigmoid(h @ w) * c + row / count
        return (jnp.tanh(c), c, count + 1), None

    return scan(cell, (ZEROS, ZEROS, 1.0), x)[0][0]


def rows_last(x, w):
    return scan(lambda h, row: (jnp.tanh(w @ h + row.T), None), ZEROS.T, x)[0].T


def mixed_a_step_later(x, w):
    def cell(carry, row):
        return (jnp.tanh(carry[0] @ w + carry[1] + row), carry[0][::-1]), None

    return scan(cell, (ZEROS, ZEROS), x)[0][0]


SEPARATE = {
    "forwards": states,
    "backwards": lambda x, w: states(x, w, reverse=True),
    "several carries": gated,
    "rows last": rows_last,
    "a constant for each row": lambda x, w: states(
        x, w, lambda h: h * np.arange(ROWS)[:, None] / 9
    ),
    "too long to write out": lambda x, w: states(jnp.tile(x, (200, 1, 1)), w / 9),
}
MIXED = {
    "a batch norm": lambda x, w: states(x, w, lambda h: h - h.mean(0)),
    "a carry that reverses the rows": mixed_a_step_later,
}


@pytest.mark.parametrize("name", SEPARATE | MIXED)
def test_a_cut_scan_has_its_values_and_reads_other_rows_only_if_it_must(name):
    compute, chosen = (SEPARATE | MIXED)[name], np.array([1, 4])

    def model(x):
        numpyro.deterministic("g", compute(x, weight("w", 3, 3)))

    graph = trace_model(ModelCall.of(model, [X], None))
    graph = graph.only({"g": graph.sites["g"].node})
    units = whole(graph.outputs["g"])[1]
    one = exactly(graph, {"g": (range(2, 3), units)})
    some = at_rows(graph, {"g": (range(2), units)}, Rows(chosen, ROWS))
    with jax.enable_x64(True):
        expected = np.asarray(compute(X, W / 2))
        for part, rows in [(one, [2]), (some, chosen)]:
            (values,) = evaluate([part.outputs["g"]], {"w": W / 2})
            np.testing.assert_allclose(values, expected[rows], atol=1e-10)
            loops = [node for node in part.nodes if node.op == "scan"]
            assert loops
            assert any(ROWS in node.shape for node in loops) == (name in MIXED)
