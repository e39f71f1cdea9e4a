"""Theory and probe on small graphs with a trap, against β by hand and against each other."""

import math

import pytest
from random_graphs import Graph

# The layer before each trap has θ = 1/4, and the one after it adds 1/2.
# Each has its β and the theory's status.
TRAPS = {
    "g - g": (math.inf, "exact"),
    "g * g": (1, "exact"),
    "relu(-abs(g))": (math.inf, "exact"),
    "exp(g)": (0, "exact"),
    "log1p(abs(g))": (2, "unknown"),
    "1 / g": (0, "unknown"),
    "a weight used twice": (1, "exact"),
    "a mask of zeros": (math.inf, "exact"),
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_layer_after_a_trap(trap):
    (beta, status), (tail, probe, _) = TRAPS[trap], Graph(0, (trap, "layer")).compare()
    assert tail.status == status
    assert status == "unknown" or tail.beta == beta
    assert probe.resolved or status == "unknown" or not 0 < beta < math.inf
    assert not probe.resolved or probe.beta == pytest.approx(beta, rel=0.02)


@pytest.mark.slow
def test_random_graphs():
    verdicts = [Graph.random(seed).compare()[2] for seed in range(8)]
    assert "disagrees" not in verdicts
    assert verdicts.count("agrees") >= 4, "too few were compared for this to be a check"
