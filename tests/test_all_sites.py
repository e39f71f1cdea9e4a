"""`sites="all"`: the recorded sites and the layers that were found, each once."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from helpers import draw, quick_check, weight

import bnnprior as bp

X = np.random.default_rng(0).normal(size=(5, 3))
STEPS = 60
TOKENS = np.random.default_rng(0).integers(40, size=(5, STEPS))
relu, record = jax.nn.relu, numpyro.deterministic


def only_logits(x):
    record("logits", relu(relu(x @ weight("w1", 3, 4)) @ weight("w2", 4, 4)) @ weight("w3", 4, 2))


def scaled_and_activated(x):
    h = record("h", relu(x @ weight("w1", 3, 4)))
    record("out", (h @ weight("w2", 4, 1) / 2).ravel())


def recurrent(tokens):
    table, a, b = weight("table", 40, 3), weight("a", 3, 4), weight("b", 4, 4)
    rows = table[tokens].swapaxes(0, 1)
    h, _ = jax.lax.scan(
        lambda h, row: (jnp.tanh(row @ a + h @ b / 4), None), jnp.zeros((len(tokens), 4)), rows
    )
    return h @ weight("v", 4, 2)


def tied(tokens):
    table = weight("table", 40, 3)
    return table[tokens].mean(1) @ table.T


def stacked(x):
    h, _ = jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weight("w", 5, 3, 3))
    record("h", h)


class Reader(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        states = linen.RNN(linen.SimpleCell(4))(linen.Embed(40, 3)(tokens))
        return linen.Dense(2)(states[:, -1])


NAMES = {
    "only the logits": (only_logits, X, "w1_units w2_units logits"),
    "a record that is no layer": (scaled_and_activated, X, "w1_units h out"),
    "all recorded": (bp.MLP([3, 2]), X, "layer1 layer2"),
    "a cell": (recurrent, TOKENS, "table_units a_units_60 b_units_60 v_units"),
    "a tied embedding": (tied, TOKENS, "table_rows table_units"),
    "an intercept for each group": (
        lambda g: weight("a", 40)[g] @ weight("w", STEPS),
        TOKENS,
        "w_units",
    ),
    "stacked layers": (stacked, X, "w_units_1 w_units_2 w_units_3 w_units_4 w_units_5 h"),
}


@pytest.mark.parametrize(("model", "x", "names"), NAMES.values(), ids=NAMES)
def test_each_layer_comes_once_and_in_order(model, x, names):
    assert list(bp.predict_tails(model, x, sites="all")) == names.split()


def test_an_embedding_and_a_cell_have_their_values():
    got = draw(recurrent, TOKENS, draws=1, sites=["all", "table", "a", "b"])
    table, a, b = (got[name][0] for name in ("table", "a", "b"))
    h = np.zeros((5, 4))
    for column in TOKENS.T:
        from_input, from_state = table[column] @ a, h @ b / 4
        h = np.tanh(from_input + from_state)
    np.testing.assert_array_equal(got["table_units"][0], table[TOKENS])
    np.testing.assert_allclose(got["a_units_60"][0], from_input, atol=1e-9)
    np.testing.assert_allclose(got["b_units_60"][0], from_state, atol=1e-9)


@pytest.mark.parametrize("sites", [None, "all", "w2_units"])
def test_the_table_of_layers_always_has_them(sites):
    report, names = quick_check(only_logits, X, sites=sites), ["w1_units", "w2_units", "logits"]
    assert list(report.layers.index) == names
    assert list(report.table.index) == {None: ["logits"], "all": names}.get(sites, [sites])
    assert list(bp.estimate_tails(report.idata, sites="all").index) == list(report.table.index)


@pytest.mark.parametrize("sites", ["all", ["all", "logits"]])
def test_check_probes_every_site_that_all_stands_for(sites):
    def model(x):
        record("logits", relu(x @ weight("w1", 3, 4)) @ weight("w2", 4))

    table = bp.check(model, X, sites=sites, draws=1000, progress=False).table
    assert table["probe"].to_dict() == pytest.approx({"w1_units": 2, "logits": 1}, rel=0.01)


@pytest.mark.slow
def test_check_describes_a_cell_once_and_says_so():
    report = quick_check(recurrent, TOKENS)
    theory = {"table_units": 2, "a_units_60": 1, "b_units_60": 2, "v_units": 2}
    assert report.table["theory"].to_dict() == theory
    assert list(report.layers.index) == list(theory)
    assert "at its last step" in " ".join(report.notes)


@pytest.mark.slow
def test_check_describes_a_cell_once_where_each_step_is_recorded():
    report = quick_check(lambda x: bp.apply_module("nn", Reader(), x, prior=dist.Normal()), TOKENS)
    cell = ["nn/SimpleCell_0.i_60", "nn/SimpleCell_0.h_60"]
    assert list(report.layers.index) == ["nn/Embed_0.embedding_units", *cell, "nn/Dense_0"]


def test_a_site_that_is_called_all_keeps_its_name():
    def model(x):
        record("all", relu(x @ weight("w", 3, 3)) @ weight("v", 3))

    assert list(bp.predict_tails(model, X, sites="all")) == ["all"]
    idata = bp.sample_units(model, X, sites=["w", "all"], draws=200, progress=False)
    assert list(bp.estimate_tails(idata, sites="all").index) == ["all"]


@pytest.mark.parametrize(("second", "chosen"), [("v", ["w", "v"]), ("all", ["all"])])
def test_all_arrays_of_weights(tmp_path, second, chosen):
    w, v = np.random.default_rng(0).normal(size=(2, 20, 20))
    np.savez(file := tmp_path / "weights.npz", **(arrays := {"w": w, second: v}))
    for weights in (arrays, file):
        assert list(bp.estimate_weights(weights, sites="all", progress=False).estimates) == chosen


def test_a_probe_takes_one_site():
    with pytest.raises(ValueError, match="Unknown site 'all'"):
        bp.probe_tail(only_logits, X, site="all")
