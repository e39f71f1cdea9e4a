"""Finding and replacing the arrays inside a distribution."""

from collections.abc import Callable
from typing import Any

import numpyro.distributions as dist

_HOLDS_PARAMETERS = (dist.Distribution, dist.transforms.Transform, dist.constraints.Constraint)


def parameters_of(value: Any, kind: Any) -> list[Any]:
    """Everything of that type inside a distribution."""
    found: list[Any] = []
    replace_parameters(value, kind, found.append)
    return found


def laws_in(prior: Any) -> list[Any]:
    """A distribution and all that it is made of."""
    inner = parameters_of([*vars(prior).values()], dist.Distribution)
    return [prior, *(law for part in inner for law in laws_in(part))]


def replace_parameters(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Map over a distribution's attributes. A pytree map would miss the undeclared ones."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(replace_parameters(item, kind, change) for item in value)
    if isinstance(value, _HOLDS_PARAMETERS) and vars(value):
        changed = object.__new__(type(value))
        vars(changed).update(
            {k: replace_parameters(v, kind, change) for k, v in vars(value).items()}
        )
        return changed
    return value
