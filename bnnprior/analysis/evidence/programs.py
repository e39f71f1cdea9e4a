"""A JAX function compiled in float64, once for all models that differ only in their arrays."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax

from bnnprior.devices import jit, usable_devices
from bnnprior.draws.sampler import Program, fingerprint
from bnnprior.precision import float64


@lru_cache(maxsize=16)
def _jitted(program: Program) -> Callable[..., Any]:
    return jit(partial(jax.core.eval_jaxpr, program.jaxpr))


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """It is traced at its first call. Later ones must pass arrays of the same shapes."""
    traced: list[Any] = []

    def run(*arguments: Any) -> Any:
        with float64():
            if not traced:
                closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
                program = Program(closed.jaxpr, fingerprint(closed.jaxpr), usable_devices())
                constants = jax.device_put(list(closed.consts))
                traced.extend([_jitted(program), constants, jax.tree.structure(shapes)])
            program, constants, structure = traced
            return jax.tree.unflatten(structure, program(constants, *jax.tree.leaves(arguments)))

    return run
