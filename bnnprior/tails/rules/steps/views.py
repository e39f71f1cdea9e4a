"""Looking back through a graph, keeping track of which element each result comes from."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bnnprior.graph.nodes import Node


class View:
    """The elements `index` of `node`, as flat positions. Copies and reshapings are seen through.

    The index is only computed for a pattern that has otherwise matched.
    """

    def __init__(self, node: Node, index: Callable[[], np.ndarray] | None = None) -> None:
        self._steps: list[tuple[Node, Node]] = []
        self._start = index or partial(_positions, node)
        while (operand := _passed_on(node)) is not None:
            self._steps.append((node, operand))
            node = operand
        self.node, self.op = node, node.op

    @cached_property
    def index(self) -> np.ndarray:
        index = self._start()
        for node, operand in self._steps:
            index = _pulled_back(index, node, operand)
        return index

    def operand(self, place: int) -> "View":
        """The view of one operand of an elementwise operation."""
        operand = self.node.inputs[place]
        return View(operand, lambda: _pulled_back(self.index, self.node, operand))

    def with_scalar(self) -> tuple["View", float, int] | None:
        """If one of two operands is a fixed number: the other, the number, and its place."""
        for place, operand in enumerate(self.node.inputs if len(self.node.inputs) == 2 else ()):
            if (
                not operand.is_random
                and operand.compact.size == 1
                and np.isrealobj(operand.compact)
            ):
                return self.operand(1 - place), float(operand.compact.item()), place
        return None


class Sum:
    """A view of a `reduce_sum`, or a like reduction. Its `term` is indexed by (group, member)."""

    def __init__(self, view: View) -> None:
        self.view, self.operand, self.axes = view, view.node.inputs[0], view.node.params["axes"]
        self.count = math.prod(self.operand.shape[axis] for axis in self.axes)
        self.term = View(self.operand, self._grouped)

    def _grouped(self) -> np.ndarray:
        last = range(-len(self.axes), 0)
        return np.moveaxis(_positions(self.operand), self.axes, last).reshape(-1, self.count)

    def includes(self, inner: View, outer: View) -> bool:
        """Whether each element of `outer` is among its own sum's, seen inside as `inner`."""
        if inner.node is not outer.node:
            return False
        size, groups = inner.node.size, np.arange(len(inner.index))[:, None]
        owners = np.full(size, -1)
        owners[inner.index] = groups
        if np.all(owners[outer.index] == self.view.index):  # the usual case needs no sorting
            return True
        members = groups * size + inner.index
        return bool(np.isin(self.view.index * size + outer.index, members).all())

    def signature(self, inner: View) -> np.ndarray:
        """For each sum, a hash of the set of elements that it runs over."""
        return hashed(inner)[self.view.index]


def hashes(view: View) -> np.ndarray:
    """A random number for each element, the same in every view of its node."""
    rng = np.random.default_rng(view.node.order)
    return rng.integers(2**63, size=view.node.size, dtype=np.uint64)[view.index]


def hashed(inner: View) -> np.ndarray:
    return hashes(inner).sum(-1)


class Power(NamedTuple):
    """At most `coefficient` times `base` to this `power`."""

    base: View
    power: float
    coefficient: float


def exponent_in(node: Node) -> int:
    """The exponent of the second operand: 1 in a product, and −1 in a quotient."""
    return -1 if node.op == "div" else 1


def as_power(view: View, power: float) -> Power:
    coefficient = 1.0
    while True:
        other, number, place = view.with_scalar() or (view, math.nan, 0)
        if view.node.power is not None:
            power *= view.node.power
            other = view.operand(0)
        elif view.op == "pow" and place == 1:
            power *= number
        elif view.op in ("mul", "div") and number > 0:
            coefficient *= number ** (power * (exponent_in(view.node) if place == 1 else 1))
            power *= exponent_in(view.node) if place == 0 else 1
        elif not (view.op in ("add", "max") and number >= 0 and power < 0):  # an ε only shrinks it
            return Power(view, power, coefficient)
        view = other


def square_root(view: View) -> View | None:
    """x, if this is x²."""
    node = view.node
    is_square = node.power == 2 or (node.op == "mul" and node.inputs[0] is node.inputs[1])
    is_square |= node.op == "pow" and (view.with_scalar() or [])[1:] == (2, 1)
    return view.operand(0) if is_square else None


def _positions(node: Node) -> np.ndarray:
    return np.arange(node.size).reshape(node.shape)


def _passed_on(node: Node) -> Node | None:
    if node.only_reshapes and not (node.op == "reshape" and node.params["dimensions"]):
        return node.inputs[0]
    if node.op == "sub" and not node.inputs[1].is_random and not node.inputs[1].compact.any():
        return node.inputs[0]  # Flax's RMS norm subtracts a mean of 0
    if node.op == "select_n" and not node.inputs[0].is_random and node.inputs[0].compact.size == 1:
        return node.inputs[1 + int(node.inputs[0].compact.item())]
    return None


def _pulled_back(index: np.ndarray, node: Node, operand: Node) -> np.ndarray:
    if node.op == "transpose":
        return _positions(operand).transpose(node.params["permutation"]).ravel()[index]
    if node.size == operand.size:
        return index
    positions = _positions(operand)
    if node.op == "broadcast_in_dim":
        added = set(range(len(node.shape))) - set(node.params["broadcast_dimensions"])
        positions = np.expand_dims(positions, tuple(added))
    return np.broadcast_to(positions, node.shape).ravel()[index]
