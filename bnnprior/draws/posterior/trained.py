"""A model's `numpyro.param` and mutable sites, at the values that its fit left them with."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from bnnprior.draws.posterior.reach import INITIAL, mark_of, marked, marks_behind
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.inference_data import storable_name


class Trained:
    """Sets these sites by name. Those that get no value are marked, so that they can be named.

    Attributes:
        used: The names that a model has taken a value for.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.used: dict[str, None] = {}
        self._modules: dict[str, Any] = {}

    def handler(self) -> handlers.substitute:
        return handlers.substitute(substitute_fn=self._value)

    def untrained(self, nodes: Sequence[Node], *, through_samples: bool = False) -> list[str]:
        """The sites behind these nodes that keep their initial values."""
        # NumPyro's wrapper of a module keeps its own copy, which no mark reaches. It does take out
        # the parameters that have a prior.
        modules = [name for name, tree in self._modules.items() if jax.tree.leaves(tree)]
        behind = marks_behind(nodes, INITIAL, through_samples=through_samples)
        return list(dict.fromkeys([*behind, *modules]))

    def _value(self, msg: dict[str, Any]) -> Any:
        if msg["type"] not in ("param", "mutable"):
            return None
        name, own = msg["name"], msg["args"][0] if msg["args"] else None
        if msg["value"] is not None and msg["value"] is not own:  # the model has set it itself
            return None
        initial = msg["fn"](*msg["args"], **msg["kwargs"])
        key = next((key for key in (name, storable_name(name)) if key in self.values), None)
        if initial is None and msg["type"] == "mutable" and name.endswith("$state"):
            self._require_both(name.removesuffix("$state"), has_state=key is not None)
        if key is not None:
            self.used[name] = None
            return _like(name, initial, self.values[key])
        if initial is None or name in self._modules:
            self._modules[name] = initial
        return marked(initial, INITIAL, name)

    def _require_both(self, module: str, has_state: bool) -> None:
        """NumPyro's wrapper of a linen module takes its parameters and its state, or neither."""
        if has_state != (f"{module}$params" in self.used):
            raise ValueError(
                f"The posterior needs both '{module}$params' and '{module}$state', and has one. "
                "Pass posterior=(guide, svi_result), or add svi_result.params and "
                "svi_result.state.mutable_state to the dict."
            )


def _like(name: str, initial: Any, value: Any) -> Any:
    if initial is not None and jax.tree_util.all_leaves([initial]):
        value = _one_value(name, jnp.shape(initial), np.asarray(value))
    return jax.tree.map(jnp.asarray, value)


def _one_value(name: str, shape: tuple[int, ...], array: np.ndarray) -> np.ndarray:
    """`Predictive` and ArviZ repeat it for every draw."""
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"The trained value of {name!r} must hold finite numbers.")
    if array.size and array.ndim >= len(shape) and array.shape[array.ndim - len(shape) :] == shape:
        first = array.reshape(-1, *shape)[0]
        if np.all(array == first):
            return first.astype(float) if array.dtype.kind == "f" else first
    raise ValueError(
        f"The parameter {name!r} has one value of shape {shape}, but the posterior has other "
        f"values, of shape {array.shape}. Pass the value that the fit returned."
    )


def drawn_at_random(graph: Graph) -> set[str]:
    """The sites whose initial value comes from a random key, and so may not be the fit's."""
    return {
        site
        for node in graph.nodes
        if (site := mark_of(node.op, node.params, INITIAL))
        if any(step.op == "random_bits" for step in ancestors([node]))
    }


def require_trained(untrained: Collection[str]) -> None:
    if untrained:
        raise ValueError(
            f"The posterior has no trained value for {', '.join(map(repr, untrained))}. Add each "
            "under its name, as in posterior=draws | svi_result.params. If the fit left it at its "
            "initial value, as MCMC does, pass the MCMC object, or set the value with "
            "numpyro.handlers.substitute."
        )
