"""A recurrent cell's last step, taken out of its loop.

The cell's layers can then be found, and drawn without compiling every step before them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from bnnprior.graph.equations import with_equations_replaced
from bnnprior.graph.flatten import LONG, operands_of_scan
from bnnprior.graph.operations import OPERATIONS, UNKNOWN
from bnnprior.graph.primitives import operations_in


def with_last_steps(jaxpr: Any) -> Any:
    return with_equations_replaced(jaxpr, _swap)


def _swap(equation: Any) -> Callable[..., Any] | None:
    scan = equation.params
    if equation.primitive.name != "scan" or scan["length"] < 2 or equation.effects:
        return None
    step = list(operations_in(scan["jaxpr"]))
    has_layer = any(OPERATIONS.get(name, UNKNOWN).kind == "product" for name in step)
    is_long_cell = has_layer and scan["length"] * len(step) > LONG
    return partial(_in_two_parts, equation) if is_long_cell else None


def _in_two_parts(equation: Any, *operands: jax.Array) -> list[jax.Array]:
    scan, step = equation.params, jaxpr_as_fun(equation.params["jaxpr"])
    constants, start, series = operands_of_scan(scan, operands)
    earlier, last = (slice(1, None), 0) if scan["reverse"] else (slice(-1), scan["length"] - 1)

    def turn(carry: list[jax.Array], inputs: list[jax.Array]) -> tuple[Any, Any]:
        results = step(*constants, *carry, *inputs)
        return results[: len(carry)], results[len(carry) :]

    carry, stacks = jax.lax.scan(
        turn, start, [each[earlier] for each in series], scan["length"] - 1, scan["reverse"]
    )
    carry, ends = turn(carry, [each[last] for each in series])
    parts = ([stack, jnp.expand_dims(end, 0)] for stack, end in zip(stacks, ends, strict=True))
    return carry + [jnp.concatenate(pair[::-1] if scan["reverse"] else pair) for pair in parts]
