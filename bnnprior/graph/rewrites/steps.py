"""One step of a scan as a graph of its own, so that a rewrite can reach into the loop."""

from collections.abc import Hashable, Mapping
from typing import Any

import jax

from bnnprior.graph.flatten import Flattened, expressions, operands_of_scan
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import KEY, Node, evaluate
from bnnprior.graph.rewrites.loops import rolled


def scan_of(result: Node) -> Hashable:
    """A key that is the same for all results of one scan."""
    return result.inputs, id(result.params)


class Step:
    """The graph's outputs `in 0`, `in 1`, ... stand for the operands; `out 0`, ... are the results.

    Attributes:
        operands: By name, the scan's own.
        carries: For each, its names at the start of a step and at the end.
        series: The names of those operands that have an axis of steps in front.
    """

    def __init__(self, scan: Node) -> None:
        self._scan, body = scan.params, scan.params["jaxpr"]
        self.operands = {f"in {i}": operand for i, operand in enumerate(scan.inputs)}
        stand_ins = {
            name: Node("operand", aval.shape, sources=frozenset([KEY]), dtype=aval.dtype)
            for name, aval in zip(self.operands, body.in_avals, strict=True)
        }
        results = Flattened(body, [*stand_ins.values()], {}).outputs
        outputs = stand_ins | {f"out {i}": node for i, node in enumerate(results)}
        self.graph = rolled(Graph({}, []).only(outputs))
        _, carried, self.series = operands_of_scan(scan.params, [*self.operands])
        self.carries = {name: f"out {i}" for i, name in enumerate(carried)}

    def repeated(self, graph: Graph, operands: Mapping[str, Node]) -> dict[str, Node]:
        """The results of the scan with this step instead, which may lack some of the outputs."""
        carries = {start: end for start, end in self.carries.items() if start in operands}
        ends = [name for name in graph.outputs if name not in operands]
        stacked = [name for name in ends if name not in carries.values()]

        def run(*values: Any) -> list[Any]:
            given = dict(zip(operands, values, strict=True))

            def step(carry: list[Any], row: dict[str, Any]) -> tuple[list[Any], list[Any]]:
                now = given | row | dict(zip(carries, carry, strict=True))
                wanted = [graph.outputs[name] for name in (*carries.values(), *stacked)]
                results = evaluate(wanted, given={graph.outputs[n]: now[n] for n in operands})
                return results[: len(carry)], results[len(carry) :]

            series = {name: given[name] for name in self.series if name in given}
            start, length = [given[name] for name in carries], self._scan["length"]
            carry, stacks = jax.lax.scan(step, start, series, length, self._scan["reverse"])
            return carry + stacks

        results = (node.loop or node for node in expressions(run, *operands.values()))
        return dict(zip([*carries.values(), *stacked], results, strict=True))
