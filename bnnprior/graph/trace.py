"""Running a model once, abstractly, to learn its sites and its computation."""

from collections.abc import Callable, Container
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core.primitives import copy_p
from numpyro.primitives import Messenger

from bnnprior.fitting.factor_roles import ROLE
from bnnprior.graph.flatten import Flattened
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS, site_key
from bnnprior.graph.last_steps import with_last_steps
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, key_node
from bnnprior.graph.primitives import in_plain_primitives
from bnnprior.graph.promotion import in_float64
from bnnprior.precision import float64, precision
from bnnprior.priors.anatomy import laws_in, masks_of, parameters_of, replace_parameters
from bnnprior.priors.scaling import RANDOM_VARIANCE, RESCALED

Tracer = Callable[[ModelCall], Graph]  # `trace_model`, or one that remembers its graphs


class _Recorder(Messenger):
    """Gives each site a key of its own, and keeps the sites' messages."""

    words: jax.Array

    def __init__(self) -> None:
        super().__init__()
        self.count, self.is_subsampled = 0, False
        self.latent: dict[str, int] = {}  # with the number of its key
        self.drawn: dict[str, Any] = {}
        self.self_seeded: list[str] = []
        self.messages: dict[str, dict[str, Any]] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] not in ("sample", "prng_key", "plate", "control_flow"):
            return
        self.is_subsampled |= msg["type"] == "plate" and msg["value"] is None
        # Observed sites count too, so that passing y leaves the other sites' draws alone.
        self.count += 1
        if msg["value"] is None and msg["kwargs"]["rng_key"] is None:
            msg["kwargs"]["rng_key"] = site_key(self.words, self.count)
            if msg["type"] == "sample":
                self.latent[msg["name"]] = self.count
                stand_in(msg)
                if msg["value"] is None and not jax.config.values["jax_enable_x64"]:
                    msg["value"] = _drawn_in_float64(msg)
        elif msg["type"] == "sample" and msg["value"] is None:
            self.self_seeded.append(msg["name"])

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] not in ("sample", "deterministic"):
            return
        if msg["name"] in self.messages:
            raise ValueError(f"The model has two sites named {msg['name']!r}. Rename one.")
        if msg["name"] in self.latent:
            # A variable of its own, to cut the graph at.
            msg["value"] = self.drawn[msg["name"]] = copy_p.bind(jnp.asarray(msg["value"]))
        self.messages[msg["name"]] = msg

    def observed(self) -> dict[str, dict[str, Any]]:
        return {name: msg for name, msg in self.messages.items() if msg.get("is_observed")}

    def improper_inside(self) -> list[str]:
        drawn = (msg for msg in self.messages.values() if msg.get("_control_flow_done"))
        latent = (msg for msg in drawn if msg["type"] == "sample" and not msg["is_observed"])
        return [msg["name"] for msg in latent if is_improper(msg["name"], msg["fn"], self.messages)]

    def roles(self) -> dict[str, str]:
        given = {name: msg.get("infer", {}).get(ROLE) for name, msg in self.messages.items()}
        return {name: role for name, role in given.items() if role}

    def sites(self) -> list[dict[str, Any]]:
        arrays = (m for m in self.messages.values() if jax.tree_util.all_leaves([m["value"]]))
        return [m for m in arrays if m["type"] == "deterministic" or m["name"] in self.latent]


def _drawn_in_float64(msg: dict[str, Any]) -> jax.Array:
    """The rounding is gone once the jaxpr is widened; a float32 draw would lack its far tail."""
    with float64():
        value = msg["fn"](*msg["args"], **msg["kwargs"])
        return value.astype({"f": np.float32, "i": np.int32}.get(value.dtype.kind, value.dtype))


def trace_model(call: ModelCall) -> Graph:
    """Run the model once, allocating no weights. The graph is in float64."""
    try:
        return _traced(call, x64=True)
    except (TypeError, ValueError) as error:  # the command line wraps a model's errors
        if "float32" not in str(error) or "float64" not in str(error):
            raise
    return _traced(call.with_numpy_floats(), x64=False)


