"""Traced functions, compiled once for all models that differ only in their numbers.

A model is traced on every call, so a change to it or to its globals is never missed.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var, jaxprs_in_params

from bnnprior.devices import Spread, jit, usable_devices
from bnnprior.graph.equations import with_equations_replaced
from bnnprior.graph.flatten import identity_of
from bnnprior.graph.keys import is_threefry
from bnnprior.graph.rewrites.convolutions import without_convolutions
from bnnprior.precision import float64

_DERIVATIVES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}  # new in every trace
_READING_A_SCALE = {"broadcast_in_dim", "div", "log", "mul"}
# Optimising an operation takes as long as it saves on this many values.
_WORTH_OPTIMISING = 2e5


@dataclass(frozen=True)
class Program:
    """A function of `(constants, *arguments)`, which returns a flat list of arrays."""

    jaxpr: Any = field(compare=False)
    fingerprint: Hashable
    devices: tuple[Any, ...]

    @classmethod
    def of(cls, closed: Any, devices: tuple[Any, ...] | None = None) -> tuple["Program", list[Any]]:
        """The program of a closed jaxpr, and its constants: the data, and the priors' scales.

        Were they compiled in, the compiler would spend long folding them, and for one model only.
        """
        jaxpr, factors = _without_factors(closed.jaxpr)
        fingerprint = _fingerprint(jaxpr), jax.threefry_partitionable.value  # it sets the bits
        program = cls(jaxpr, fingerprint, devices or usable_devices())
        return program, [*closed.consts, *factors]

    def __call__(self, constants: list[Any], *arguments: Any) -> list[Any]:
        return jax.core.eval_jaxpr(self._runnable, [], *constants, *arguments)

    @cached_property
    def _runnable(self) -> Any:
        return with_equations_replaced(without_convolutions(self.jaxpr), _flat_bits)

    def is_worth_optimising(self, runs: float) -> bool:
        """Whether that many runs would repay the time that the compiler's optimisations take."""
        operations, values = self._size
        return runs * values > _WORTH_OPTIMISING * operations

    @cached_property
    def _size(self) -> tuple[int, float]:
        return _size_of(self.jaxpr)

    def on_rows(self, runs: float = math.inf, around: Callable[..., Any] | None = None) -> Spread:
        """Compiled for many rows at once, and for about `runs` in all.

        Args:
            around: What to run instead: a function of the program and then of its own arguments.
        """
        return _spread(self, self.is_worth_optimising(runs), around)


@lru_cache(maxsize=48)
def _spread(program: Program, optimised: bool, around: Callable[..., Any] | None) -> Spread:
    return Spread(partial(around, program) if around else program, program.devices, optimised)


@lru_cache(maxsize=16)
def _jitted(program: Program, optimised: bool) -> Callable[..., Any]:
    return jit(program.__call__, optimised)


def compiled(function: Callable[..., Any], runs: float = 1) -> Callable[..., Any]:
    """A function in float64, for about that many calls, all with arrays of the same shapes."""
    traced: list[Any] = []

    def run(*arguments: Any) -> Any:
        with float64():
            if not traced:
                closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
                program, constants = Program.of(closed)
                jitted = _jitted(program, program.is_worth_optimising(runs))
                traced.extend([jitted, jax.device_put(constants), jax.tree.structure(shapes)])
            jitted, constants, structure = traced
            return jax.tree.unflatten(structure, jitted(constants, *jax.tree.leaves(arguments)))

    return run


def _flat_bits(equation: Any) -> Callable[..., Any] | None:
    """The same bits from one loop. LLVM would take seconds to unroll a short last axis."""
    shape = equation.params.get("shape", ())
    if equation.primitive.name != "random_bits" or len(shape) < 2:
        return None
    params = equation.params | {"shape": (math.prod(shape),)}

    def flat(key: jax.Array) -> Any:
        bits = jax.lax.optimization_barrier(equation.primitive.bind(key, **params))
        return jax.tree.map(lambda each: each.reshape(*key.shape, *shape), bits)  # one, or a list

    return flat if is_threefry(equation.invars[0].aval.dtype) else None


def _without_factors(jaxpr: Any) -> tuple[Any, list[np.ndarray]]:
    """The jaxpr with its constants as arguments, and so each number that may be a scale."""
    factors: dict[Any, np.ndarray] = {}

    def operand(atom: Any) -> Any:
        aval = atom.aval
        if not (isinstance(atom, Literal) and aval.dtype.kind == "f" and np.any(atom.val)):
            return atom
        factors[variable := Var(aval)] = np.asarray(atom.val, aval.dtype)
        return variable

    equations = [
        each.replace(invars=[*map(operand, each.invars)])
        if each.primitive.name in _READING_A_SCALE
        else each
        for each in jaxpr.eqns
    ]
    arguments = [*jaxpr.constvars, *factors, *jaxpr.invars]
    return jaxpr.replace(constvars=[], invars=arguments, eqns=equations), [*factors.values()]


def _size_of(jaxpr: Any) -> tuple[int, float]:
    """How many operations it has, and how many values they compute in one run."""
    operations, values = 0, 0.0
    for equation in jaxpr.eqns:
        inner = [*map(_size_of, jaxprs_in_params(equation.params))]
        sizes = (getattr(each.aval, "size", 1) for each in [*equation.invars, *equation.outvars])
        for count, own in inner or [(1, max(sizes, default=1))]:
            operations += count
            values += own * (equation.params.get("length") or 1)
    return operations, values


def _fingerprint(jaxpr: Any) -> Hashable:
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
        return _fingerprint(getattr(value, "jaxpr", value)), *map(identity_of, constants)
    return tuple(map(_parameter, value)) if type(value) is tuple else value
