"""Compiled draws, kept so that a second call with the same model need not compile."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax

from bnnprior.devices import Spread
from bnnprior.graph.convolutions import without_convolutions

Window = tuple[range, ...]  # the part of a site that is kept: positions along each axis


@dataclass(frozen=True)
class Program:
    """The model is traced on every call, so a change to it or to its globals is never missed."""

    jaxpr: Any = field(compare=False)
    fingerprint: Hashable
    kept: tuple[tuple[int, Window], ...]  # parts of the jaxpr's outputs
    devices: tuple[Any, ...]


@lru_cache(maxsize=16)
def compiled(program: Program) -> Spread:
    jaxpr = without_convolutions(program.jaxpr)

    def one_draw(constants: list[Any], *arguments: jax.Array) -> list[jax.Array]:
        values = jax.core.eval_jaxpr(jaxpr, constants, *arguments)
        return [
            values[position][tuple(slice(axis.start, axis.stop) for axis in window)]
            for position, window in program.kept
        ]

    return Spread(one_draw, program.devices)
