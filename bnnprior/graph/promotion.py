"""Letting float32 models run in float64."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bnnprior.graph.patching import wrapped

# Most of JAX promotes mixed floats. These refuse them, and Flax and Equinox make float32 carries
# and filters where no handler can reach.
_STRICT = {"scan": ("init",), "conv": ("lhs", "rhs"), "conv_general_dilated": ("lhs", "rhs")}
_promoting = ContextVar("promoting", default=False)


@contextmanager
def promoted() -> Iterator[None]:
    """While a model is traced, and in that thread alone, those functions widen their operands."""
    with ExitStack() as stack:
        if not _promoting.get():
            stack.callback(_promoting.reset, _promoting.set(True))
            for name, operands in _STRICT.items():
                widening = partial(_widening, names=operands, first=int(name == "scan"))
                stack.enter_context(wrapped(jax.lax, name, widening))
        try:
            yield
        except TypeError as error:
            if "float32" in str(error) and "float64" in str(error):
                raise TypeError(
                    "The model runs in float64 here, but mixes in float32 where JAX does not "
                    f"promote it. Write dtype=float in place of float32. JAX says: {error}"
                ) from error
            raise


def _widening(function: Callable[..., Any], names: tuple[str, ...], first: int) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if _promoting.get():
            chosen = range(first, first + len(names))
            args = tuple(widened(value) if i in chosen else value for i, value in enumerate(args))
            kwargs |= {name: widened(kwargs[name]) for name in names if name in kwargs}
            if first:  # a scan's body may narrow its carry again
                body = args[0] if args else kwargs.pop("f")
                args = (lambda *state: widened(body(*state)), *args[1:])
        return function(*args, **kwargs)

    return call


def widened(tree: Any) -> Any:
    def widen(leaf: Any) -> Any:
        return jnp.asarray(leaf, float) if getattr(leaf, "dtype", None) == jnp.float32 else leaf

    return jax.tree.map(widen, tree)
