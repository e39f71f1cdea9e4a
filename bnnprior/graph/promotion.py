"""Letting float32 models run in float64.

Most of JAX promotes mixed floats, but a scan and a convolution refuse them, and Flax and Equinox
make float32 carries and filters. Such a model is traced in float32, and its jaxpr is widened.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from bnnprior.graph.primitives import CALLS, body_of, bound, is_mapped
from bnnprior.precision import float64

_OF_FIXED_TYPES = frozenset(
    "bitcast_convert_type custom_linear_solve custom_vmap_call io_callback shard_map".split()
)


def in_float64(traced: Any) -> Any:
    """A closed jaxpr with float64 wherever it had float32."""

    def wide(aval: Any) -> Any:
        return aval.update(dtype=np.dtype(float)) if aval.dtype == np.float32 else aval

    with float64():
        return jax.make_jaxpr(partial(_run, traced))([*map(wide, traced.in_avals)])


def _run(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    variables = [*jaxpr.constvars, *jaxpr.invars]
    values = dict(zip(variables, widened([*constants, *arguments]), strict=True))

    def read(atom: Any) -> Any:
        is_literal = isinstance(atom, Literal)
        return widened(np.asarray(atom.val, atom.aval.dtype)) if is_literal else values[atom]

    for equation in jaxpr.eqns:
        primitive, params, operands = (
            equation.primitive,
            equation.params,
            [*map(read, equation.invars)],
        )
        if primitive.name in CALLS - {"jit"}:  # whose name the rules read
            results = _run(body_of(equation), operands)
        elif primitive.name in _OF_FIXED_TYPES or (operands and not is_mapped(primitive)):
            narrow = map(jnp.asarray, operands, (atom.aval.dtype for atom in equation.invars))
            results = widened(bound(primitive, [*narrow], params))
        else:
            results = bound(primitive, operands, {k: _parameter(v) for k, v in params.items()})
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, jaxpr.outvars)]


def _parameter(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_parameter, value))
    if isinstance(value, ClosedJaxpr):
        return in_float64(value)
    if isinstance(value, Jaxpr):
        return in_float64(ClosedJaxpr(value, ())).jaxpr
    return np.dtype(float) if isinstance(value, np.dtype) and value == np.float32 else value


def widened(tree: Any) -> Any:
    def widen(leaf: Any) -> Any:
        return jnp.asarray(leaf, float) if getattr(leaf, "dtype", None) == jnp.float32 else leaf

    return jax.tree.map(widen, tree)
