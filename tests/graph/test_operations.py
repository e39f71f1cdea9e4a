"""Each row of the table against what JAX computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import KEY, Node, ancestors, reached, walk
from bnnprior.graph.operations import OPERATIONS

ROWS, SHAPE = np.array([2, 0, 2]), (3, 4)
WINDOW = {"window_dimensions": (1, 2), "window_strides": (1, 1), "padding": "VALID"}
CASES = {
    "abs": lambda a, b: abs(a),
    "add": lambda a, b: a + b,
    "add_any": lambda a, b: jax.vjp(lambda x: (x, x), a)[1]((a, b))[0],
    "broadcast_in_dim": lambda a, b: jnp.broadcast_to(a, (2, *SHAPE)),
    "clamp": lambda a, b: lax.clamp(a, b, 2 * a),
    "concatenate": lambda a, b: jnp.concatenate([a, b]),
    "conv_general_dilated": lambda a, b: lax.conv(a[None], b[None, :, :2], (1,), "VALID"),
    "copy": lambda a, b: jnp.copy(a),
    "cummax": lambda a, b: lax.cummax(a, 1),
    "cummin": lambda a, b: lax.cummin(a, 1),
    "cumsum": lambda a, b: lax.cumsum(a, 1),
    "div": lambda a, b: a / b,
    "dot_general": lambda a, b: a @ b.T,
    "dynamic_slice": lambda a, b: lax.dynamic_slice(a, (1, 1), (2, 2)),
    "dynamic_update_slice": lambda a, b: lax.dynamic_update_slice(a, b[:1], (1, 0)),
    "gather": lambda a, b: a[ROWS],
    "max": jnp.maximum,
    "min": jnp.minimum,
    "mul": lambda a, b: a * b,
    "name": lambda a, b: jax.ad_checkpoint.checkpoint_name(a, ""),
    "neg": lambda a, b: -a,
    "pad": lambda a, b: lax.pad(a, b[0, 0], [(1, 0, 0), (0, 1, 1)]),
    "reduce_max": lambda a, b: a.max(0),
    "reduce_min": lambda a, b: a.min(0),
    "reduce_sum": lambda a, b: a.sum(0),
    "reduce_window_max": lambda a, b: lax.reduce_window(a, -np.inf, lax.max, **WINDOW),
    "reduce_window_min": lambda a, b: lax.reduce_window(a, np.inf, lax.min, **WINDOW),
    "reduce_window_sum": lambda a, b: lax.reduce_window(a, 0.0, lax.add, **WINDOW),
    "reshape": lambda a, b: a.ravel(),
    "rev": lambda a, b: a[::-1],
    "scatter": lambda a, b: a.at[ROWS[:2]].set(b[:2]),
    "scatter-add": lambda a, b: a.at[ROWS].add(b),
    "scatter-max": lambda a, b: a.at[ROWS].max(b),
    "scatter-min": lambda a, b: a.at[ROWS].min(b),
    "select_n": lambda a, b: jnp.where(np.eye(*SHAPE, dtype=bool), a, b),
    "slice": lambda a, b: lax.slice(a, (1, 0), SHAPE),
    "sort": lambda a, b: lax.sort(a),
    "split": lambda a, b: lax.split(a, (1, 2))[0],
    "squeeze": lambda a, b: a[None].squeeze(0),
    "stack": lambda a, b: jnp.stack([a, b]),
    "stop_gradient": lambda a, b: lax.stop_gradient(a),
    "sub": lambda a, b: a - b,
    "tile": lambda a, b: jnp.tile(a, (2, 1)),
    "top_k": lambda a, b: lax.top_k(a, 2)[0],
    "transpose": lambda a, b: a.T,
    "unstack": lambda a, b: jnp.unstack(a)[0],
}


def test_every_row_that_claims_something_has_a_case():
    assert CASES.keys() == {name for name, row in OPERATIONS.items() if row.linear or row.picks}


@pytest.mark.parametrize("name", CASES)
def test_a_row_holds(name, rng, x64):
    inputs = [Node("key", SHAPE, sources=frozenset([KEY]), dtype=np.dtype(float)) for _ in "ab"]
    steps = ancestors([expression(CASES[name], *inputs)])
    if not (found := [node for node in steps if node.op == name]):
        pytest.skip("this version of JAX writes it with other primitives")
    node, row = found[-1], OPERATIONS[name]

    def drawn():
        return [rng.normal(size=n.shape) if n.is_random else n.constant for n in node.inputs]

    def at(values):
        return np.asarray(node.apply(values))

    x, other, places = drawn(), drawn(), [*node.data_places]
    for group in {"together": [places], "each": [[p] for p in places], None: []}[row.linear]:
        y = [other[i] if i in group else value for i, value in enumerate(x)]
        mixed = [2 * x[i] - 3 * y[i] if i in group else value for i, value in enumerate(x)]
        np.testing.assert_allclose(at(mixed), 2 * at(x) - 3 * at(y), rtol=1e-9)
    data = np.concatenate([np.ravel(x[place]) for place in places])
    if row.picks or row.kind == "movement":
        assert np.isin(abs(at(x)), abs(data)).all()
    if row.reshapes:
        assert {*at(x).ravel()} == {*data}
    if row.picks in ("larger", "smaller") and name != "sort":  # the larger of two is convex
        y = [other[i] if i in places else value for i, value in enumerate(x)]
        middle = [(x[i] + y[i]) / 2 if i in places else value for i, value in enumerate(x)]
        excess = np.sum((at(x) + at(y)) / 2 - at(middle))
        assert excess > 0 if row.picks == "larger" else excess < 0


@pytest.mark.parametrize("name", [name for name, row in OPERATIONS.items() if row.compares])
def test_a_comparison_is_jaxs(name):
    x = np.array([0.0, 1.0, 2.0])
    assert np.array_equal(OPERATIONS[name].compares(x, 1.0), getattr(lax, name)(x, 1.0))


def test_a_walk_visits_each_node_once_after_its_operands_and_stops_at_what_is_known():
    start = Node("key", (), sources=frozenset([KEY]), dtype=np.dtype(float))
    middle = expression(jnp.exp, start)
    end = expression(lambda x: jnp.sin(x) * x, middle)
    paths = walk([end], lambda node, operands: sum(operands) or 1)
    assert (len(paths), paths[end]) == (4, 2)
    assert start not in walk([end], lambda node, operands: sum(operands), {middle: 5})
    assert reached([1], lambda n: [2 * n % 7]) == {1, 2, 4}
