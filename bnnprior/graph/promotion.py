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

_INLINED = ("checkpoint", "custom_jvp_call", "custom_vjp_call", "remat2")
_OF_FIXED_TYPES = ("bitcast_convert_type", "io_callback", "pure_callback")


def in_float64(traced: Any) -> Any:
    """A closed jaxpr with float64 wherever it had float32."""

    def wide(aval: Any) -> Any:
        return aval.update(dtype=np.dtype(float)) if aval.dtype == np.float32 else aval

    with jax.enable_x64(True):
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
        if primitive.name in _INLINED:
            results = _run(params.get("call_jaxpr") or params["jaxpr"], operands)
        elif primitive.name in _OF_FIXED_TYPES:
            narrow = map(jnp.asarray, operands, (atom.aval.dtype for atom in equation.invars))
            results = widened(primitive.bind(*narrow, **params))
        else:
            results = primitive.bind(*operands, **{k: _parameter(v) for k, v in params.items()})
        results = results if primitive.multiple_results else [results]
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
