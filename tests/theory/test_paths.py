"""Leading terms against the model's own arithmetic, far along the same path."""

import jax
import numpy as np
import pytest
from random_graphs import Graph

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model
from bnnprior.theory.fact import Unknown
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.witness import paths as module
from bnnprior.theory.witness.growth import Growth
from bnnprior.theory.witness.paths import Paths

FAR = 1e9


def far_out(make):
    def value(*arguments):
        found = make(*arguments)
        return (found.low + found.high) / 2 * FAR**found.degree

    return value


def compared(seed, monkeypatch):
    """The unit's value over its leading term, for each of a few paths that give it one."""
    graph = trace_model(ModelCall.of(Graph.random(seed).model, [], None))
    paths, rng = Paths(graph.sites["unit"].node, Interpreter(graph)), np.random.default_rng(seed)
    for attempt in range(4):
        degrees = {draw: float(rng.choice([-1, 0, 1, 1])) for draw in paths.free}
        try:
            term = paths.follow(degrees, attempt)
        except Unknown:
            continue
        if term.is_zero or (abs(term.degree) < 30 and term.high - term.low < 1e-6 * abs(term.low)):
            with monkeypatch.context() as patch:
                patch.setattr(module, "_placed", far_out(module._placed))
                patch.setitem(module._SOURCES, "draw", far_out(module._drawn))
                value = paths.follow(degrees, attempt)
            if term.is_zero:
                yield 1.0 if abs(value.low) < 1e-100 else np.inf
            elif term.degree >= 0:  # the model's own rounding swamps some small differences
                yield float(value.low / (term.low * FAR**term.degree))


def test_leading_terms_are_those_of_random_graphs(monkeypatch):
    with jax.enable_x64(True), np.errstate(all="ignore"):
        ratios = [ratio for seed in range(30) for ratio in compared(seed, monkeypatch)]
    assert len(ratios) > 60, "too few were compared for this to be a check"
    assert ratios == pytest.approx([1] * len(ratios), rel=1e-3)


def test_degrees_that_differ_by_rounding_alone_may_cancel():
    with np.errstate(all="ignore"):
        x = Growth.of(2.0, 2.0, 1 / 3)
        assert ((x ** (1 / 7)) ** 7.0 - x).sign == 0
        assert (x**1.01 - x).sign == 1
