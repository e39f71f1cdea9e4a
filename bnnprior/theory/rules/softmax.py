"""Softmax, with or without a mask."""

import math
from contextlib import suppress

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.theory import algebra
from bnnprior.theory.arrays import ArrayLaw, Reader
from bnnprior.theory.elements import Elements
from bnnprior.theory.law import ZERO, Half, Law, Unknown
from bnnprior.theory.rules.views import Sum, View

_NONE, _UNDERFLOW = np.zeros(()), -700


def softmax_shares(
    numerator: View, total: Sum, value: Node, limit: float, read: Reader
) -> ArrayLaw | None:
    """The law of exp x / Σ exp x, if that is what this is."""
    if numerator.op != "exp":
        return None
    scores, offset = _unmasked(value.inputs[0]) if value.op == "exp" else (numerator.node, _NONE)
    term = total.term
    if _skips_only_masked(term.node, value, offset > -np.inf):
        term = term.operand(2)
    if not total.includes(term, numerator):
        return None
    finite = False
    with suppress(Unknown):
        finite = bool(read(scores))
    # A mask such as −1e9 leaves a share that is 0 in every draw, though not in theory.
    live, faint = (Law(Half(0), Half(limit, reached=r)).named("a softmax") for r in (finite, False))
    kinds = (offset > -np.inf).astype(int) + (offset > _UNDERFLOW)
    return ArrayLaw(Elements.coded(np.asarray(kinds), (ZERO, faint, live).__getitem__))


def _unmasked(exponent: Node) -> tuple[Node, np.ndarray]:
    """The scores before a mask, and what the mask adds to each or puts in its place."""
    node = exponent.inputs[0] if exponent.op == "sub" else exponent
    fixed = [operand for operand in node.inputs if not operand.is_random]
    random = [operand for operand in node.inputs if operand.is_random]
    if len(random) == 1 and node.op == "add":
        return random[0], fixed[0].compact
    if len(random) == 1 and node.op == "select_n" and len(fixed) == 2:
        which, filler = fixed
        if which is node.inputs[0]:
            kept = which.compact == node.inputs.index(random[0]) - 1
            return random[0], np.where(kept, 0, filler.compact)
    return exponent, _NONE


def _skips_only_masked(term: Node, value: Node, kept: np.ndarray) -> bool:
    """Whether it is the term of a `sum(value, where=...)` that leaves out nothing but zeros."""
    if term.op != "select_n" or term.inputs[2:] != (value,):
        return False
    which, filler, _ = term.inputs
    if which.is_random or filler.is_random:
        return False
    return not filler.compact.any() and bool(np.all(which.compact | ~kept))


def log_softmax(node: Node, read: Reader) -> ArrayLaw:
    """At most 0, and no further below than the scores are apart, plus a constant."""
    if len(node.inputs) > 1:
        raise Unknown("no rule for 'log_softmax' with a mask")
    doubt = "'log_softmax' takes differences"
    scores = algebra.any_of(read(node.inputs[0]).elements.kinds, doubt, blindly=False)
    reach = scores.left.limit + scores.right.limit + math.log(node.size)
    return ArrayLaw.all(Law(Half(reach, scores.at_most), Half(0), scores.reason, scores.doubt))
