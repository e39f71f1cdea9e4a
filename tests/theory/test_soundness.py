"""Where the probe resolves, no exact tail differs from it and no bound is exceeded."""

import pytest
from random_graphs import Graph

TRAPS = [
    "g - g",
    "g * g",
    "relu(-abs(g))",
    "exp(g)",
    "log1p(abs(g))",
    "1 / g",
    "a weight used twice",
    "a mask of zeros",
]


@pytest.mark.parametrize("trap", TRAPS)
def test_a_layer_after_a_trap(trap):
    tail, probe, verdict = Graph(0, (trap, "layer")).compare()
    assert verdict != "disagrees", (tail, probe)


@pytest.mark.slow
def test_random_graphs():
    verdicts = [Graph.random(seed).compare()[2] for seed in range(8)]
    assert "disagrees" not in verdicts
    assert verdicts.count("agrees") >= 4, "too few were compared for this to be a check"
