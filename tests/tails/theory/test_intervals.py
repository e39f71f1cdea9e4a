import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnprior.tails.rules import intervals

BINARY = "add sub mul div max min pow eq ne lt le gt ge".split()
UNARY = sorted(intervals.OPERATIONS - {*BINARY, *"and or not clamp select_n integer_pow".split()})


@pytest.mark.parametrize("op", UNARY + BINARY)
@given(seed=st.integers(0, 2**32))
def test_each_rule_encloses_its_primitive_or_reports_a_fault(op, seed):
    # Each operand has a point between two ends.
    triples = np.sort(np.random.default_rng(seed).normal(0, 2, (1 + (op in BINARY), 3, 200)), 1)
    enclosed = intervals.evaluate(op, {}, *(intervals.Interval(t[0], t[2]) for t in triples))
    with jax.enable_x64(True):
        truth = np.asarray(
            (getattr(jax.lax, op, None) or getattr(jax.numpy, op))(*triples[:, 1]), float
        )
    slack = 1e-12 * (1 + np.abs(truth))
    inside = (enclosed.low - slack <= truth) & (truth <= enclosed.high + slack)
    assert np.all(inside | (enclosed.fault == op))
    assert inside.any()
