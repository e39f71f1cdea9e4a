"""NumPyro's `scan` as a Python loop, so that the sites sampled inside it are ordinary ones."""

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro.primitives import Messenger

MOST_STEPS = 100


class UnrolledScans(Messenger):
    """Step i's latent site `w` becomes `w[i]`. Deterministic sites are stacked, as by NumPyro."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "control_flow" or msg["fn"].__name__ != "scan_wrapper":
            return
        _, _, xs, length, _ = msg["args"]
        steps = length if length is not None else len(jax.tree.leaves(xs)[0])
        # Values that a handler fixes are looked up by their stacked name.
        if 0 < steps <= MOST_STEPS and not msg["kwargs"]["substitute_stack"]:
            msg["fn"] = lambda f, carry, xs, _, reverse, **__: _loop(f, carry, xs, steps, reverse)


class _Step(Messenger):
    def __init__(self, step: int, recorded: dict[str, dict[int, Any]]) -> None:
        super().__init__()
        self.step, self.recorded = step, recorded

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "deterministic":
            self.recorded[msg["name"]][self.step], msg["stop"] = msg["value"], True
        elif msg["type"] == "sample":
            msg["name"] += f"[{self.step}]"


def _loop(f: Callable[..., Any], carry: Any, xs: Any, steps: int, reverse: bool) -> Any:
    recorded: dict[str, dict[int, Any]] = defaultdict(dict)
    ys = {}
    for step in range(steps)[:: -1 if reverse else 1]:
        with _Step(step, recorded):
            carry, ys[step] = f(
                jax.tree.map(jnp.asarray, carry),
                jax.tree.map(lambda x, i=step: jnp.asarray(x)[i], xs),
            )
    for name, values in recorded.items():
        numpyro.deterministic(name, _stacked(values))
    return (steps, None, carry), (SimpleNamespace(trace={}), _stacked(ys))


def _stacked(by_step: dict[int, Any]) -> Any:
    return jax.tree.map(lambda *parts: jnp.stack(parts), *map(by_step.get, sorted(by_step)))
