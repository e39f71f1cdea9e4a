"""What is proved about a whole array: its elements' facts, and how they vary together."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules.fact import Fact, Unknown
from bnnprior.tails.rules.sources import Sources

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Elements(Generic[T]):
    """Element i has `kinds[labels[i]]`. The labels broadcast, so one kind costs no memory."""

    kinds: tuple[T, ...]
    labels: np.ndarray

    @classmethod
    def all(cls, kind: T) -> "Elements[T]":
        return cls((kind,), np.zeros((), int))

    @classmethod
    def coded(cls, codes: np.ndarray, kind_of: Callable[[int], T]) -> "Elements[T]":
        """One kind for each distinct integer in `codes`; equal kinds are merged."""
        used, positions = np.unique(_compact(codes), return_inverse=True)
        found = [kind_of(code) for code in used.tolist()]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(found))}
        if len(numbers) == 1:
            return cls.all(found[0])
        labels = np.array([numbers[kind] for kind in found], int)[positions]
        return cls(tuple(numbers), _compact(labels))

    def map(self, change: Callable[[T], U]) -> "Elements[U]":
        return combine(change, self)

    def at(self, shape: tuple[int, ...], element: tuple[int, ...]) -> T:
        return self.kinds[np.broadcast_to(self.labels, shape)[element]]

    def masks(self, rank: int) -> dict[T, np.ndarray]:
        """Where each kind is, with as many axes as the array."""
        labels = self.labels.reshape((1,) * (rank - self.labels.ndim) + self.labels.shape)
        return {kind: labels == number for number, kind in enumerate(self.kinds)}


def combine(function: Callable[..., U], *parts: Elements[Any]) -> Elements[U]:
    """Element by element."""
    counts = [len(part.kinds) for part in parts]
    if max(counts) == 1:
        return Elements.all(function(*(part.kinds[0] for part in parts)))

    def kind_of(code: int) -> U:
        numbers = np.unravel_index(code, counts)
        return function(*(part.kinds[i] for part, i in zip(parts, numbers, strict=True)))

    codes = np.ravel_multi_index([part.labels for part in parts], counts)
    return Elements.coded(np.asarray(codes), kind_of)


def fold(function: Callable[[Sequence[T]], U], present: Mapping[T, np.ndarray]) -> Elements[U]:
    """For each element of a result, a function of the kinds that go into it."""
    found: Elements[tuple[T, ...]] = Elements.all(())
    for kind, mask in present.items():
        added = Elements.coded(np.asarray(mask, int), ((), (kind,)).__getitem__)
        found = combine(tuple.__add__, found, added)
    return found.map(function)


def by_sign(constant: np.ndarray) -> Elements[tuple[float, float]]:
    """The lowest and highest of the negative, zero, positive and NaN elements."""
    signs = np.select([constant < 0, constant == 0, constant > 0], np.arange(3, dtype=np.int8), 3)

    def limits(sign: int) -> tuple[float, float]:
        values = constant[signs == sign]
        return float(values.min()), float(values.max())

    return Elements.coded(signs, limits)


def _compact(labels: np.ndarray) -> np.ndarray:
    for axis in range(labels.ndim):
        if labels.size and np.all(labels == (first := labels.take([0], axis))):
            labels = first
    return labels


@dataclass(frozen=True)
class Joint:
    """What holds along `axes`, wherever the other axes are fixed. Without axes, it is trivial.

    Attributes:
        independent: The elements are mutually independent.
        free: They take all combinations of the values that each can take.
        spread: Every linear combination of the elements that are not identically 0 reaches both
            sides, with at least this θ. That is what makes an array work as a layer's weights.
    """

    axes: frozenset[int] = frozenset()
    independent: bool = False
    free: bool = False
    spread: float | None = None


@dataclass(frozen=True)
class Fresh:
    """The weights of a product's own. Whatever else is fixed, they can keep it moderate."""

    sources: Sources
    unbounded: bool


@dataclass(frozen=True)
class ArrayFact:
    elements: Elements[Fact]
    joint: Joint = Joint()
    fresh: Fresh | None = None

    @classmethod
    def all(cls, fact: Fact) -> "ArrayFact":
        return cls(Elements.all(fact))

    @classmethod
    def of_constant(cls, value: np.ndarray) -> "ArrayFact":
        if np.iscomplexobj(value):
            raise Unknown("no rule for complex numbers")
        if not np.isfinite(value).all():
            kind = "NaN" if np.isnan(value).any() else "infinite"
            raise Unknown(f"a constant that may reach the unit is {kind}")
        return cls(by_sign(value).map(lambda limits: Fact.between(*limits, surely=True)))

    @classmethod
    def of_enclosure(cls, low: np.ndarray, high: np.ndarray) -> "ArrayFact":
        """The fact of a constant that is known only to lie between these ends."""
        ends = by_sign(low), by_sign(high)
        return cls(combine(lambda a, b: Fact.between(a[0], b[1], surely=True), *ends))

    @property
    def live(self) -> list[Fact]:
        """The kinds of element that are not identically 0."""
        return [kind for kind in self.elements.kinds if not kind.is_zero]

    @property
    def has_zeros(self) -> bool:
        return len(self.live) < len(self.elements.kinds)

    @property
    def fills_space(self) -> bool:
        """Along the joint axes, if any."""
        free = self.joint.free or not self.joint.axes
        return free and all(kind.fills_line for kind in self.live)

    def spread_over(self, axes: frozenset[int]) -> float | None:
        if not axes <= self.joint.axes:
            return None
        halves = [half for kind in self.live for half in (kind.left, kind.right)]
        if (self.joint.independent or not axes) and all(half.reached for half in halves):
            # The other terms share one term's sign with a probability above 0 (Lemma 3.1).
            return min((half.at_least for half in halves), default=math.inf)
        return self.joint.spread


def long_axes(shape: tuple[int, ...], axes: Iterable[int] | None = None) -> frozenset[int]:
    """The axes among these, by default all, that have more than one element."""
    return frozenset(a for a in (range(len(shape)) if axes is None else axes) if shape[a] > 1)


class Reader(Protocol):
    """How a rule learns about other nodes."""

    graph: Graph

    def __call__(self, node: Node) -> ArrayFact: ...
    def sources(self, node: Node) -> Sources: ...
    def independent(self, first: Node, second: Node) -> bool: ...
    def meaning(self, node: Node) -> Node | None: ...


Rule = Callable[[Node, Reader], ArrayFact]


def derived(op: str, shape: tuple[int, ...], inputs: Iterable[Node], **params: Any) -> Node:
    """A random node that is not in the model's own graph."""
    return Node(op, shape, tuple(inputs), frozenset([op]), params, dtype=np.dtype(float))
