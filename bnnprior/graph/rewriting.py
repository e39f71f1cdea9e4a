"""Operations that XLA runs slowly, exchanged for others that give the same values."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr

from bnnprior.graph.convolutions import as_product, suits_a_product
from bnnprior.graph.threefry import threefry_bits


def rewritten(value: Any) -> Any:
    """A jaxpr with the exchanges made, at any depth. Anything else is returned as it is."""
    if isinstance(value, Jaxpr):
        equations = [*map(_equation, value.eqns)]
        changed = any(new is not old for new, old in zip(equations, value.eqns, strict=True))
        return value.replace(eqns=equations) if changed else value
    if isinstance(value, ClosedJaxpr):
        inner = rewritten(value.jaxpr)
        return value if inner is value.jaxpr else value.replace(jaxpr=inner)
    return value


def _equation(equation: Any) -> Any:
    params, operands = equation.params, tuple(atom.aval for atom in equation.invars)
    name = equation.primitive.name
    if name == "conv_general_dilated" and suits_a_product(equation):
        call = _call(
            partial(as_product, params=params, dtype=equation.outvars[0].aval.dtype), operands
        )
    elif name == "random_bits" and _is_plain_threefry(operands[0], params["shape"]):
        call = _bits(operands[0], tuple(params["shape"]), params["bit_width"])
    else:
        inner = {name: rewritten(value) for name, value in params.items()}
        changed = any(inner[name] is not params[name] for name in params)
        return equation.replace(params=inner) if changed else equation
    return equation.replace(primitive=call.primitive, params=call.params)


def _is_plain_threefry(key: Any, shape: tuple[int, ...]) -> bool:
    return str(key.dtype) == "key<fry>" and not key.shape and math.prod(shape) < 2**32


@lru_cache(maxsize=256)
def _bits(key: Any, shape: tuple[int, ...], bit_width: int) -> Any:
    return _call(partial(threefry_bits, shape=shape, bit_width=bit_width), (key,))


def _call(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    with jax.enable_x64(True):
        (equation,) = jax.make_jaxpr(jax.jit(function))(*operands).eqns
    return equation
