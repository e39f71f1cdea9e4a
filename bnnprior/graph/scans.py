"""NumPyro's `scan` as a Python loop, so that the sites sampled inside it are ordinary ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from numpyro.contrib.control_flow.scan import scan_wrapper
from numpyro.primitives import Messenger

from bnnprior.graph.promotion import widened

MOST_STEPS = 100
STEPS = (
    "bnnprior_steps"  # in a message: its `ScanPlace` in each scan around it, the innermost first
)


class ScanPlace(NamedTuple):
    """NumPyro records a series of values by `position` in `xs`, but hands them out by `turn`."""

    position: int
    turn: int
    reverse: bool


def is_scan(msg: dict[str, Any]) -> bool:
    return msg["type"] == "control_flow" and msg["fn"] is scan_wrapper


def is_short_scan(msg: dict[str, Any]) -> bool:
    return is_scan(msg) and 0 < _length(*msg["args"][2:4]) <= MOST_STEPS


def widen_series(msg: dict[str, Any]) -> None:
    """A series that a handler fixes must have the precision of the draws that continue it."""
    fixed = msg["kwargs"]["substitute_stack"]
    fixed[:] = [(kind, by if kind == "replay" else widened(by)) for kind, by in fixed]


def without_steps(site: str) -> str:
    return re.sub(r"(\[\d+\])+$", "", site)


class UnrolledScans(Messenger):
    """Step i's latent site `w` becomes `w[i]`. Deterministic sites are stacked, as by NumPyro."""

    def process_message(self, msg: dict[str, Any]) -> None:
        if is_short_scan(msg):
            msg["fn"] = _loop
        elif is_scan(msg):
            widen_series(msg)


class _InStep(Messenger):
    def __init__(
        self, step: ScanPlace, fixed: Sequence[tuple[str, Any]], recorded: dict[str, dict[int, Any]]
    ) -> None:
        super().__init__()
        self.step, self.fixed, self.recorded = step, fixed, recorded

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "deterministic":
            self.recorded[msg["name"]][self.step.position], msg["stop"] = msg["value"], True
        elif msg["type"] == "param":  # no handler reaches it in NumPyro's scan, so no fit trains it
            msg["stop"] = True
        elif "name" in msg and msg["type"] not in ("plate", "mutable"):
            if msg["type"] == "sample" and not msg.get("_control_flow_done"):
                self._fix(msg)
            msg["name"] += f"[{self.step.position}]"
            msg[STEPS] = (*msg.get(STEPS, ()), self.step)

    def _fix(self, msg: dict[str, Any]) -> None:
        """Apply the handlers around the scan, which know a site by its whole series."""
        name = msg["name"]
        for kind, source in self.fixed:
            if kind == "replay":
                series = None if msg["is_observed"] else source.get(name, {}).get("value")
            else:
                series = source(msg) if callable(source) else source.get(name)
            if series is None:
                continue
            if jnp.ndim(series) <= len(msg["fn"].shape(msg["kwargs"]["sample_shape"])):
                msg["value"] = series  # one value for all steps
            elif self.step.turn < len(series):
                msg["value"] = series[self.step.turn]
            else:
                continue  # the steps after a series has ended are drawn
            msg["is_observed"] |= kind == "condition"


def _length(xs: Any, length: int | None) -> int:
    return length if length is not None else len(jax.tree.leaves(xs)[0])


def _loop(
    f: Callable[..., Any],
    carry: Any,
    xs: Any,
    length: int | None,
    reverse: bool,
    substitute_stack: Sequence[tuple[str, Any]],
    **_: Any,
) -> Any:
    recorded: dict[str, dict[int, Any]] = defaultdict(dict)
    steps, ys = _length(xs, length), {}
    for turn, position in enumerate(range(steps)[:: -1 if reverse else 1]):
        with _InStep(ScanPlace(position, turn, reverse), substitute_stack, recorded):
            carry, ys[position] = f(
                jax.tree.map(jnp.asarray, carry),
                jax.tree.map(lambda x, i=position: jnp.asarray(x)[i], xs),
            )
    for name, values in recorded.items():
        numpyro.deterministic(name, _stacked(values))
    return (steps, None, carry), (SimpleNamespace(trace={}), _stacked(ys))


def _stacked(by_step: dict[int, Any]) -> Any:
    return jax.tree.map(lambda *parts: jnp.stack(parts), *map(by_step.get, sorted(by_step)))
