"""A jaxpr as nodes: calls inlined, scans unrolled, and equal computations made one."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, jaxpr_as_fun

from bnnprior.graph.nodes import KEY, Node, as_node, is_key, sources_behind
from bnnprior.graph.primitives import CALLS, PASSED_THROUGH, body_of, name_of
from bnnprior.precision import float64

MOST_UNROLLED, LONG = 50_000, 200  # operations; a long scan is compiled as a loop
_MOST_OPENED, _MOST_COUNTED = 250_000, 10_000  # operations, and turns of a while loop


class Flattened:
    """The graph of a jaxpr.

    Args:
        arguments: A node for each of the jaxpr's inputs.
        latent_outputs: The outputs, by position, that become the `sample` nodes of these sites.
        thorough: Open longer scans, and a `cond` that draws, at the price of a larger graph.

    Attributes:
        nodes: Every operation in order, also those that no output depends on.
    """

    def __init__(
        self,
        closed: Any,
        arguments: Sequence[Node],
        latent_outputs: Mapping[int, str],
        thorough: bool = False,
    ) -> None:
        self.nodes, self._thorough = list(arguments), thorough
        self._known: dict[Hashable, list[Node]] = {}
        latents = {closed.jaxpr.outvars[i]: name for i, name in latent_outputs.items()}
        self.outputs = self._inline(closed, arguments, latents)

    def _inline(
        self, closed: Any, arguments: Sequence[Node], latents: Mapping[Any, str] | None = None
    ) -> list[Node]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True)
        nodes = {var: self._literal(value, var.aval) for var, value in constants}
        nodes.update(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Node:
            if isinstance(atom, Literal):
                return self._literal(atom.val, atom.aval)
            return nodes[atom]

        for equation in jaxpr.eqns:
            results = self._results(equation, tuple(map(read, equation.invars)))
            for variable, node in zip(equation.outvars, results, strict=True):
                if latents and variable in latents:
                    node = sample_node(latents[variable], node)
                    self.nodes.append(node)
                nodes[variable] = node
        return [read(atom) for atom in jaxpr.outvars]

    def _literal(self, value: Any, aval: Any) -> Node:
        # An outer trace's value is not known here, so it counts as random.
        sources = frozenset([KEY] if isinstance(value, jax.core.Tracer) else [])
        shape, dtype = _type_of(aval)
        node = Node("literal", shape, (), sources, {"value": value}, dtype=dtype)
        return self._known.setdefault((shape, dtype, identity_of(value)), [node])[0]

    def _results(self, equation: Any, inputs: tuple[Node, ...]) -> list[Node]:
        primitive, params = equation.primitive, equation.params
        sources = sources_behind(inputs)
        if primitive.name in CALLS:
            results = self._inline(body_of(equation), inputs)
            if "name" in params and len(results) == 1 and results[0] not in inputs:
                results[0].calls[params["name"]] = inputs
            return results
        if primitive.name in PASSED_THROUGH:
            return list(inputs)
        avals = [variable.aval for variable in equation.outvars]
        if KEY not in sources and all(0 in _type_of(aval)[0] for aval in avals):  # nothing random
            return [self._literal(np.zeros(aval.shape, aval.dtype), aval) for aval in avals]
        if primitive.name == "convert_element_type" and params["new_dtype"] == inputs[0].dtype:
            return [inputs[0]]  # only the weak type changes
        if primitive.name == "cond" and not inputs[0].is_random:
            return self._inline(params["branches"][int(inputs[0].constant)], inputs[1:])
        if primitive.name == "cond" and (self._thorough or KEY not in sources):
            return self._selected(params["branches"], inputs[0], inputs[1:])
        if primitive.name == "while" and sources and (scan := _as_scan(params, inputs)):
            return self._inline(scan, inputs)
        if primitive.name == "scan" and sources and self._can_unroll(params):
            before = len(self.nodes)
            results = self._unrolled(params, inputs)
            if len(new := set(self.nodes[before:])) > LONG:
                for result, loop in zip(results, _nodes_of(equation, inputs), strict=True):
                    if result in new and result.sources == loop.sources:
                        result.loop = loop
            return results
        signature = primitive, inputs, *params.items()
        if signature not in self._known:
            self._known[signature] = _nodes_of(equation, inputs)
            self.nodes += self._known[signature]
        return self._known[signature]

    def _selected(self, branches: Any, which: Node, operands: Sequence[Node]) -> list[Node]:
        """All branches and a choice among them, as under `vmap`, so that none stays hidden."""
        results = zip(*(self._inline(branch, operands) for branch in branches), strict=True)
        return [
            self._inline(_selecting(len(cases), cases[0].shape, cases[0].dtype), [which, *cases])[0]
            for cases in results
        ]

    def _can_unroll(self, scan: Mapping[str, Any]) -> bool:
        operations = scan["length"] * (len(scan["jaxpr"].eqns) + 1)
        most = _MOST_OPENED if self._thorough else MOST_UNROLLED
        return 0 < operations < most - len(self.nodes)

    def _unrolled(self, scan: Mapping[str, Any], inputs: Sequence[Node]) -> list[Node]:
        constants, carry, stacked = operands_of_scan(scan, inputs)
        rows = [self._inline(_unstacking(node.shape, node.dtype), [node]) for node in stacked]
        direction, outputs = -1 if scan["reverse"] else 1, []
        for step in range(scan["length"])[::direction]:
            results = self._inline(
                scan["jaxpr"], [*constants, *carry, *(row[step] for row in rows)]
            )
            carry = results[: len(carry)]
            outputs.append(results[len(carry) :])
        return carry + [
            self._inline(_stacking(len(parts), parts[0].shape, parts[0].dtype), parts)[0]
            for parts in zip(*outputs[::direction], strict=True)
        ]


def _as_scan(loop: Mapping[str, Any], inputs: Sequence[Node]) -> Any:
    """The jaxpr of a while loop as a scan, if no random value decides how long it runs."""
    start = loop["cond_nconsts"]
    stop = start + loop["body_nconsts"]
    if (turns := _turns(loop, inputs[:start], inputs[start:stop], inputs[stop:])) is None:
        return None

    def run(*operands: Any) -> list[Any]:
        def turn(carry: list[Any], _: None) -> tuple[list[Any], None]:
            return jaxpr_as_fun(loop["body_jaxpr"])(*operands[start:stop], *carry), None

        return jax.lax.scan(turn, list(operands[stop:]), length=turns)[0]

    return _jaxpr_of(run, inputs)


def _turns(
    loop: Mapping[str, Any], tested: Sequence[Node], read: Sequence[Node], carry: Sequence[Node]
) -> int | None:
    for turns in range(_MOST_COUNTED):
        (goes_on,) = Flattened(loop["cond_jaxpr"], [*tested, *carry], {}).outputs
        if goes_on.is_random or goes_on.shape:
            return None
        if not goes_on.constant:
            return turns
        carry = [
            node if node.is_random or is_key(node.dtype) else as_node(node.constant)
            for node in Flattened(loop["body_jaxpr"], [*read, *carry], {}).outputs
        ]
    return None


def operands_of_scan(scan: Mapping[str, Any], inputs: Sequence[Any]) -> list[list[Any]]:
    """A scan's constants, its carry and the series that it steps through."""
    if "ft_in" in scan:  # from JAX 0.12 on
        return [*map(list, scan["ft_in"].update(inputs).unpack())]
    start, stop = scan["num_consts"], scan["num_consts"] + scan["num_carry"]
    return [*map(list, [inputs[:start], inputs[start:stop], inputs[stop:]])]


