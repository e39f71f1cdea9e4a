"""Computing only the rows and units that the wanted elements depend on.

Each node keeps, along each axis, one stretch that holds all that its readers need. Constants are
computed from the whole batch before they are cut, so the values do not change.
"""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.axes import origins
from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed, Window
from bnnprior.graph.nodes import Node, as_node, is_key
from bnnprior.graph.rewrites.sites import redrawn
from bnnprior.graph.rewrites.steps import Step, scan_of


class Rows(NamedTuple):
    """Some of a batch's rows. In a window, `range(len(chosen))` then stands for them."""

    chosen: np.ndarray
    total: int

    def positions(self, stretch: range, size: int) -> np.ndarray | None:
        """Along the rows' axis, or one that a reshape has merged with it; None along any other."""
        each, rest = divmod(size, self.total)
        if rest or len(stretch) == size or stretch != range(each * len(self.chosen)):
            return None
        return (each * self.chosen[:, None] + np.arange(each)).ravel()


class _Needs(NamedTuple):
    """For each random node, the part of it to compute, and the parts of its operands for that."""

    computed: dict[Node, Window]
    read: dict[Node, list[Window]]
    steps: dict[Hashable, tuple[Step, dict[str, Window]]]  # of the scans that can be cut


def cut(
    graph: Graph, windows: Mapping[str, Window], shrink: bool = True, rows: Rows | None = None
) -> Graph:
    """The outputs cut to these windows. With `shrink`, i.i.d. sites lose their unread values."""
    computed, read, steps = _needs(graph, windows, shrink)
    if all(window == whole(node) for node, window in computed.items()) and all(
        window == whole(graph.outputs[name]) for name, window in windows.items()
    ):
        return graph
    new: dict[Node, Node] = {}

    @cache
    def part(node: Node, window: Window) -> Node:
        if not node.is_random:
            return _of_constant(node, window, rows)
        starts = (axis.start for axis in computed[node])
        within = (range(a.start - by, a.stop - by) for a, by in zip(window, starts, strict=True))
        return _sliced(new.get(node, node), tuple(within), rows)

    @cache
    def scanned(scan: Hashable) -> dict[str, Node]:
        step, within = steps[scan]
        operands = {n: part(step.operands[n], w) for n, w in _of_operands(step, within).items()}
        return step.repeated(cut(_part_of(step, within), within, rows=rows), operands)

    def swap(node: Node, _: Renamed) -> Node | None:
        if node not in computed or not (node.inputs or node.op == "operand"):
            return None
        shape = tuple(map(len, computed[node]))
        if node.op == "operand":
            new[node] = replace(node, shape=shape)
        elif node.op == "scan" and scan_of(node) in steps:
            new[node] = scanned(scan_of(node))[f"out {node.output}"]
        elif node.op == "sample" and shape != node.shape:
            site = graph.sites[node.params["site"]]
            new[node] = redrawn(site, site.scalar_law, shape)
        elif (inputs := (*map(part, node.inputs, read[node]),), shape) != (node.inputs, node.shape):
            new[node] = node.on(inputs, shape, **_resized(node, shape, inputs))
            for name, operands in node.calls.items():
                parts = [_part_for(node, operand, computed) for operand in operands]
                if None not in parts:
                    new[node].calls[name] = tuple(map(part, operands, parts))
        return new.get(node)

    smaller = graph.replaced(swap, "unkept_shortcut")
    outputs = {name: part(graph.outputs[name], window) for name, window in windows.items()}
    return replace(smaller, outputs=outputs).only(outputs)


def whole(node: Node) -> Window:
    return tuple(map(range, node.shape))


def _hull(one: Window, other: Window) -> Window:
    pairs = zip(one, other, strict=True)
    return tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)


def _needs(graph: Graph, windows: Mapping[str, Window], shrink: bool) -> _Needs:
    computed, read, steps = needs = _Needs({}, {}, {})

    def need(node: Node, window: Window) -> None:
        if node.is_random:
            computed[node] = _hull(computed.get(node, window), window)

    def through_scan(scan: Hashable) -> None:
        """The readers of all its results come after them, so they have had their say."""
        results = {n: w for n, w in computed.items() if n.op == "scan" and scan_of(n) == scan}
        if all(window == whole(node) for node, window in results.items()):
            return
        step, within = steps[scan] = _within_step(results)
        for node in results:
            window = within[f"out {node.output}"]
            computed[node] = (*whole(node)[: len(node.shape) - len(window)], *window)
        for name, window in _of_operands(step, within).items():
            need(step.operands[name], window)

    for name, window in windows.items():
        need(graph.outputs[name], window)
    for node in (node for site in graph.sites.values() for node in site.parameters):
        need(node, whole(node))
    for node in reversed(graph.nodes):
        if node not in computed:
            continue
        if node.op == "scan" and scan_of(node) not in steps:
            through_scan(scan_of(node))
        if node.op == "scan" and scan_of(node) in steps:
            continue
        wanted = computed[node]
        if node.op == "operand":
            continue
        if node.op == "sample" and shrink and graph.sites[node.params["site"]].scalar_law:
            computed[node], read[node] = wanted, [*map(whole, node.inputs)]
        else:
            computed[node], read[node] = _through(node, wanted)
        for operand, window in zip(node.inputs, read[node], strict=True):
            need(operand, window)
    return needs


