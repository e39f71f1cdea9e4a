"""Giving a module's parameters their priors, by name or pattern."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpyro.distributions as dist

from bnnprior.nn.layers import check_prior

Shape = tuple[int, ...]
Choice: TypeAlias = dist.Distribution | Callable[[str, Shape], dist.Distribution | None] | None
Priors: TypeAlias = Choice | Mapping[str, Choice]


def priors_for(
    module: str, shapes: Mapping[str, Shape], priors: Priors
) -> dict[str, dist.Distribution]:
    """A parameter takes the entry of its own name, or else of the first pattern that it matches."""
    table = priors if isinstance(priors, Mapping) else {"*": priors}
    patterns = {name: [pattern for pattern in table if _matches(pattern, name)] for name in shapes}
    used = {name: name if name in table else found[0] for name, found in patterns.items() if found}
    for pattern in table:
        if pattern not in used.values():
            hidden = any(pattern in found for found in patterns.values())
            trouble = "only parameters that an earlier one took" if hidden else "no parameter"
            raise ValueError(
                f"The pattern {pattern!r} matches {trouble} in {module!r}. A * stands for any "
                f"text, and the parameters are: {_listed(list(shapes))}."
            )
    if missing := [name for name in shapes if name not in used]:
        warnings.warn(
            f"These parameters of {module!r} have no prior, and keep their initial values: "
            f"{_listed(missing)}. If you mean that, give them the prior None.",
            stacklevel=3,
        )
    chosen = {}
    for name, pattern in used.items():
        prior = table[pattern]
        if callable(prior) and not isinstance(prior, dist.Distribution | type):
            prior = prior(name, shapes[name])
        if prior is not None:
            check_prior(f"The prior of {name!r}", prior)
            chosen[name] = prior
    return chosen


def _matches(pattern: str, name: str) -> bool:
    # Not fnmatch: Equinox's names have brackets.
    return re.fullmatch(".*".join(map(re.escape, str(pattern).split("*"))), name) is not None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) or "none"
