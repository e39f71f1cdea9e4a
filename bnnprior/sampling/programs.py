"""Compiled draws, kept so that a second call with the same model need not compile."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from bnnprior.devices import Spread
from bnnprior.graph.flatten import identity_of
from bnnprior.graph.rewrites.convolutions import without_convolutions


@dataclass(frozen=True)
class Program:
    """The model is traced on every call, so a change to it or to its globals is never missed."""

    jaxpr: Any = field(compare=False)
    fingerprint: Hashable
    devices: tuple[Any, ...]


@lru_cache(maxsize=16)
def compiled(program: Program) -> Spread:
    return Spread(
        partial(jax.core.eval_jaxpr, without_convolutions(program.jaxpr)), program.devices
    )


_DERIVATIVES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}  # new in every trace


def fingerprint(jaxpr: Any) -> Hashable:
    """Equal only for jaxprs that compute the same values from the same constants and arguments."""
    numbers: dict[Any, int] = {}

    def atom(variable: Any) -> Hashable:
        if isinstance(variable, Literal):
            return variable.aval, np.asarray(variable.val).tobytes()
        return variable.aval, numbers.setdefault(variable, len(numbers))

    arguments = tuple(map(atom, jaxpr.constvars)), tuple(map(atom, jaxpr.invars))
    equations = tuple(
        (
            equation.primitive,
            *map(atom, [*equation.invars, *equation.outvars]),
            *((k, _parameter(v)) for k, v in equation.params.items() if k not in _DERIVATIVES),
        )
        for equation in jaxpr.eqns
    )
    return arguments, equations, tuple(map(atom, jaxpr.outvars))


def _parameter(value: Any) -> Hashable:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        constants = getattr(value, "consts", ())
        return fingerprint(getattr(value, "jaxpr", value)), *map(identity_of, constants)
    return tuple(map(_parameter, value)) if type(value) is tuple else value
