"""A model's arguments, checked and made ready for float64 tracing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bnnprior.nn.mlp import MLP


@dataclass(frozen=True)
class ModelCall:
    """A model with its arguments. The input is the first of them, or the keyword `x`."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(
        cls, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> "ModelCall":
        if not callable(model):
            raise TypeError(f"The model must be a NumPyro model function or an MLP, got {model!r}.")
        return cls(
            model,
            tuple(_array(value, is_input=i == 0) for i, value in enumerate(args)),
            {
                name: _array(value, is_input=name == "x" and not args)
                for name, value in (kwargs or {}).items()
            },
        )

    @property
    def input(self) -> np.ndarray | None:
        value = self.args[0] if self.args else self.kwargs.get("x")
        return np.asarray(value) if _is_numeric_array(value) else None

    @property
    def name(self) -> str:
        if isinstance(self.model, MLP):
            return repr(self.model)
        return getattr(self.model, "__name__", type(self.model).__name__)

    def __call__(self) -> Any:
        return self.model(*self.args, **self.kwargs)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, jax.Array) and not jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )


def _array(value: Any, *, is_input: bool) -> Any:
    """Arrays and tables as JAX arrays, floats in float64. Anything else goes to the model as is."""
    is_array = isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or _is_numeric_array(value)
    is_list = isinstance(value, list) and all(
        np.isscalar(item) or item is None or (np.ndim(item) == 1 and len(item) == len(value[0]))
        for item in value
    )
    if not (is_array or (is_input and is_list)):
        return value
    array = np.asarray(value)
    if is_input:
        array = _checked_input(array, getattr(value, "columns", None))
    if array.dtype.kind not in "biuf":
        return value
    with jax.enable_x64(True):
        return jnp.asarray(array, float if array.dtype.kind == "f" else None)


def _checked_input(array: np.ndarray, columns: Any) -> np.ndarray:
    if array.size == 0:
        raise ValueError(f"The input is empty: it has shape {array.shape}.")
    if array.dtype.kind == "c":
        raise ValueError("The input must be real, but it holds complex numbers.")
    numbers = array
    if array.dtype.kind not in "biuf":
        numbers = pd.to_numeric(array.ravel().astype(object), errors="coerce")
        numbers = np.asarray(numbers, float).reshape(array.shape)
    bad = np.argwhere(~np.isfinite(numbers))
    if len(bad):
        position = tuple(bad[0].tolist())
        column = f" (column {columns[position[-1]]!r})" if columns is not None else ""
        raise ValueError(
            f"The input must hold finite numbers, but at position {position}{column} it holds "
            f"{str(array[position])!r}. Fill in or leave out NaN, infinite and text values."
        )
    return numbers
