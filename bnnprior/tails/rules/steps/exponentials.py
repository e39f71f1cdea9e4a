"""Scores less their maximum, as softmax and `logsumexp` take them before an exponential."""

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.tails.rules.arrays import ArrayFact, Reader, Rule
from bnnprior.tails.rules.fact import Fact
from bnnprior.tails.rules.steps.views import Sum, View


def own_maximum(difference: Node) -> Sum | None:
    """The maximum, if this is each element of an array less that of its own group."""
    if difference.op != "sub" or not difference.inputs[1].is_random:
        return None
    scores, top = difference.inputs[0], View(difference).operand(1)
    if top.op == "select_n" and top.node.inputs[0].op == "is_finite":
        top = top.operand(2) if top.node.inputs[0].inputs == top.node.inputs[2:] else top
    if top.op == "max" and (floor := top.with_scalar()) and floor[1] == -np.inf:
        top = floor[0]
    if (
        top.op != "reduce_max"
        or top.node.inputs[0] is not scores
        or scores.shape != difference.shape
    ):
        return None
    maximum = Sum(top)
    return maximum if maximum.includes(maximum.term, View(scores)) else None


def or_else(otherwise: Rule) -> Rule:
    """The rule for a sum that may be Σ exp(x − max x), whose largest term is 1."""

    def rule(node: Node, read: Reader) -> ArrayFact:
        (term,) = node.inputs
        maximum = own_maximum(term.inputs[0]) if term.op == "exp" else None
        if maximum is None or maximum.axes != node.params["axes"]:
            return otherwise(node, read)
        read(maximum.operand)  # if the scores are unknown, they may be NaN
        fact = Fact.between(1, maximum.count, surely=True)
        return ArrayFact.all(fact.named("a sum of exponentials below their largest"))

    return rule