def _nodes_of(equation: Any, inputs: tuple[Node, ...]) -> list[Node]:
    primitive, sources = equation.primitive, sources_behind(inputs)
    return [
        Node(name_of(equation), shape, inputs, sources, equation.params, primitive, i, dtype)
        for i, (shape, dtype) in enumerate(_type_of(var.aval) for var in equation.outvars)
    ]


def expressions(
    function: Callable[..., Any], *operands: Node, thorough: bool = False
) -> list[Node]:
    """The nodes of a JAX function's results, so that rules and rewrites can be written in JAX."""
    with float64():
        return Flattened(_jaxpr_of(function, operands), operands, {}, thorough).outputs


def _jaxpr_of(function: Callable[..., Any], operands: Sequence[Node]) -> Any:
    with float64():
        return jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(n.shape, n.dtype) for n in operands))


def expression(function: Callable[..., Any], *operands: Node) -> Node:
    return expressions(function, *operands)[0]


def sample_node(site: str, drawn: Node) -> Node:
    sources = drawn.sources - {KEY} | {site}
    return Node("sample", drawn.shape, (drawn,), sources, {"site": site}, dtype=drawn.dtype)


def identity_of(value: Any) -> Hashable:
    """Equal constants are one, however often the model converts them."""
    if is_key(jax.typeof(value).dtype) or isinstance(value, jax.core.Tracer):
        return id(value)
    return hashlib.blake2b(np.ravel(value).view(np.uint8).data).digest()  # with no copy


def _type_of(aval: Any) -> tuple[tuple[int, ...], Any]:
    return getattr(aval, "shape", ()), getattr(aval, "dtype", None)


@lru_cache(maxsize=64)
def _unstacking(shape: tuple[int, ...], dtype: Any) -> Any:
    with float64():
        return jax.make_jaxpr(lambda whole: [*whole])(jax.ShapeDtypeStruct(shape, dtype))


@lru_cache(maxsize=64)
def _stacking(count: int, shape: tuple[int, ...], dtype: Any) -> Any:
    with float64():
        return jax.make_jaxpr(jnp.stack)([jax.ShapeDtypeStruct(shape, dtype)] * count)


@lru_cache(maxsize=64)
def _selecting(count: int, shape: tuple[int, ...], dtype: Any) -> Any:
    def select(which: Any, *cases: Any) -> Any:
        return jax.lax.select_n(jnp.broadcast_to(which, shape), *cases)

    with float64():
        return jax.make_jaxpr(select)(np.int32(0), *[jax.ShapeDtypeStruct(shape, dtype)] * count)
