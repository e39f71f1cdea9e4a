"""What is proved about a whole array: its elements' laws, and how they vary together."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.theory.elements import Elements, by_sign
from bnnprior.theory.law import Law, Unknown
from bnnprior.theory.sources import Sources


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
class ArrayLaw:
    elements: Elements[Law]
    joint: Joint = Joint()
    fresh: Fresh | None = None

    @classmethod
    def all(cls, law: Law) -> "ArrayLaw":
        return cls(Elements.all(law))

    @classmethod
    def of_constant(cls, value: np.ndarray) -> "ArrayLaw":
        if not np.isfinite(value).all():
            raise Unknown("a constant is NaN or infinite")
        return cls(by_sign(value).map(lambda limits: Law.between(*limits, surely=True)))

    @property
    def live(self) -> list[Law]:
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
    """Those of the axes, by default all, that have more than one element."""
    return frozenset(a for a in (range(len(shape)) if axes is None else axes) if shape[a] > 1)


class Reader(Protocol):
    """How a rule learns about other nodes."""

    def __call__(self, node: Node) -> ArrayLaw: ...
    def sources(self, node: Node) -> Sources: ...
    def independent(self, first: Node, second: Node) -> bool: ...


Rule = Callable[[Node, Reader], ArrayLaw]


def derived(op: str, shape: tuple[int, ...], inputs: Iterable[Node], **params: Any) -> Node:
    """A random node that is not in the model's own graph."""
    return Node(op, shape, tuple(inputs), frozenset([op]), params, dtype=np.dtype(float))
