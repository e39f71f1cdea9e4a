"""Theory and probe on small graphs with a trap, against β by hand and against each other."""

import math

import pytest
from random_graphs import Graph

# The layer before each trap has θ = 1/4, and the one after it adds 1/2.
# Each has its β, the theory's status, and a word of the probe's reason.
TRAPS = {
    "g - g": (math.inf, "exact", "was 0"),
    "g * g": (1, "exact", "agree"),
    "relu(-abs(g))": (math.inf, "exact", "was 0"),
    "exp(g)": (0, "exact", "outgrows"),
    "log1p(abs(g))": (2, "unknown", "not levelled off"),
    "1 / g": (0, "unknown", "pole"),
    "a weight used twice": (1, "exact", "agree"),
    "a mask of zeros": (math.inf, "exact", "was 0"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_layer_after_a_trap(trap):
    (beta, status, word), (tail, probe, _) = TRAPS[trap], Graph(0, (trap, "layer")).compare()
    assert tail.status == status
    assert status == "unknown" or tail.beta == beta
    assert word in probe.reason
    assert not probe.resolved or probe.beta == pytest.approx(beta, rel=0.02)


@pytest.mark.slow
def test_random_graphs():
    verdicts = [Graph.random(seed).compare()[2] for seed in range(8)]
    assert "disagrees" not in verdicts
    assert verdicts.count("agrees") >= 4, "too few were compared for this to be a check"
