"""Reading a unit as a chain of layers: the networks that have closed forms.

The graph is cut to one input and read forwards. Each random array in it must be a `Draw`, or the
`LastUnits` of one layer under an activation that is a power of the distance on each side of 0.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bnnprior.arguments import Index
from bnnprior.graph.axes import roles_in
from bnnprior.graph.cautions import without_draws
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Target
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.rewrites.sites import standardised
from bnnprior.graph.trace import trace_model
from bnnprior.precision import float64

_COMPARISONS = ("ge", "gt", "le", "lt", "sign")
_KEEPING_DEGREE = ("abs", "add", "max", "min", "neg", "sub")
_ONE_SCALE = "weights and biases that are symmetric about 0: mean 0, and one fixed scale a layer"


class OutOfScope(ValueError):
    """The network has no closed form."""


def out_of_scope(rule: str) -> OutOfScope:
    return OutOfScope(f"{rule} For any other model, use probe_survival or probe_tail.")


@dataclass(frozen=True)
class Draw:
    """Independent values of a scalar law, times a constant."""

    law: dist.Distribution
    scale: float = 1.0


@dataclass(frozen=True)
class ChainLayer:
    """`slopes` are the gentler and the steeper one of the activation before it, without signs."""

    fan_in: int
    slopes: tuple[float, float]
    weight: Draw
    bias: Draw | None = None


@dataclass(frozen=True)
class Chain:
    x: np.ndarray
    layers: tuple[ChainLayer, ...]


@dataclass(frozen=True)
class LastUnits:
    """f(g) for the last layer's units g, where f(c g) = c^degree f(g) for all c > 0."""

    chain: Chain
    layout: Node  # arrays with the same one have the same unit in each place
    ends: tuple[float, float] = (-1.0, 1.0)  # f(−1) and f(1)
    degree: float = 1

    def before_activation(self) -> Chain | None:
        """The chain of which these are the units, if f is linear."""
        if self.degree != 1 or not 0 != self.ends[0] == -self.ends[1]:
            return None
        *earlier, last = self.chain.layers
        weight, bias = (
            _scaled(last.weight, self.ends[1]),
            last.bias and _scaled(last.bias, self.ends[1]),
        )
        return Chain(self.chain.x, (*earlier, replace(last, weight=weight, bias=bias)))


def graph_at(
    model: Callable[..., Any], x: Any, index: Index, kwargs: Mapping[str, Any] | None
) -> Graph:
    call = ModelCall.of(model, [x], kwargs)
    shape = (1,) if call.input is None else call.input.shape
    if not shape or (index is None and shape[0] > 1 < len(shape)):
        raise OutOfScope(
            f"Exact results are for one input, and x has shape {shape}. Pass one of shape "
            "(features,), or choose a row with index."
        )
    return trace_model(call)


def chains_of(targets: Sequence[Target]) -> dict[str, Chain | OutOfScope]:
    """For each of one graph's targets, its chain or why it has none."""
    needed = targets[0].graph.only({each.site.name: each.site.node for each in targets})
    graph = cut(standardised(needed), {each.site.name: each.window for each in targets})
    read: dict[Node, Any] = {}
    for node in ancestors(graph.outputs.values()):
        if node.is_random:
            operands = [read.get(operand, operand) for operand in node.inputs]
            refusals = (each for each in operands if isinstance(each, OutOfScope))
            read[node] = next(refusals, None) or _step(graph, node, operands)

    def chain(name: str, value: Any) -> Chain | OutOfScope:
        if isinstance(value, OutOfScope):
            return value
        found = isinstance(value, LastUnits) and value.before_activation()
        return found or out_of_scope(f"Exact results are for a pre-activation site, got {name!r}.")

    reasons = {each.site.name: without_draws(each.graph, each.site.node) for each in targets}
    return {
        name: OutOfScope(f"Site {name!r} has no exact result: {reasons[name]}.")
        if reasons[name]
        else chain(name, read.get(node))
        for name, node in graph.outputs.items()
    }


