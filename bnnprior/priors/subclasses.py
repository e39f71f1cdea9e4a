"""What a user's subclass of a distribution or transform keeps of its parent's law."""

from typing import Any

import numpyro.distributions as dist

_LIBRARIES = ("numpyro.", "bnnprior.")
_ABSTRACT = (object, dist.Distribution, dist.transforms.Transform)
# A subclass may change these and still draw, and be fitted, as its parent is.
_HARMLESS = frozenset(
    "arg_constraints entropy has_rsample infer_shapes mean mode pytree_aux_fields "
    "pytree_data_fields reparametrized_params tree_flatten tree_unflatten variance".split()
)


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


def family_of(law: Any) -> Any:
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
