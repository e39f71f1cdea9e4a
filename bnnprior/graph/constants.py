"""One NumPy array in two precisions: float32 in a user's fit, float64 in our traces.

JAX remembers how it converted an array, but not under which precision. A model that closes over
one would fail here after a fit, and in a fit after a call here.
"""

import weakref
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.interpreters.xla import canonicalize_dtype_handlers


@cache
def keep_precisions_apart() -> None:
    """Give JAX a conversion that differs from its own only in what it remembers."""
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
