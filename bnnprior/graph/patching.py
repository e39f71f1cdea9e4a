"""Reaching, while a model is traced, the few places that no effect handler can."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


@contextmanager
def wrapped(module: ModuleType, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """The module's function of that name is `wrap(function)` for the while."""
    function = getattr(module, name)
    setattr(module, name, wrap(function))
    try:
        yield
    finally:
        setattr(module, name, function)
