"""Arguments that stand where an array should: None, a file's name, a sparse or a masked array.

A model may well take None or a path, so these are blamed only once it has failed on them.
"""

import os
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro.primitives import Messenger
from scipy import sparse

from bnnprior.graph.nodes import Node

_FILE_NAME = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{0,10}")
_FAILURES = (TypeError, ValueError, AttributeError, IndexError)


def require_unmasked(role: str, value: Any) -> None:
    """NumPy and JAX would drop the mask, and compute with what it hides."""
    for leaf in _leaves(value):
        if np.ma.is_masked(leaf):
            raise ValueError(
                f"A masked array's hidden values cannot be used, and {role} hides "
                f"{np.ma.count_masked(leaf):,}. Fill them in with .filled(value), or leave their "
                "rows out. For missing observations, give numpyro.sample an obs_mask."
            )


def require_finite_features(nodes: Iterable[Node]) -> None:
    """What a layer multiplies may come from a frame, a dict or any later argument."""
    for product in (node for node in nodes if node.is_product and node.is_random):
        for operand in (node for node in product.inputs if not node.is_random):
            if not (is_finite := np.isfinite(operand.compact)).all():
                raise ValueError(
                    "The inputs of a layer must be finite numbers, but at position "
                    f"{tuple(np.argwhere(~is_finite)[0].tolist())} of shape {operand.shape} one "
                    "is NaN or infinite. Fill in or leave out such values."
                )


def never_an_array(value: Any) -> str | None:
    """What the value is and what to pass for it, if it is data in a form that JAX cannot take."""
    if value is None:
        return "None. Pass an array of numbers"
    if isinstance(value, os.PathLike | str | bytes):
        return (
            f"{value!r}. Pass an array of numbers; if that names a file, read it first, as with "
            "pandas.read_csv or numpy.load"
        )
    if sparse.issparse(value) or hasattr(value, "todense"):
        return f"a sparse {type(value).__name__}. Pass a dense array, from its .todense()"
    return None


@contextmanager
def blaming(arguments: Mapping[str, Any], input_role: str) -> Iterator[None]:
    """Explain a model's failure by an argument that is no array, if it has one."""
    try:
        with _Observations():
            yield
    except _FAILURES as error:
        is_unfit = input_role in arguments and never_an_array(arguments[input_role])
        # A layer knows only that such an input has no shape.
        if _is_deliberate(error) and not (is_unfit and _origin(error).startswith("bnnprior.nn.")):
            raise
        for role, value in arguments.items():
            if what := _suspicion(value, role == input_role, str(error)):
                kind = ValueError if isinstance(error, ValueError) else TypeError
                raise kind(
                    f"The model failed, and {role} is {what}. The failure was: {error}"
                ) from error
        raise


class _Observations(Messenger):
    """Tracing never looks at observed values, so a wrong one would fail much later."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["value"] is None:
            return
        if what := never_an_array(msg["value"]):
            raise TypeError(f"The observed value of site {msg['name']!r} is {what}.")
        if isinstance(msg["value"], pd.DataFrame | pd.Series):
            msg["value"] = msg["value"].to_numpy()


def _suspicion(value: Any, is_input: bool, failure: str) -> str | None:
    """None and plain words are ordinary among the other arguments."""
    for leaf in _leaves(value):
        is_ordinary = (leaf is None and "None" not in failure) or (
            isinstance(leaf, str) and not (_FILE_NAME.fullmatch(leaf) or os.path.exists(leaf))
        )
        is_whole_input = is_input and leaf is value
        if (what := never_an_array(leaf)) and (is_whole_input or not is_ordinary):
            return what if leaf is value else f"a {type(value).__name__} that holds {what}"
    is_array = isinstance(value, jax.Array) or (
        isinstance(value, np.ndarray) and value.dtype.kind not in "OSUMm"
    )
    if not is_array and (is_input or hasattr(value, "__array__")):
        return f"a {type(value).__name__}. Pass a NumPy array of numbers"
    return None


def _is_deliberate(error: Exception) -> bool:
    """Whether it is this package's own message, or of a class that the caller may wait for."""
    is_ours = _origin(error).startswith("bnnprior.")
    return is_ours or type(error).__module__.partition(".")[0] not in ("builtins", "jax")


def _origin(error: Exception) -> str:
    """The name of the module that raised it."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__", "")


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value
