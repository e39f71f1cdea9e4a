"""Where the network ends and the likelihood begins: at the values that a Gaussian can stand for.

A *predictor* is such a value, with one or more numbers for each row: a mean, a log rate, logits.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from bnnprior.graph.axes import row_axis
from bnnprior.graph.layers import may_hold_a_layer
from bnnprior.graph.nodes import Node, ancestors, walk

_NONLINEAR = 2  # as a degree


def degrees(nodes: Sequence[Node], sites: Collection[str]) -> dict[Node, int]:
    """In these sites together, each ancestor is constant (0), affine (1) or neither (2)."""

    def degree(node: Node, of_operands: list[int]) -> int:
        if node.op == "sample":
            return int(node.params["site"] in sites)
        linear = "together" if node.is_copy else node.operation.linear
        of_data = [of_operands[place] for place in node.data_places] if linear else []
        if sum(of_operands) > sum(of_data):
            return _NONLINEAR
        return min(sum(of_data) if linear == "each" else max(of_data, default=0), _NONLINEAR)

    return walk(nodes, degree)


def jointly_affine(predictors: Sequence[Node], sites: Iterable[str]) -> list[str]:
    """Sites in which the predictors are affine all at once, preferring the first ones."""
    chosen: list[str] = []
    for site in sites:
        found = degrees(predictors, {*chosen, site})
        if max(found[node] for node in predictors) == 1:
            chosen.append(site)
    return chosen


def is_intercept(predictors: Sequence[Node], site: str, rows: int) -> bool:
    """Whether a site in which the predictors are affine moves all their rows alike."""
    for node in ancestors(predictors):
        if site not in node.sources or node.op == "sample":
            continue
        others = [operand for operand in node.inputs if site not in operand.sources]
        if (
            node.is_product
            or node.op == "gather"
            or (
                node.op in ("mul", "div", "select_n")
                and any(_varies_by_row(operand, rows) for operand in others)
            )
        ):
            return False
    return True


def _varies_by_row(node: Node, rows: int) -> bool:
    return row_axis(node, rows) is not None if node.is_random else rows in node.compact.shape


def predictors_of(terms: Sequence[Node], weights: Collection[str], rows: int) -> list[Node]:
    """The last values before these terms that are affine in one of the `weights`.

    Where a network ends in a function of its own, such as a sum of activations, its end counts.
    """
    affine = {
        node for site in weights for node, degree in degrees(terms, {site}).items() if degree == 1
    }

    @cache
    def has_rows(node: Node) -> bool:
        return not node.sources.isdisjoint(weights) and row_axis(node, rows) is not None

    # Bottom up, since whether a node qualifies can rest on its operand.
    qualifies: dict[Node, bool] = {}
    for node in filter(has_rows, (node for node in ancestors(terms) if node in affine)):
        by_row = [operand for operand in node.inputs if has_rows(operand)]
        rest = [operand for operand in node.inputs if operand.sources.isdisjoint(weights)]
        if node.is_product or not by_row:
            qualifies[node] = True
        elif all(operand.size < node.size for operand in by_row):  # as beside cut points
            qualifies[node] = False
        elif len(by_row) + len(rest) == len(node.inputs) and len(by_row) == 1:
            # A value that has met the data or the noise is a part of the likelihood.
            is_plain = not any(each.is_random or _varies_by_row(each, rows) for each in rest)
            qualifies[node] = is_plain and qualifies.get(by_row[0], False)
        else:
            qualifies[node] = True

    found: set[Node] = set()
    seen, pending = set(), [(node, node.size) for node in terms]
    while pending:
        node, widest = step = pending.pop()
        if step in seen or not node.is_random or node.op == "sample":
            continue
        seen.add(step)
        shrinks = node.op.startswith("reduce") and node.inputs[0].size > max(widest, node.size)
        ends_network = may_hold_a_layer(node) or (shrinks and node.op == "reduce_sum")
        is_term = node in terms or node.op == "outcome"
        if qualifies.get(node) or (ends_network and has_rows(node) and not is_term):
            found.add(node)
        else:
            pending += ((operand, max(widest, node.size)) for operand in node.inputs)
    return sorted(found, key=lambda node: node.order)