def _step(graph: Graph, node: Node, operands: list[Any]) -> Draw | LastUnits | OutOfScope:
    """Constant operands are nodes."""
    if node.op == "sample":
        law = graph.sites[name := node.params["site"]].scalar_law
        rule = f"Exact results need a scalar prior, fixed and without a mask, unlike {name!r}'s."
        return Draw(law) if law else out_of_scope(rule)
    random = [each for each in node.inputs if each.is_random]
    kinds = {type(each) for each in operands} - {Node}
    joins = len(random) == 2 and (node.op == "dot_general" or kinds == {Draw, LastUnits})
    if joins and random[0].sources & random[1].sources:
        shared = min(random[0].sources & random[1].sources)
        return out_of_scope(f"Exact results need each weight to be used once, unlike {shared!r}.")
    result: Draw | LastUnits | None = None
    if node.op == "dot_general":
        result = _product(node, operands)
    elif node.op == "slice" or all(each.size == node.size for each in random):
        if node.op == "slice" or node.operation.reshapes:
            moved = operands[0]
            result = replace(moved, layout=node) if isinstance(moved, LastUnits) else moved
        elif node.is_copy and kinds == {Draw}:
            result = operands[0]
        elif kinds == {Draw, LastUnits}:
            result = _with_bias(node, operands)
        elif kinds == {Draw}:
            result = _rescaled(node, operands)
        else:
            result = _activated(node, operands)
    if result is not None:
        return result
    if kinds == {Draw} and node.op in ("add", "sub", "mul", "div"):
        return out_of_scope(f"Exact results need {_ONE_SCALE}; a {node.op!r} is in the way.")
    return out_of_scope(
        "Exact results need a chain of dense layers with a linear, ReLU or leaky ReLU activation, "
        f"got {_function_around(graph, node)!r}."
    )


def _product(node: Node, operands: list[Any]) -> LastUnits | None:
    side = int(isinstance(operands[1], Draw))
    weight, h, source = operands[side], operands[1 - side], node.inputs[1 - side]
    fan_in = math.prod(source.shape[axis] for axis in roles_in(node)[1 - side].summed)
    if not isinstance(weight, Draw) or source.size != fan_in:
        return None
    if isinstance(h, Node):
        x = np.asarray(h.constant, float).ravel()
        return LastUnits(Chain(x, (ChainLayer(fan_in, (1, 1), weight),)), node)
    if not (isinstance(h, LastUnits) and h.degree == 1 and any(h.ends)):
        return None
    gentle, steep = sorted(map(abs, h.ends))
    return LastUnits(
        Chain(h.chain.x, (*h.chain.layers, ChainLayer(fan_in, (gentle, steep), weight))), node
    )


def _with_bias(node: Node, operands: list[Any]) -> LastUnits | None:
    if node.op not in ("add", "sub"):
        return None
    bias, units = sorted(operands, key=lambda each: isinstance(each, LastUnits))
    chain = units.before_activation()
    if chain is None or chain.layers[-1].bias:
        return None
    return LastUnits(
        Chain(chain.x, (*chain.layers[:-1], replace(chain.layers[-1], bias=bias))), node
    )


def _rescaled(node: Node, operands: list[Any]) -> Draw | None:
    draw, *others = sorted(operands, key=lambda each: not isinstance(each, Draw))
    number = _number(others[0]) if others else 0
    if node.op in ("add", "sub", "neg"):
        return draw if number == 0 else None
    if number and (node.op == "mul" or (node.op == "div" and operands[0] is draw)):
        return _scaled(draw, number if node.op == "mul" else 1 / number)
    return None


def _activated(node: Node, operands: list[Any]) -> LastUnits | None:
    units = [each for each in operands if isinstance(each, LastUnits)]
    ends = [each.ends if isinstance(each, LastUnits) else _number(each) for each in operands]
    if None in ends or len({each.layout for each in units}) != 1:
        return None
    degrees = [getattr(each, "degree", 0) for each in operands]
    # The constant 0 has every degree.
    alike = {d for d, at in [*zip(degrees, ends, strict=True)][node.op == "select_n" :] if at != 0}
    if node.op in ("mul", "div"):
        degree = degrees[0] + degrees[1] * (1 if node.op == "mul" else -1)
    elif len(alike) != 1:
        return None
    elif node.op in _COMPARISONS:
        degree = 0
    elif node.op in ("select_n", *_KEEPING_DEGREE) or node.is_copy:
        degree = alike.pop()
    else:
        return None
    arrays = [np.full(2, at, each.dtype) for at, each in zip(ends, node.inputs, strict=True)]
    with float64():
        low, high = np.asarray(node.apply(arrays), float).tolist()
    return replace(units[0], ends=(low, high), degree=degree) if np.isfinite(low + high) else None


def _scaled(draw: Draw, factor: float) -> Draw:
    return Draw(draw.law, draw.scale * abs(factor))


def _number(value: Any) -> float | None:
    """The one finite value of a constant."""
    values = np.unique(value.compact) if isinstance(value, Node) else np.empty(0)
    return float(values[0]) if len(values) == 1 and np.isfinite(values[0]) else None


def _function_around(graph: Graph, node: Node) -> str:
    """The jitted function that the user called, such as `softplus`, or else the operation."""
    for result in graph.nodes:
        for name, operands in reversed(result.calls.items()):
            if not name.startswith("_") and node in ancestors([result], stop=set(operands)):
                return name
    return node.op
