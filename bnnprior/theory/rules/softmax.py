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


def softmax_shares(
    numerator: View, total: Sum, value: Node, limit: float, read: Reader
) -> ArrayLaw | None:
    """The law of exp x / Σ exp x, if that is what this is."""
    if numerator.op != "exp":
        return None
    scores, kept = _unmasked(value.inputs[0]) if value.op == "exp" else (numerator.node, np.True_)
    term = total.term
    if _skips_only_masked(term.node, value, kept):
        term = term.operand(2)
    if not total.includes(term, numerator):
        return None
    finite = False
    with suppress(Unknown):
        finite = bool(read(scores))
    share = Law(Half(0), Half(limit, reached=finite)).named("a softmax")
    return ArrayLaw(Elements.coded(np.asarray(kept, int), (ZERO, share).__getitem__))


def _unmasked(exponent: Node) -> tuple[Node, np.ndarray | np.bool_]:
    """The scores before some were set to −∞, and which were not."""
    node = exponent.inputs[0] if exponent.op == "sub" else exponent
    fixed = [operand for operand in node.inputs if not operand.is_random]
    random = [operand for operand in node.inputs if operand.is_random]
    if len(random) == 1 and node.op == "add" and np.any(removed := fixed[0].compact == -np.inf):
        return random[0], ~removed
    if len(random) == 1 and node.op == "select_n" and len(fixed) == 2:
        which, filler = fixed
        if which is node.inputs[0] and np.all(filler.compact == -np.inf):
            return random[0], which.compact == node.inputs.index(random[0]) - 1
    return exponent, np.True_


def _skips_only_masked(term: Node, value: Node, kept: np.ndarray | np.bool_) -> bool:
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
