"""Running a model under handlers: from any thread, and in either precision."""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from threading import RLock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.xla import canonicalize_dtype_handlers
from numpyro.primitives import Messenger


@cache
def keep_precisions_apart() -> None:
    """Give JAX a conversion that differs from its own only in what it remembers.

    JAX remembers how it converted a NumPy array, but not under which precision. A model that closes
    over one would fail in our float64 trace after a float32 fit, and in a fit after a trace.
    """
    typed_array = type(canonicalize_dtype_handlers[np.ndarray](np.zeros(1)))
    converted = weakref.WeakValueDictionary[tuple[int, np.dtype], Any]()

    def convert(array: np.ndarray) -> Any:
        if array.dtype.kind in "OSUMm":
            raise TypeError(f"An array of dtype {array.dtype} is not a valid JAX type.")
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        result = converted.get((id(array), dtype))
        if result is None:
            result = converted[id(array), dtype] = typed_array(np.asarray(array, dtype))
            weakref.finalize(result, id, array)  # holds the array, so that its id is not reused
        return result

    canonicalize_dtype_handlers[np.ndarray] = convert


_ONE_STACK = RLock()  # NumPyro keeps one stack of handlers for all threads


@contextmanager
def handled_by(*handlers: AbstractContextManager[Any]) -> Iterator[None]:
    """The last is the innermost. Other threads wait while a model is traced, not while it runs."""
    with _ONE_STACK, ExitStack() as stack:
        keep_precisions_apart()
        for handler in handlers:
            stack.enter_context(handler)
        yield


class WholePlates(Messenger):
    """Plates take all their rows, in order, in place of a subsample."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "plate" and msg["value"] is None:
            size = msg["args"][0]
            msg["args"], msg["value"] = (size, size), jnp.arange(size)
