"""A value for every element of an array, stored as the few kinds that occur."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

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
