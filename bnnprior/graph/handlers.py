"""Entering NumPyro's effect handlers from any thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import RLock
from typing import Any

from bnnprior.graph.constants import keep_precisions_apart

_ONE_STACK = RLock()  # NumPyro keeps one stack of handlers for all threads


@contextmanager
def handled_by(*handlers: AbstractContextManager[Any]) -> Iterator[None]:
    """The last is the innermost. Other threads wait while a model is traced, not while it runs."""
    with _ONE_STACK, ExitStack() as stack:
        keep_precisions_apart()
        for handler in handlers:
            stack.enter_context(handler)
        yield
