"""A model's arguments, checked and made ready for float64 tracing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bnnprior.budget import Budget
from bnnprior.fitting.reparam import as_written
from bnnprior.fitting.tempering import Tempered
from bnnprior.graph.frames import needs_the_frame
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.raw_tables import WithEncoding
from bnnprior.graph.scans import UnrolledScans
from bnnprior.graph.unfit_arguments import blaming, never_an_array, require_unmasked
from bnnprior.nn.mlp import MLP
from bnnprior.precision import float64

_INPUT = "the input"


@dataclass(frozen=True)
class ModelCall:
    """A model with its arguments. The input is the first of them, or the keyword `x`."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    columns: tuple[str, ...] = ()  # the input's names for them, if it came with any
    has_masks: bool = False  # then NaN in an argument stands for a hidden value
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def of(
        cls, model: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None
    ) -> "ModelCall":
        if not callable(model):
            raise TypeError(f"The model must be a NumPyro model function or an MLP, got {model!r}.")
        if wrapper := WithEncoding.within(model):
            args, kwargs = wrapper.encoded(args, kwargs or {})
        for role, value in (roles := _roles(args, kwargs or {})).items():
            if role == _INPUT:
                require_unmasked(role, value)
            is_data = isinstance(model, MLP) and (role == _INPUT or value is not None)
            if is_data and (what := never_an_array(value)):
                raise TypeError(f"An MLP takes arrays, but {role} is {what}.")
        call = cls(
            model,
            (*map(_array, args),),
            {name: _array(value) for name, value in (kwargs or {}).items()},
            (*map(str, getattr(roles.get(_INPUT), "columns", ())),),
            any(map(np.ma.is_masked, roles.values())),
        )
        return call._with_checked_input() if _INPUT in roles else call

    def _with_checked_input(self) -> "ModelCall":
        """The call with its input as finite numbers, unless the model picks columns by name."""

        def run(value: Any) -> Any:
            call = self._replacing_input(value)
            return self.model(*call.args, **call.kwargs)

        x = self._first
        if isinstance(self.model, MLP):
            x = list(x) if isinstance(x, tuple) else x  # no shape, here
        elif isinstance(x, pd.DataFrame) and needs_the_frame(run, x):
            return replace(self, columns=())
        return self._replacing_input(_array(x, is_input=True))

    @property
    def _first(self) -> Any:
        return self.args[0] if self.args else self.kwargs.get("x")

    def _replacing_input(self, x: Any) -> "ModelCall":
        if self.args:
            return replace(self, args=(x, *self.args[1:]))
        return replace(self, kwargs=self.kwargs | {"x": x})

    def fitted_on(
        self, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
    ) -> "ModelCall | None":
        """The same model with the training data, if any was given."""
        if args is not None and not isinstance(args, tuple | list):
            raise TypeError(f"fit_args must be a tuple such as (x, y), got {type(args).__name__}.")
        for role, value in _roles(args or (), kwargs or {}).items():
            require_unmasked(role, value)
        if args is None and kwargs is None:
            return None
        return self.of(self.model, args or (), kwargs).within(self.budget)

    def is_same_as(self, other: "ModelCall") -> bool:
        """Whether it is the same function, with equal arguments."""
        ours, theirs = (jax.tree.flatten((call.args, call.kwargs)) for call in (self, other))
        is_alike = self.model is other.model and ours[1:] == theirs[1:]
        return is_alike and all(map(np.array_equal, ours[0], theirs[0]))

    def within(self, budget: Budget) -> "ModelCall":
        return replace(self, budget=budget)

    @property
    def input(self) -> np.ndarray | None:
        return np.asarray(self._first) if _is_numeric_array(self._first) else None

    @property
    def name(self) -> str:
        if isinstance(self.model, Tempered):
            return f"{replace(self, model=self.model.fn).name}, tempered in its fit only"
        if isinstance(self.model, MLP):
            return repr(self.model)
        return getattr(self.model, "__name__", type(self.model).__name__)

    def under(self, handlers: Callable[[], AbstractContextManager[Any]]) -> "ModelCall":
        """The same call, with a new context around each run of the model."""

        def model(*args: Any, **kwargs: Any) -> Any:
            with handled_by(handlers()):
                return self.model(*args, **kwargs)

        model.__name__ = self.name
        return replace(self, model=model)

    def at_rows(self, rows: slice | np.ndarray | jax.Array, total: int) -> "ModelCall":
        """The call with only these rows of every argument that has `total` of them."""

        def part(value: Any) -> Any:
            if type(value) is dict:
                return {name: part(each) for name, each in value.items()}
            if type(value) in (tuple, list):
                is_series = len(value) == total and all(map(np.isscalar, value))
                return part(np.array(value)) if is_series else type(value)(map(part, value))
            if getattr(value, "shape", ())[:1] != (total,):
                return value
            if isinstance(rows, jax.Array):  # they may be traced
                return jnp.asarray(value)[rows]
            with float64():
                return getattr(value, "iloc", value)[rows]

        kwargs = {name: part(value) for name, value in self.kwargs.items()}
        return replace(self, args=(*map(part, self.args),), kwargs=kwargs)

    def with_input(self, x: np.ndarray) -> "ModelCall":
        with float64():
            new = jnp.asarray(x) if isinstance(self._first, jax.Array) else x
        return self._replacing_input(new)

    def with_numpy_floats(self) -> "ModelCall":
        """JAX takes these in the precision of the moment, where its own arrays stay float64."""

        def plain(leaf: Any) -> Any:
            return np.array(leaf) if getattr(leaf, "dtype", None) == np.float64 else leaf

        args, kwargs = jax.tree.map(plain, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def __call__(self) -> Any:
        arguments = _roles(self.args, self.kwargs)
        with handled_by(blaming(arguments, _INPUT), UnrolledScans(), as_written()):
            return self.model(*self.args, **self.kwargs)


def _roles(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, under the words that an error has for them."""
    return {f"argument {i + 1}" if i else _INPUT: value for i, value in enumerate(args)} | {
        _INPUT if name == "x" and not args else f"the argument {name!r}": value
        for name, value in kwargs.items()
    }


def _is_numeric_array(value: Any) -> bool:
    if not isinstance(value, np.ndarray | jax.Array):
        return False
    return not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _is_numbers(value: Any) -> bool:
    """Whether a list or tuple spells out an array. A tuple of ints is more likely a shape."""
    if isinstance(value, tuple):
        return any(isinstance(item, float) for item in value) and _is_numbers(list(value))
    return isinstance(value, list) and all(
        np.isscalar(item) or item is None or (np.ndim(item) == 1 and len(item) == len(value[0]))
        for item in value
    )


def _array(value: Any, *, is_input: bool = False) -> Any:
    """Floats in float64, and the input as an array. Anything else goes to the model as it is.

    NumPy arrays stay NumPy arrays, so that a model can still compute shapes and masks from them.
    """
    is_array = _is_numeric_array(value) or isinstance(value, pd.Series)
    if not (is_array or (is_input and (isinstance(value, pd.DataFrame) or _is_numbers(value)))):
        return value
    # A prior has no use for a y with gaps, and whatever does use a hidden value becomes NaN.
    array = value.astype(float).filled(np.nan) if np.ma.is_masked(value) else np.asarray(value)
    if is_input:
        array = _checked_input(array, getattr(value, "columns", None))
    if array.dtype.kind == "f":
        array = array.astype(float, copy=False)
    with float64():
        return jnp.asarray(array) if isinstance(value, jax.Array) else array


def _checked_input(array: np.ndarray, columns: Any) -> np.ndarray:
    if jnp.issubdtype(array.dtype, jnp.floating):  # bfloat16 is no float to NumPy
        array = array.astype(float, copy=False)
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
