"""Sums, maxima and minima over axes, windows or segments: pooling and message passing."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.findings import Finding
from bnnprior.graph.flatten import expression
from bnnprior.graph.nodes import Node
from bnnprior.tails.rules import algebra
from bnnprior.tails.rules.arrays import ArrayFact, Reader, fold, long_axes
from bnnprior.tails.rules.fact import Derivation, Fact, Unknown


def total(node: Node, read: Reader) -> ArrayFact:
    (operand,), fact = node.inputs, read(node.inputs[0])
    if node.op == "reduce_sum":
        axes = node.params["axes"]
        if fact.spread_over(long_axes(operand.shape, axes)) is not None:
            return read(expression(lambda x: _times_ones(x, axes), operand))
        sizes = [size if axis in axes else 1 for axis, size in enumerate(operand.shape)]
    elif node.op == "cumsum":
        sizes = [size if a == node.params["axis"] else 1 for a, size in enumerate(operand.shape)]
    else:
        sizes = node.params["window_dimensions"]
    independent = fact.joint.independent and long_axes(tuple(sizes)) <= fact.joint.axes

    def summed(kinds: Sequence[Fact]) -> Fact:
        return _said("a sum of", algebra.total(kinds, math.prod(sizes), independent))

    return ArrayFact(fold(summed, _present(node, fact)))


def extreme(node: Node, read: Reader) -> ArrayFact:
    return ArrayFact(fold(partial(_picked, node), _present(node, read(node.inputs[0]))))


def _picked(node: Node, kinds: Sequence[Fact]) -> Fact:
    if not kinds:
        raise Unknown(f"'{node.op}' runs over no value for some element, which is then infinite")
    if node.operation.picks == "larger":
        return _said("the largest of", algebra.largest(kinds))
    return _said("the smallest of", algebra.smallest(kinds))


def scattered(node: Node, read: Reader) -> ArrayFact:
    """`segment_sum`, `.at[].add` and their like: a reduction over what lands together."""
    start, positions, updates = node.inputs
    if node.dtype not in (np.float32, np.float64, np.int32, np.int64):
        raise Unknown(f"no rule for '{node.op}' of {node.dtype}")
    sign = -1 if node.operation.picks == "smaller" else 1
    is_sum = node.operation.is_sum
    is_blank = not (is_sum or start.is_random) and np.all(start.compact == -sign * np.inf)
    facts = {place: read(node.inputs[place]) for place in ([2] if is_blank else [0, 2])}
    if positions.is_random:
        kinds = [kind for place in (0, 2) for kind in read(node.inputs[place]).elements.kinds]
        term = algebra.any_of(kinds, Finding("bound.random_writes", op=node.op), blindly=False)
        return ArrayFact.all(algebra.total([term], updates.size + 1) if is_sum else term)

    def landed(masks: dict[int, np.ndarray]) -> np.ndarray:
        first, last = (
            np.broadcast_to(sign * np.asarray(masks.get(i, 0), node.dtype), node.inputs[i].shape)
            for i in (0, 2)
        )
        return sign * np.asarray(node.apply([first, positions.constant, last]))

    places: dict[Fact, dict[int, np.ndarray]] = defaultdict(dict)
    for place, fact in facts.items():
        for kind, mask in fact.elements.masks(len(node.inputs[place].shape)).items():
            places[kind][place] = mask
    present = {kind: landed(masks) for kind, masks in places.items()}
    count = int(np.max(sum(n for kind, n in present.items() if not kind.is_zero), initial=1))

    def summed(kinds: Sequence[Fact]) -> Fact:
        return _said("a sum of", algebra.total(kinds, count))

    reduced = summed if is_sum else partial(_picked, node)
    return ArrayFact(fold(reduced, {kind: number > 0 for kind, number in present.items()}))


def _times_ones(x: jax.Array, axes: Sequence[int]) -> jax.Array:
    return jnp.tensordot(jnp.ones([x.shape[axis] for axis in axes]), x, ([*range(len(axes))], axes))


def _said(words: str, fact: Fact) -> Fact:
    return (
        replace(fact, derivation=Derivation(f"{words} {fact.quoted}")) if fact.derivation else fact
    )


def _present(node: Node, fact: ArrayFact) -> dict[Fact, np.ndarray]:
    """For each kind of element, the outputs that it goes into."""
    operand = node.inputs[0]
    masks = fact.elements.masks(len(operand.shape))
    if "axes" in node.params:
        axes = tuple(node.params["axes"])
        return {kind: np.asarray(mask.any(axes)) for kind, mask in masks.items()}
    if len(masks) == 1 and not _may_miss_everything(node):
        return masks
    sign = -1 if node.operation.picks == "smaller" else 1

    def reaches(mask: np.ndarray) -> np.ndarray:
        marked = np.broadcast_to(sign * mask.astype(np.float32), operand.shape)
        return sign * np.asarray(node.apply([marked])) > 0

    return {kind: reaches(mask) for kind, mask in masks.items()}


def _may_miss_everything(node: Node) -> bool:
    if "padding" not in node.params:
        return False
    windows = zip(node.params["padding"], node.params["window_dimensions"], strict=True)
    dilations = (*node.params["base_dilation"], *node.params["window_dilation"])
    return max(dilations) > 1 or any(max(pads) >= size for pads, size in windows)
