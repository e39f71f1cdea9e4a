"""The mask of a softmax: a constant, such as −1e9, that keeps some scores from counting."""

from typing import NamedTuple

import numpy as np

from bnnprior.graph.nodes import Node

UNDERFLOW = -700  # the exponential of less is 0


class Masked(NamedTuple):
    """Scores before a mask, and the mask.

    Attributes:
        offsets: What the mask adds to each score, or puts in its place.
        constant: The node that holds those numbers, or None if there is no mask.
    """

    scores: Node
    offsets: np.ndarray
    constant: Node | None = None


def unmasked(exponent: Node) -> Masked:
    """The parts of an exponent, which may have its maximum subtracted."""
    node = exponent.inputs[0] if exponent.op == "sub" else exponent
    fixed = [operand for operand in node.inputs if not operand.is_random]
    random = [operand for operand in node.inputs if operand.is_random]
    if len(random) == 1 and node.op == "add":
        return Masked(random[0], fixed[0].compact, fixed[0])
    if len(random) == 1 and node.op == "select_n" and len(fixed) == 2:
        which, filler = fixed
        if which is node.inputs[0]:
            kept = which.compact == node.inputs.index(random[0]) - 1
            return Masked(random[0], np.where(kept, 0, filler.compact), filler)
    return Masked(exponent, np.zeros(()))


def masks_among(steps: list[Node]) -> set[Node]:
    """The constants that hide some of the scores of a softmax, but not all."""
    exponents = (node.inputs[0] for node in steps if node.op == "exp")
    found = (unmasked(each) for each in exponents if each.op == "sub")
    return {
        mask.constant
        for mask in found
        if mask.constant and mask.offsets.min() <= UNDERFLOW < mask.offsets.max()
    }