def _traced(call: ModelCall, x64: bool) -> Graph:
    recorder, tracers = _Recorder(), list[Any]()

    def run(words: jax.Array) -> list[Any]:
        recorder.words = words
        with handled_by(recorder):
            call()
        parts = [msg.get("scale") for msg in recorder.messages.values()]
        parts += [msg.get("fn") for msg in recorder.sites()]
        parts += [[msg["fn"], msg["value"]] for msg in recorder.observed().values()]
        tracers.extend(parameters_of(parts, jax.core.Tracer))
        return [jnp.asarray(msg["value"]) for msg in recorder.sites()] + tracers

    with precision(x64):
        jaxpr = jax.make_jaxpr(run)(KEY_WORDS)
    messages = recorder.sites()
    latent = {i: msg["name"] for i, msg in enumerate(messages) if msg["type"] == "sample"}
    jaxpr = in_plain_primitives(jaxpr if x64 else in_float64(jaxpr))
    flat = Flattened(with_last_steps(jaxpr), [key_node()], latent)
    node_of = dict(zip(map(id, tracers), flat.outputs[len(messages) :], strict=True))

    def with_nodes(part: Any) -> Any:
        return replace_parameters(part, jax.core.Tracer, lambda tracer: node_of[id(tracer)])

    sites, observed = {}, recorder.observed()
    for msg, node in zip(messages, flat.outputs, strict=False):
        name = msg["name"]
        if msg["type"] == "deterministic":
            sites[name] = Site(name, node)
            continue
        law = with_nodes(msg["fn"])
        stream = recorder.latent[name] if msg["value"] is recorder.drawn[name] else None
        sites[name] = Site(name, node, law, is_improper(name, law, observed), stream)
        if msg["infer"].get(RESCALED) and sites[name].has_random_parameters:
            raise ValueError(f"Site {name!r} has random parameters. {RANDOM_VARIANCE}")
    if recorder.self_seeded and not any(site.node.is_random for site in sites.values()):
        raise ValueError(
            f"The model fixes its own random key (at site {recorder.self_seeded[0]!r}), so every "
            "draw would be the same. Pass it without handlers.seed, and choose the draws with "
            "seed=."
        )
    return Graph(
        sites,
        flat.nodes,
        observed={name: with_nodes(msg["fn"]) for name, msg in observed.items()},
        values={name: with_nodes(msg["value"]) for name, msg in observed.items()},
        scales={name: with_nodes(msg.get("scale")) for name, msg in recorder.messages.items()},
        improper_inside=recorder.improper_inside(),
        is_subsampled=recorder.is_subsampled,
        roles=recorder.roles(),
    )


def is_improper(site: str, prior: dist.Distribution, observed: Container[str]) -> bool:
    """Whether it is flat, or masked anywhere: a fit then gives it no density."""
    # `obs_mask` masks this site just where the observations take its place.
    if site.endswith("_unobserved") and site.removesuffix("unobserved") + "observed" in observed:
        return False
    masks = (mask for part in laws_in(prior) for mask in masks_of(part))
    return _is_flat(prior) or not all(map(_keeps_all, masks))


def stand_in(msg: dict[str, Any]) -> None:
    """Give a flat site a value, so that the rest of the model can run."""
    if msg["type"] == "sample" and msg["value"] is None and _is_flat(prior := msg["fn"]):
        zeros = jnp.zeros(prior.shape(msg["kwargs"]["sample_shape"]))
        msg["value"] = prior.support.feasible_like(zeros)


def _is_flat(prior: dist.Distribution) -> bool:
    return bool(parameters_of([prior], dist.ImproperUniform))


def _keeps_all(mask: Any) -> bool:
    if isinstance(mask, Node):
        return not mask.is_random and bool(mask.compact.all())
    return isinstance(mask, jax.core.Tracer) or bool(np.all(mask))  # a long scan's is not known
