"""What a distribution is made of: its wrappers, its parameters, and the class whose law it has."""

import copy
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

_LIBRARIES = ("numpyro.", "bnnprior.")
_ABSTRACT = (object, dist.Distribution, dist.transforms.Transform)
# A subclass may change these and still draw, and be fitted, as its parent is.
_HARMLESS = frozenset(
    "arg_constraints entropy has_rsample infer_shapes mean mode pytree_aux_fields "
    "pytree_data_fields reparametrized_params tree_flatten tree_unflatten variance".split()
)
WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)
_HOLDS_PARAMETERS = (dist.Distribution, dist.transforms.Transform, dist.constraints.Constraint)


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(_LIBRARIES)


def overridden(law: Any, parent: type) -> set[str]:
    """The parts of `parent`'s law that the user's code replaces in this instance."""
    own = [kind for kind in type(law).__mro__ if kind not in parent.__mro__]
    names = {name for kind in own if not is_built_in(kind) for name in vars(kind)}
    names |= {"sample", "log_prob"} & getattr(law, "__dict__", {}).keys()
    return {
        name
        for name in names - _HARMLESS
        if (hasattr(parent, name) or name in getattr(parent, "arg_constraints", ()))
        and (not name.startswith("_") or name in ("__call__", "_inverse"))
    }


def built_in_parent(law: Any) -> type:
    return next((kind for kind in type(law).__mro__ if is_built_in(kind)), object)


def class_of(law: Any) -> Any:
    """The class of NumPyro's or ours whose law it has; None if its law is the user's own."""
    parent = built_in_parent(law)
    return None if parent in _ABSTRACT or overridden(law, parent) else parent


def half_overridden(law: Any) -> str:
    """`"sample"` or `"log_prob"`, if a subclass replaces that one and inherits the other."""
    parent = built_in_parent(law)
    replaced = overridden(law, parent) & {"sample", "log_prob"}
    return replaced.pop() if len(replaced) == 1 and parent not in _ABSTRACT else ""


def inherits_wrongly(law: Any, moment: str) -> bool:
    """Whether a subclass has changed its parent's law, but not that property."""
    parent = built_in_parent(law)
    return bool(overridden(law, parent)) and getattr(type(law), moment) is getattr(parent, moment)


def unwrap(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution inside `expand`, `to_event` and `mask`."""
    while class_of(distribution) in WRAPPERS:
        distribution = distribution.base_dist
    return distribution


def _masks(distribution: Any) -> list[dist.MaskedDistribution]:
    masks = []
    while (family := class_of(distribution)) in WRAPPERS:
        if family is dist.MaskedDistribution and distribution._mask is not True:
            masks.append(distribution)
        distribution = distribution.base_dist
    return masks


def masks_of(distribution: Any) -> list[Any]:
    """Where one of these is False, the density is left out."""
    return [masked._mask for masked in _masks(distribution)]


def masks_with_events(distribution: Any) -> list[tuple[Any, int]]:
    """Each mask, and the number of a value's last axes that it does not reach into."""
    return [(masked._mask, masked.event_dim) for masked in _masks(distribution)]


def is_masked(distribution: Any) -> bool:
    return bool(_masks(distribution))


def masked_like(inner: dist.Distribution, original: dist.Distribution) -> dist.Distribution:
    """`inner`, which stands for `unwrap(original)`, with the masks that were around that."""
    for masked in _masks(original):
        mask, events = masked._mask, range(-1, inner.event_dim - masked.event_dim - 1, -1)
        inner = inner.mask(mask if mask is False else jnp.expand_dims(mask, tuple(events)))
    return inner


def with_parameters(distribution: dist.Distribution, **parameters: Any) -> dist.Distribution:
    changed = copy.copy(distribution)
    vars(changed).update(parameters)
    return changed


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
    if type(value) is dict:
        return {key: replace_parameters(item, kind, change) for key, item in value.items()}
    if isinstance(value, _HOLDS_PARAMETERS) and vars(value):
        changed = object.__new__(type(value))
        vars(changed).update(replace_parameters(vars(value), kind, change))
        return changed
    return value
