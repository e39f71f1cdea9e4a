"""A model's computation as a graph of arrays, each knowing its random sources."""

import itertools
import math
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.functions import Function
from bnnprior.graph.operations import OPERATIONS, UNKNOWN, Operation
from bnnprior.graph.primitives import bound, has_gradient
from bnnprior.precision import float64

# The source of any randomness that is not a latent site, such as `numpyro.prng_key()`.
KEY = "<key>"
_serial_numbers = itertools.count()

Value = TypeVar("Value")
Step = TypeVar("Step", bound=Hashable)


@dataclass(eq=False)
class Node:
    """One array in a model. `op` is a JAX primitive's name, `"sample"`, `"key"` or `"literal"`.

    A rewrite may also make a node of its own, which has a `function` among its `params`.

    Attributes:
        calls: The name and operands of each jitted function that returned this array.
        loop: The same array as the result of a long scan, of which this is the unrolled form.
    """

    op: str
    shape: tuple[int, ...]
    inputs: tuple["Node", ...] = field(default=(), repr=False)
    sources: frozenset[str] = frozenset()
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    primitive: Any = None
    output: int = 0
    dtype: Any = None
    calls: dict[str, tuple["Node", ...]] = field(default_factory=dict, repr=False)
    loop: "Node | None" = field(default=None, repr=False)
    order: int = field(default_factory=_serial_numbers.__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_random(self) -> bool:
        return bool(self.sources)

    @property
    def is_copy(self) -> bool:
        """Whether it has the values of its operand, rounding aside."""
        if self.op == "convert_element_type":
            from_whole = not jnp.issubdtype(self.inputs[0].dtype, jnp.floating)
            return jnp.issubdtype(self.dtype, jnp.floating) or (from_whole and self.dtype != bool)
        return self.op in ("copy", "name", "stop_gradient")

    @property
    def operation(self) -> Operation:
        return OPERATIONS.get(self.op, UNKNOWN)

    @property
    def is_elementwise(self) -> bool:
        return self.operation.kind == "elementwise"

    @property
    def is_product(self) -> bool:
        """Whether it is a matrix product or a convolution."""
        return self.operation.kind == "product"

    @property
    def only_reshapes(self) -> bool:
        """Whether it holds every value of its operand, and no other, in any shape."""
        return self.operation.reshapes or self.is_copy

    @property
    def data_places(self) -> range:
        """Where those operands stand whose values it computes with."""
        return range(len(self.inputs))[self.operation.data]

    @property
    def controls(self) -> list["Node"]:
        """Its other operands: positions, a choice, or a divisor."""
        return [each for i, each in enumerate(self.inputs) if i not in self.data_places]

    @property
    def is_polynomial(self) -> bool:
        """Whether it is a polynomial in its random operands."""
        if self.is_copy or (self.power is not None and self.power >= 0 and not self.power % 1):
            return True
        return self.operation.linear is not None and not sources_behind(self.controls)

    @property
    def function(self) -> Function | None:
        """What is known of its operation, if that is a real function of one variable."""
        return self.operation.function

    @property
    def power(self) -> float | None:
        """Its exponent, if the operation itself is a power of its one operand."""
        if self.op == "integer_pow":
            return self.params["y"]
        return self.function.power if self.function else None

    @property
    def has_gradient(self) -> bool:
        return self.primitive is None or has_gradient(self.op, self.primitive)

    @property
    def constant(self) -> np.ndarray:
        """The value of a node that is not random."""
        return np.broadcast_to(self.compact, self.shape)

    @property
    def compact(self) -> np.ndarray:
        """The constant with broadcast axes left at size 1, so that `zeros(shape)` costs nothing."""
        if "_compact" in vars(self):
            return np.asarray(self._compact)
        with jax.ensure_compile_time_eval(), float64():
            for node in ancestors([self]):  # in order, so that no long chain recurses
                value = node._compact
        return np.asarray(value)

    @cached_property
    def _compact(self) -> Any:
        values = [node._compact for node in self.inputs]
        if self.op == "broadcast_in_dim":
            sizes = dict(zip(self.params["broadcast_dimensions"], np.shape(values[0]), strict=True))
            return jnp.reshape(values[0], [sizes.get(axis, 1) for axis in range(len(self.shape))])
        shapes = [node.shape for node in self.inputs]
        if self.op in ("slice", "unstack") and not is_key(self.dtype):
            # A scan's data: JAX would compile each step's row anew.
            return self.part_of(np.broadcast_to(values[0], shapes[0]))
        if self.is_elementwise:
            shapes = [np.broadcast_shapes(*map(np.shape, values))] * len(values)
        return self.apply([*map(_broadcast, values, shapes)])

    def part_of(self, whole: np.ndarray) -> np.ndarray:
        if self.op == "unstack":
            return np.moveaxis(whole, self.params["axis"], 0)[self.output]
        starts, stops = self.params["start_indices"], self.params["limit_indices"]
        return whole[tuple(map(slice, starts, stops, self.params["strides"] or [1] * whole.ndim))]

    def apply(self, operands: Sequence[Any]) -> Any:
        return self.results(operands)[self.output]

    def results(self, operands: Sequence[Any]) -> Sequence[Any]:
        """All that its operation returns."""
        if self.op == "literal":
            return [self.params["value"]]
        if self.primitive is None:
            return [self.params["function"](*operands)]
        if not self.has_gradient:  # the model may have had a rule of its own around it
            operands = jax.lax.stop_gradient(operands)
        return bound(self.primitive, operands, self.params)

    def on(
        self, inputs: Iterable["Node"], shape: tuple[int, ...] | None = None, /, **params: Any
    ) -> "Node":
        """The same operation on other operands."""
        inputs = tuple(inputs)
        sources = sources_behind(inputs)
        if self.op == "sample":
            sources = sources - {KEY} | {self.params["site"]}
        return Node(
            self.op,
            self.shape if shape is None else shape,
            inputs,
            sources,
            {**self.params, **params} if params else self.params,
            self.primitive,
            self.output,
            self.dtype,
        )


def key_node() -> Node:
    """The words that all of one draw's keys are made from."""
    return Node("key", (), sources=frozenset([KEY]))


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    value = np.asarray(value)
    return Node("literal", value.shape, params={"value": value}, dtype=value.dtype)


def opaque(
    op: str, function: Callable[..., Any], shape: tuple[int, ...], *inputs: Node, work: float
) -> Node:
    """A float64 function as one node, which no analysis looks into. `work` is in normal draws."""
    params = {"function": function, "work": work}
    return Node(op, shape, inputs, sources_behind(inputs), params, dtype=np.dtype(float))


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def _broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    return value if np.shape(value) == shape else jnp.broadcast_to(value, shape)


def reached(starts: Iterable[Step], onward: Callable[[Step], Iterable[Step]]) -> set[Step]:
    """The starts, and all that `onward` leads to from them in any number of steps."""
    seen = set(starts)
    pending = list(seen)
    while pending:
        for step in onward(pending.pop()):
            if step not in seen:
                seen.add(step)
                pending.append(step)
    return seen


def ancestors(
    nodes: Iterable[Node], *, through_samples: bool = False, stop: Container[Node] = ()
) -> list[Node]:
    """These nodes and all that they are computed from, short of those in `stop`; inputs first."""
    return _in_order(nodes, all_operands if through_samples else operands_of, stop)


def all_operands(node: Node) -> Sequence[Node]:
    return node.inputs


def operands_of(node: Node) -> Sequence[Node]:
    """A node's operands. A latent site has none: how it was drawn is no part of the model."""
    return () if node.op == "sample" else node.inputs


def random_operands(node: Node) -> Sequence[Node]:
    """As `operands_of`, for an analysis that takes a constant whole."""
    return operands_of(node) if node.is_random else ()


def walk(
    nodes: Iterable[Node],
    rule: Callable[[Node, list[Value]], Value],
    known: dict[Node, Value] | None = None,
    operands: Callable[[Node], Sequence[Node]] = operands_of,
) -> dict[Node, Value]:
    """Run an analysis: a value for these nodes and for all before them.

    Args:
        rule: From a node and the values of its operands to its own value.
        known: Values that need no rule. The new ones are added to it.
    """
    values = {} if known is None else known
    for node in _in_order(nodes, operands, values):
        if node not in values:  # a rule may have asked for it on the way
            values[node] = rule(node, [values[operand] for operand in operands(node)])
    return values


def _in_order(
    nodes: Iterable[Node], operands: Callable[[Node], Sequence[Node]], stop: Container[Node]
) -> list[Node]:
    def new(among: Iterable[Node]) -> list[Node]:
        return [node for node in among if node not in stop]

    found = reached(new(nodes), lambda node: new(operands(node)))
    return sorted(found, key=lambda node: node.order)


def latent_behind(nodes: Iterable[Node], *, through_samples: bool = False) -> dict[str, Node]:
    """The latent sites that these nodes are computed from, by name."""
    behind = ancestors(nodes, through_samples=through_samples)
    return {node.params["site"]: node for node in behind if node.op == "sample"}


def sources_behind(nodes: Iterable[Node]) -> frozenset[str]:
    return frozenset[str]().union(*(node.sources for node in nodes))


def applying_once() -> Callable[[Node, Sequence[Any]], Any]:
    """`Node.apply` for one evaluation, in which an operation with several results runs once."""
    done: dict[Any, Sequence[Any]] = {}

    def apply(node: Node, operands: Sequence[Any]) -> Any:
        if (operation := (node.primitive, node.inputs, id(node.params))) not in done:
            done[operation] = node.results(operands)
        return done[operation][node.output]

    return apply


def evaluate(
    nodes: Sequence[Node],
    samples: Mapping[str, Any] | None = None,
    key: Any = None,
    given: Mapping[Node, Any] | None = None,
) -> list[Any]:
    """The nodes' values, from those of the latent sites or else the key, and of any `given`."""
    apply = applying_once()

    def value(node: Node, operands: list[Any]) -> Any:
        if node.op == "key":
            return key
        if node.op == "sample":
            return operands[0] if samples is None else samples[node.params["site"]]
        return apply(node, operands)

    values = walk(nodes, value, dict(given or {}), all_operands if samples is None else operands_of)
    return [values[node] for node in nodes]
