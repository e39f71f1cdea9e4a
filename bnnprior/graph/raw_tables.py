"""A model that carries its table's encoding, and so takes the raw table."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from bnnprior.encoding.encoding import IS_ENCODED, Encoding
from bnnprior.graph.frames import needs_the_frame

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_FEWEST_ROWS_TO_TELL = 20


def with_encoding(model: Callable[..., Any], encoding: Encoding) -> Callable[..., Any]:
    """The same model, which also takes a raw DataFrame as its input, and with it a raw y.

    Rows whose y is a gap are left out. Arrays count as encoded already.
    """
    return WithEncoding(model, encoding)


class WithEncoding:
    """A class, so that it can be pickled."""

    def __init__(self, model: Callable[..., Any], encoding: Encoding) -> None:
        self.__wrapped__, self.encoding = model, encoding
        self.__name__ = getattr(model, "__name__", None) or repr(model)

    @staticmethod
    def within(model: Any) -> "WithEncoding | None":
        """The wrapper that a model has, if any, under those of `rescaled` and their like."""
        found = inspect.unwrap(model, stop=lambda each: isinstance(each, WithEncoding))
        return found if isinstance(found, WithEncoding) else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self.encoded(args, kwargs)

        def run(x: Any) -> Any:
            positional, named = self._replacing(args, kwargs, x)
            return self.__wrapped__(*positional, **named)

        x, _ = self._data(args, kwargs)
        if not isinstance(x, pd.DataFrame):
            return self.__wrapped__(*args, **kwargs)
        return run(x if needs_the_frame(run, x) else x.to_numpy())

    def encoded(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        """The arguments, with a raw table and its y encoded."""
        x, y = self._data(args, kwargs)
        if not isinstance(x, pd.DataFrame) or x.attrs.get(IS_ENCODED):
            self._refuse_raw_array(x)
            return tuple(args), dict(kwargs)
        if y is not None and self.encoding.target:
            x, y = self._rows_with_y(x, y)
        return self._replacing(args, kwargs, self.encoding.encoded(x).inputs, y)

    def _rows_with_y(self, x: pd.DataFrame, raw: Any) -> tuple[pd.DataFrame, np.ndarray]:
        if len(raw) != len(x):
            raise ValueError(f"The table has {len(x):,} rows, but y has {len(raw):,}.")
        y = self.encoding.y(raw)
        is_known = ~np.isnan(y.reshape(len(x), -1)).any(1)
        if is_known.all():
            return x, y
        warnings.warn(f"Rows without y were left out: {(~is_known).sum():,}.", stacklevel=4)
        return x[is_known], self.encoding.y(pd.DataFrame(raw)[is_known])

    @property
    def _names(self) -> list[str]:
        """The names of the model's first two parameters."""
        return [*inspect.signature(self.__wrapped__).parameters, "y", "y"][:2]

    def _data(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        return [args[i] if i < len(args) else kwargs.get(n) for i, n in enumerate(self._names)]

    def _replacing(self, args: Sequence[Any], kwargs: Mapping[str, Any], *data: Any) -> Arguments:
        positional, named = list(args), dict(kwargs)
        for i, (name, value) in enumerate(zip(self._names, data, strict=False)):
            if i < len(args):
                positional[i] = value
            elif name in named:
                named[name] = value
        return tuple(positional), named

    def _refuse_raw_array(self, x: Any) -> None:
        """The scales would be far off, and nothing else would show it."""
        is_known = isinstance(x, np.ndarray | jax.Array) and not isinstance(x, jax.core.Tracer)
        if not is_known or x.ndim < 2 or len(x) < _FEWEST_ROWS_TO_TELL:
            return
        sample, centre = np.asarray(x[:: len(x) // 1000 + 1]), self.encoding.x_centre
        if np.shape(centre) not in ((), x.shape[1:]) or sample.dtype.kind not in "iuf":
            return
        if _is_standard((sample - centre) / self.encoding.x_scale) and not _is_standard(sample):
            raise ValueError(
                "This model takes an array as standardised already, but this one has the means "
                "and spreads of the raw data. Pass a DataFrame, or encoding.x(x) and encoding.y(y)."
            )


def _is_standard(x: np.ndarray) -> bool:
    means = x.mean(0 if x.ndim == 2 else None)
    return bool(np.mean(means**2) < 1 / 4 < np.mean(np.square(x, dtype=float)) < 4)