def _within_step(results: Mapping[Node, Window]) -> tuple[Step, dict[str, Window]]:
    """What a scan's step must compute. A carry grows until it holds all that the next one reads."""
    step, within = Step(next(iter(results))), dict[str, Window]()
    wider = {f"out {n.output}": w[n.output >= len(step.carries) :] for n, w in results.items()}
    while wider != within:
        within, computed = wider, _needs(_part_of(step, wider), wider, shrink=False).computed
        stand_ins = ((name, step.graph.outputs[name]) for name in step.operands)
        wider = within | {name: computed[node] for name, node in stand_ins if node in computed}
        for pair in step.carries.items():
            if known := [wider[name] for name in pair if name in wider]:
                wider |= dict.fromkeys(pair, _hull(known[0], known[-1]))
    return step, within


def _part_of(step: Step, within: Mapping[str, Window]) -> Graph:
    return step.graph.only({name: step.graph.outputs[name] for name in within})


def _of_operands(step: Step, within: Mapping[str, Window]) -> dict[str, Window]:
    return {
        name: (*whole(operand)[: name in step.series], *within[name])
        for name, operand in step.operands.items()
        if name in within
    }


def _through(node: Node, wanted: Window) -> tuple[Window, list[Window]]:
    own, operands = [*whole(node)], [[*whole(operand)] for operand in node.inputs]
    sources = origins(node) if wanted != whole(node) and node.size else {}
    for axis, stretch in enumerate(wanted):
        if stretch == own[axis] or not node.size:
            continue
        if node.op == "reshape" and (found := _before_reshape(node, axis, stretch)):
            own[axis], operands[0][found[0]] = stretch, found[1]
        elif axis in sources:
            own[axis] = stretch
            for operand, origin in zip(operands, sources[axis], strict=True):
                if origin is not None and operand and len(operand[origin]) > 1:
                    operand[origin] = stretch
    return tuple(own), [*map(tuple, operands)]


def _before_reshape(node: Node, axis: int, stretch: range) -> tuple[int, range] | None:
    """The stretch of an operand's axis that this one comes from, if it is a whole one."""
    shape, length = node.inputs[0].shape, node.shape[axis]
    for origin, size in enumerate(() if node.params["dimensions"] else shape):
        aligned = size > 1 and math.prod(shape[:origin]) == math.prod(node.shape[:axis])
        if aligned and not (stretch.start * size % length or stretch.stop * size % length):
            return origin, range(stretch.start * size // length, stretch.stop * size // length)
    return None


def _resized(node: Node, shape: tuple[int, ...], inputs: tuple[Node, ...]) -> dict[str, Any]:
    """The parameters that spell out sizes."""
    if node.op in ("broadcast_in_dim", "reshape"):
        return {"shape" if node.op == "broadcast_in_dim" else "new_sizes": shape}
    if node.op == "outcome":
        return {"work": node.params["work"] * math.prod(shape) / node.size}
    if node.op in ("slice", "gather"):
        name = "limit_indices" if node.op == "slice" else "slice_sizes"
        sizes = zip(node.params[name], node.inputs[0].shape, inputs[0].shape, strict=True)
        return {name: tuple(new if size == old else size for size, old, new in sizes)}
    return {}


def _part_for(result: Node, operand: Node, computed: Mapping[Node, Window]) -> Window | None:
    """What a jitted function would have been given, where the shapes leave no doubt."""
    own, has = computed[result], computed.get(operand) if operand.is_random else whole(operand)
    if operand.shape == result.shape:
        return own if has == own or not operand.is_random else None
    return has if (own == whole(result) and has == whole(operand)) or not operand.shape else None


def _sliced(node: Node, window: Window, rows: Rows | None = None) -> Node:
    if window == whole(node):
        return node
    if rows:
        return expression(lambda array: _taken(array, window, rows), node)
    starts, stops = [axis.start for axis in window], [axis.stop for axis in window]
    return expression(lambda array: jax.lax.slice(array, starts, stops), node)


def _taken(array: Any, window: Window, rows: Rows | None) -> Any:
    for axis, (stretch, size) in enumerate(zip(window, array.shape, strict=True)):
        if size > 1:  # else it is broadcast
            scattered = rows.positions(stretch, size) if rows else None
            kept = slice(stretch.start, stretch.stop) if scattered is None else scattered
            array = array[*[slice(None)] * axis, kept]
    return array


def _of_constant(node: Node, window: Window, rows: Rows | None) -> Node:
    if window == whole(node) or is_key(node.dtype):
        return _sliced(node, window, rows)
    value, shape = _taken(node.compact, window, rows), tuple(map(len, window))
    compact = as_node(np.array(value, node.dtype))
    return (
        compact
        if value.shape == shape
        else expression(lambda v: jnp.broadcast_to(v, shape), compact)
    )
