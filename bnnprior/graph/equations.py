"""Finding and replacing equations of a jaxpr, however deep they lie."""

from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxprs_in_params

from bnnprior.precision import float64

Swap = Callable[[Any], Callable[..., Any] | None]  # from an equation to what computes it instead


def with_equations_replaced(value: Any, swap: Swap) -> Any:
    """A jaxpr with a call in the place of each that `swap` answers. Anything else is kept."""
    if isinstance(value, Jaxpr):
        equations = [_replaced(equation, swap) for equation in value.eqns]
        changed = not all(map(is_, equations, value.eqns))
        return value.replace(eqns=equations) if changed else value
    if isinstance(value, ClosedJaxpr):
        inner = with_equations_replaced(value.jaxpr, swap)
        return value if inner is value.jaxpr else value.replace(jaxpr=inner)
    if type(value) is tuple:  # the branches of a cond
        parts = tuple(with_equations_replaced(part, swap) for part in value)
        return value if all(map(is_, parts, value)) else parts
    return value


def _replaced(equation: Any, swap: Swap) -> Any:
    params = equation.params
    inner = {name: with_equations_replaced(value, swap) for name, value in params.items()}
    if any(inner[name] is not params[name] for name in params):
        equation = equation.replace(params=inner)
    if (function := swap(equation)) is None:
        return equation
    with float64():
        (call,) = jax.make_jaxpr(jax.jit(function))(*(atom.aval for atom in equation.invars)).eqns
    return equation.replace(primitive=call.primitive, params=call.params)


def names_within(params: Mapping[str, Any]) -> Iterator[str]:
    """The primitives in all the jaxprs that an operation holds."""
    for jaxpr in jaxprs_in_params(params):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            yield from names_within(equation.params)
