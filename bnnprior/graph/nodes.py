"""A jaxpr as a flat graph: nested calls inlined, and each value knowing its random sources."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

# The source of any randomness that is not a latent site, such as `numpyro.prng_key()`.
KEY = "<key>"
_CALLS = {
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
}
_serial_numbers = itertools.count()


@dataclass(eq=False)
class Node:
    """One array in a model. `op` is a JAX primitive's name, `"sample"`, `"key"` or `"literal"`."""

    op: str
    shape: tuple[int, ...]
    inputs: tuple["Node", ...] = field(default=(), repr=False)
    sources: frozenset[str] = frozenset()
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    primitive: Any = None
    output: int = 0
    order: int = field(default_factory=_serial_numbers.__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_random(self) -> bool:
        return bool(self.sources)

    @property
    def constant(self) -> np.ndarray:
        """The value of a node that is not random."""
        with jax.enable_x64(True):
            for node in ancestors([self]):  # in order, so that no long chain recurses
                value = node._value
        return np.asarray(value)

    @cached_property
    def _value(self) -> Any:
        return self.apply([node._value for node in self.inputs])

    def apply(self, operands: Sequence[Any]) -> Any:
        if self.op == "literal":
            return self.params["value"]
        result = self.primitive.bind(*operands, **self.params)
        return result[self.output] if self.primitive.multiple_results else result


def ancestors(nodes: Iterable[Node], *, through_samples: bool = False) -> list[Node]:
    """These nodes and all that they are computed from, inputs first."""
    seen, pending = set(), list(nodes)
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if through_samples or node.op != "sample":
                pending.extend(node.inputs)
    return sorted(seen, key=lambda node: node.order)


def evaluate(nodes: Sequence[Node], samples: Mapping[str, Any]) -> list[Any]:
    """The nodes' values, given those of the latent sites."""
    values: dict[Node, Any] = {}
    for node in ancestors(nodes):
        if node.op == "sample":
            values[node] = samples[node.params["site"]]
        else:
            values[node] = node.apply([values[operand] for operand in node.inputs])
    return [values[node] for node in nodes]


def flatten(closed_jaxpr: Any, latent_outputs: Mapping[int, str]) -> list[Node]:
    """The output nodes of a jaxpr that takes one key. The given outputs become `sample` nodes."""
    latents = {closed_jaxpr.jaxpr.outvars[i]: name for i, name in latent_outputs.items()}
    return _inline(closed_jaxpr, [Node("key", (), sources=frozenset([KEY]))], latents)


def _literal(value: Any) -> Node:
    return Node("literal", np.shape(value), params={"value": value})


def _inline(closed: Any, arguments: Sequence[Node], latents: Mapping[Any, str]) -> list[Node]:
    jaxpr = getattr(closed, "jaxpr", closed)
    nodes = dict(zip(jaxpr.constvars, map(_literal, getattr(closed, "consts", ())), strict=True))
    nodes.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Node:
        return _literal(atom.val) if isinstance(atom, Literal) else nodes[atom]

    for equation in jaxpr.eqns:
        inputs, primitive = tuple(map(read, equation.invars)), equation.primitive
        if primitive.name in _CALLS:
            called = equation.params.get("call_jaxpr") or equation.params["jaxpr"]
            results = _inline(called, inputs, {})
        else:
            sources = frozenset[str]().union(*(node.sources for node in inputs))
            shapes = [getattr(variable.aval, "shape", ()) for variable in equation.outvars]
            results = [
                Node(primitive.name, shape, inputs, sources, equation.params, primitive, i)
                for i, shape in enumerate(shapes)
            ]
        for variable, node in zip(equation.outvars, results, strict=True):
            if variable in latents:
                name = latents[variable]
                node = Node(
                    "sample", node.shape, (node,), node.sources - {KEY} | {name}, {"site": name}
                )
            nodes[variable] = node
    return [read(atom) for atom in jaxpr.outvars]
