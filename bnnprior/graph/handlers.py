"""Running a model under handlers, from any thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import RLock
from typing import Any

import jax.numpy as jnp
from numpyro.primitives import Messenger

_ONE_STACK = RLock()  # NumPyro keeps one stack of handlers for all threads


@contextmanager
def handled_by(*handlers: AbstractContextManager[Any]) -> Iterator[None]:
    """The last is the innermost. Other threads wait while a model is traced, not while it runs."""
    with _ONE_STACK, ExitStack() as stack:
        for handler in handlers:
            stack.enter_context(handler)
        yield


class WholePlates(Messenger):
    """Plates take all their rows, in order, in place of a subsample."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "plate" and msg["value"] is None:
            size = msg["args"][0]
            msg["args"], msg["value"] = (size, size), jnp.arange(size)
