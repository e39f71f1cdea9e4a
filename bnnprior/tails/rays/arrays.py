"""Operations that move, order or add up the elements of `Wide` arrays.

The common ones are done in NumPy, since JAX would compile each anew for each shape.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.nodes import Node
from bnnprior.precision import float64
from bnnprior.tails.rays.wide import LOST, ZERO, Wide, settled, unbroadcast

_SCATTERS: dict[str, Any] = {
    "scatter": jax.lax.scatter,
    "scatter-add": jax.lax.scatter_add,
    "scatter-max": jax.lax.scatter_max,
    "scatter-min": jax.lax.scatter_min,
}
_BAND, _MOST_BANDS = 300.0, 6  # two logarithms of a band's width add up within float64


def full(array: Any, shape: tuple[int, ...]) -> np.ndarray:
    return array if np.shape(array) == shape else np.broadcast_to(array, shape)


def spread(x: Wide, shape: tuple[int, ...]) -> Wide:
    return x.map(lambda part: full(part, shape))


def plainly(node: Node, operands: Sequence[Any]) -> Any:
    """The operation on ordinary arrays, which may still need broadcasting."""
    operands = [full(x, of.shape) for x, of in zip(operands, node.inputs, strict=True)]
    x, params = operands[0], node.params
    match node.op:
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
            return full(x.reshape([sizes.get(i, 1) for i in range(len(node.shape))]), node.shape)
        case "reshape" | "squeeze" if params.get("dimensions") is None or node.op == "squeeze":
            return x.reshape(node.shape)
        case "transpose":
            return x.transpose(params["permutation"])
        case "slice" | "unstack":
            return node.part_of(x)
        case "concatenate":
            return np.concatenate(operands, params["dimension"])
        case "dot_general":
            return _contracted(x, operands[1], params["dimension_numbers"]).reshape(node.shape)
        case "reduce_max":
            return x.max(params["axes"])
        case "gather" if (taken := _taken(x, operands[1], params)) is not None:
            return taken
    # Logarithms and bands need float64, whatever the model's own precision.
    types = (float if jnp.issubdtype(of.dtype, jnp.floating) else of.dtype for of in node.inputs)
    typed = [x.astype(kind, copy=False) for x, kind in zip(operands, types, strict=True)]
    with float64():
        if node.op in _SCATTERS:
            return np.asarray(
                _SCATTERS[node.op](*typed, params["dimension_numbers"], mode=params["mode"])
            )
        if params.get("preferred_element_type") and jnp.issubdtype(node.dtype, jnp.floating):
            node = node.on(node.inputs, preferred_element_type=np.dtype(float))
        return np.asarray(node.apply(typed))


def _taken(x: np.ndarray, indices: np.ndarray, params: Any) -> np.ndarray | None:
    """A gather that is plain indexing along some axes, within their bounds."""
    numbers = params["dimension_numbers"]
    axes = numbers.start_index_map
    sizes = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    is_plain = axes == numbers.collapsed_slice_dims and sizes == tuple(params["slice_sizes"])
    if not (axes and is_plain) or numbers.operand_batching_dims:
        return None
    if np.any((indices < 0) | (indices >= np.take(x.shape, axes))):
        return None
    taken = np.moveaxis(x, axes, range(len(axes)))[*np.moveaxis(indices, -1, 0)]
    return np.moveaxis(taken, range(indices.ndim - 1, np.ndim(taken)), numbers.offset_dims)


def _contracted(a: np.ndarray, b: np.ndarray, numbers: Any) -> np.ndarray:
    def as_matrices(x: np.ndarray, summed: Sequence[int], batch: Sequence[int]) -> np.ndarray:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *batch)]
        sizes = [np.prod([x.shape[i] for i in axes], dtype=int) for axes in (batch, free, summed)]
        return np.ascontiguousarray(x).transpose(*batch, *free, *summed).reshape(sizes)

    left, right = map(as_matrices, (a, b), *numbers)
    return left @ right.swapaxes(1, 2)


def moved(node: Node, operands: Sequence[Any]) -> Wide:
    """The operands that it moves are `Wide`, and its indices ordinary."""

    def of(part: str, fill: Any) -> np.ndarray:
        filled = node.on(node.inputs, fill_value=float(fill)) if node.op == "gather" else node
        return unbroadcast(plainly(filled, [getattr(x, part, x) for x in operands]))

    fill = node.params.get("fill_value")
    outside = LOST if fill is None or np.isnan(fill) else Wide.of(fill)
    return Wide(of("sign", outside.sign).astype(np.int8, copy=False), of("log", outside.log))


def ordered(node: Node, operands: Sequence[Any]) -> Wide:
    """An operation that only compares gives the same on ranks. Its positions are ordinary."""
    parts = {i: spread(operands[i], node.inputs[i].shape) for i in node.data_places}
    sign = np.concatenate([x.sign.ravel() for x in parts.values()])
    log = np.concatenate([x.log.ravel() for x in parts.values()])
    order = np.lexsort((np.where(sign, sign * log, 0), sign))
    ranks = np.empty(order.size)
    ranks[order] = np.arange(order.size)
    ranked, start = [*operands], 0
    for i, x in parts.items():
        ranked[i], start = (
            ranks[start : start + x.log.size].reshape(x.log.shape),
            start + x.log.size,
        )
    chosen = order[plainly(node, ranked).clip(0, order.size - 1).astype(int)]
    return Wide(sign[chosen], np.where(np.isnan(log).any(), np.nan, log[chosen]))


def linear(node: Node, operands: Sequence[Wide], indices: Any = None, upper: bool = False) -> Wide:
    """A product of two arrays, or sums of elements, from bands of like magnitude.

    With `upper`, the operands are not negative and the result may be too large, never too small.
    """
    bands = [list(_bands(x, upper)) for x in operands]
    if node.is_product:
        terms = [(a + b, [x, y]) for (a, x), (b, y) in itertools.product(*bands)]
    elif indices is None:
        terms = [(unit, [x]) for unit, x in bands[0]]
    else:
        terms = [(unit, [x, indices, np.zeros(())]) for unit, x in bands[0]]
        terms += [(unit, [np.zeros(()), indices, x]) for unit, x in bands[1]]
    result = ZERO
    for unit, parts in terms:
        total = size = plainly(node, parts)
        if not upper:
            size = plainly(node, [x if x is indices else np.abs(x) for x in parts])
        if np.isfinite(unit):
            term = settled(total, size, unit)
        else:
            known = upper or np.abs(total) == size
            log = np.where(size == 0, -np.inf, np.where(known, unit, np.nan))
            term = Wide(np.sign(total).astype(np.int8), log)
        result = term if result is ZERO else result + term
    return result


def _bands(x: Wide, upper: bool) -> Iterator[tuple[float, np.ndarray]]:
    """Ordinary arrays, each with the logarithm of its unit, that add up to `x`."""
    log = x.log
    while not (top := np.max(log, initial=-np.inf)) < np.inf:
        inside = np.isnan(log) if np.isnan(top) else log == top
        yield top, np.where(inside, 1.0 if np.isnan(top) else x.sign, 0.0)
        log = np.where(inside, -np.inf, log)
    for left in range(_MOST_BANDS, 0, -1):
        if top == -np.inf:
            return
        inside = log > top - _BAND
        if left == 1 and upper:
            yield top, x.sign * np.exp(np.maximum(log - top, -_BAND)) * (log > -np.inf)
        else:
            yield top, x.sign * np.exp(log - top) * inside
        log = np.where(inside, -np.inf, log)
        top = np.max(log)
