"""A scope in float64 or float32, which leaves JAX as it found it.

JAX remembers how it converted a NumPy array, but not under which precision. So a model that closes
over one would fail in a float64 trace after a float32 fit, and in a fit after such a trace. While a
scope is open, JAX is handed a view of each array instead: one for each precision.
"""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Lock
from typing import Any

import jax
import numpy as np
from jax._src import dtypes  # JAX's public hook cannot be undone

_convert = dtypes.canonicalize_value
_converted = weakref.WeakValueDictionary[tuple[int, bool], Any]()
_lock, _open_scopes = Lock(), 0


@contextmanager
def precision(x64: bool) -> Iterator[None]:
    _count_scope(+1)
    try:
        with jax.enable_x64(x64):
            yield
    finally:
        _count_scope(-1)


def float64() -> AbstractContextManager[None]:
    return precision(x64=True)


def _count_scope(change: int) -> None:
    """Scopes nest, and overlap across threads; the last to close restores JAX's conversion."""
    global _open_scopes
    with _lock:
        _open_scopes += change
        dtypes.canonicalize_value = _convert_apart if _open_scopes else _convert


def _convert_apart(value: Any) -> Any:
    if type(value) is not np.ndarray:
        return _convert(value)
    key = id(value), jax.enable_x64.value
    result = _converted.get(key)
    if result is None:
        result = _converted[key] = _convert(value.view())
        weakref.finalize(result, id, value)  # holds the array, so that its id is not reused
    return result
