"""What NumPyro's handlers keep from a reparameteriser, and from each other."""

import inspect
from collections.abc import Iterator
from typing import Any

from numpyro import handlers
from numpyro.primitives import _PYRO_STACK, Messenger


def outside(handler: Messenger) -> list[Messenger]:
    """The handlers around this one, in the order in which a message meets them."""
    return _PYRO_STACK[: _PYRO_STACK.index(handler)][::-1]


def site_being_reparameterised() -> tuple[dict[str, Any], Messenger] | None:
    """Its message and the `reparam` handler, which passes on only the name, law and value."""
    for variables in _callers_variables():
        if isinstance(variables.get("self"), handlers.reparam) and "msg" in variables:
            return variables["msg"], variables["self"]
    return None


def is_fixed_later(msg: dict[str, Any], handler: Messenger) -> bool:
    """Whether a `condition` or a `do` around this handler is going to set the site."""
    trial = dict(msg)
    for later in outside(handler):
        if isinstance(later, handlers.scope | handlers.condition):
            later.process_message(trial)
        elif isinstance(later, handlers.do) and trial["name"] in (later.data or {}):
            return True
    return bool(trial["is_observed"])


def _callers_variables() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if frame.f_code.co_name == "process_message":
            yield frame.f_locals
