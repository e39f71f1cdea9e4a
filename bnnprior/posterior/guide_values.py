"""Handing a model one draw of its guide."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bnnprior.fitting.reparam import SUFFIX
from bnnprior.graph.scans import STEPS, Step
from bnnprior.posterior.reach import REQUEST, Message, from_normals


def give(values: Mapping[str, Any], given: dict[str, None], msg: Message) -> None:
    """Set a site from the guide's `values`, and enter its name in `given`.

    Outer handlers see each name once: in the guide, or else here, as a point at the guide's value.
    """
    name, steps = msg["name"], msg.get(STEPS, ())
    if msg["type"] == "sample" and name in values:
        msg["stop"] = True
    if msg["value"] is not None:
        return
    value = _at(values, name, "", steps)
    if msg["type"] == REQUEST:
        if value is not None:
            _require_shape(name, msg["like"].shape, value)
            given[name], msg["value"] = None, value[::-1] if msg["reverse"] else value
        return
    msg["kwargs"]["rng_key"] = None  # a site that the guide lacks must show, even if it is seeded
    shape = msg["fn"].shape(msg["kwargs"]["sample_shape"])
    if value is None and (normals := _at(values, name, SUFFIX, steps)) is not None:
        _require_shape(name, shape, normals)
        value = from_normals(msg, normals)
    if value is None:
        return
    _require_shape(name, shape, value)
    given[name] = None
    if name in values:
        msg["value"] = value
    else:
        msg["fn"], msg["infer"] = dist.Delta(value, event_dim=jnp.ndim(value)), {}
        msg["kwargs"]["sample_shape"] = ()


def _at(values: Mapping[str, Any], site: str, suffix: str, steps: Sequence[Step]) -> Any:
    """A guide has a scan's site as a whole series, or step by step if it scans too."""
    name = site.removesuffix("".join(f"[{step.position}]" for step in steps)) + suffix
    if (by_step := name + "".join(f"[{step.turn}]" for step in steps)) in values:
        return values[by_step]
    value = values.get(name)
    for step in steps[::-1]:
        if value is None or not jnp.ndim(value) or step.turn >= len(value):
            return None
        value = value[step.turn]
    return value


def _require_shape(site: str, shape: tuple[int, ...], value: Any) -> None:
    if jnp.shape(value) != shape:
        raise ValueError(
            f"Site {site!r} has shape {shape} in the model, but {jnp.shape(value)} in the "
            "guide. Check that the model and the input's features are those of the fit."
        )
