"""Running a model once, abstractly, to learn its sites and its computation."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core.primitives import copy_p
from numpyro.primitives import Messenger

from bnnprior.arguments import check_choice
from bnnprior.graph.flatten import Flattened
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.improper import is_improper, stand_in
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS, site_key
from bnnprior.graph.layers import PRODUCTS, find_layers
from bnnprior.graph.nodes import KEY, Node, ancestors, sources_behind
from bnnprior.nn.layers import RESCALED
from bnnprior.priors.anatomy import masks_of, parameters_of, replace_parameters, unwrap
from bnnprior.priors.scaling import RANDOM_VARIANCE


def fixed(distribution: dist.Distribution) -> dist.Distribution:
    """The distribution with its nodes as arrays, and NaN for those that are random."""
    return replace_parameters(
        distribution,
        Node,
        lambda node: np.broadcast_to(np.nan, node.shape) if node.is_random else node.constant,
    )


@dataclass(frozen=True)
class Site:
    """A deterministic or latent site. A latent one has a `distribution` with nodes for tracers."""

    name: str
    node: Node
    output: int | None  # its position among the jaxpr's outputs; None for a layer that was found
    distribution: dist.Distribution | None
    improper: bool = False  # then its node is no draw, and only a posterior can fill it

    @property
    def has_random_parameters(self) -> bool:
        return any(node.is_random for node in parameters_of(self.distribution, Node))

    @property
    def sampling_steps(self) -> list[Node]:
        """The nodes that turn a latent site's parameters into its draw."""
        if self.distribution is None:
            return []
        steps = ancestors(self.node.inputs, stop=set(parameters_of(self.distribution, Node)))
        return [node for node in steps if KEY in node.sources]

    def fixed_distribution(self) -> dist.Distribution:
        return fixed(self.distribution)


@dataclass(frozen=True)
class ModelGraph:
    jaxpr: Any  # from one draw's key words to the sites' values
    sites: dict[str, Site]  # in model order; observed sites are constants, and are left out
    nodes: list[Node]
    observed: dict[str, dist.Distribution]  # factors too; with nodes for tracers
    random_values: dict[str, Node]  # of the observed sites whose value is latent
    random_scales: dict[str, Node]  # of the sites whose density is raised to a latent power
    improper_inside: list[str]  # sites within `cond` or a long scan, which count as the key

    @cached_property
    def factors(self) -> dict[str, frozenset[str]]:
        """The terms of the density that neither draw a site nor observe data, and their sources."""
        laws = {name: site.distribution for name, site in self.sites.items()} | self.observed
        terms = {}
        for name, law in laws.items():
            inner = unwrap(law)
            terms[name] = [self.random_values.get(name), getattr(inner, "log_density", None)]
            if isinstance(inner, dist.Unit):
                terms[name] += [inner.log_factor, *masks_of(law)]
            if isinstance(inner, dist.Unit) or name not in self.observed:
                terms[name].append(self.random_scales.get(name))
        sources = {name: sources_behind(parameters_of(t, Node)) for name, t in terms.items()}
        return {name: latent - {KEY} for name, latent in sources.items() if latent - {KEY}}

    def require_proper(self, sites: Iterable[Site]) -> None:
        for site in sites:
            improper = [n for n in sorted(site.node.sources - {KEY}) if self.sites[n].improper]
            for name in improper + self.improper_inside * (KEY in site.node.sources):
                raise ValueError(
                    f"Site {name!r} has an improper prior, flat or masked, which has no draws and "
                    f"no tail, and {site.name!r} depends on it. Give it a proper one, or choose "
                    "other sites."
                )

    @cached_property
    def found(self) -> dict[str, Site]:
        """The layers that the model does not record, named after their weights."""
        names = {site.node: name for name, site in reversed(self.sites.items())}
        sampling = {node for site in self.sites.values() for node in site.sampling_steps}
        nodes = [node for node in self.nodes if node not in sampling]
        layers = find_layers(nodes, names, lambda weight: f"{weight}_units")
        return {
            name: Site(name, node, None, None)
            for name, node in layers.items()
            if node not in names and name not in self.sites
        }

    @cached_property
    def units(self) -> list[Site]:
        """The deterministic sites; and if none comes from a layer, the layers that were found."""
        recorded = [site for site in self.sites.values() if site.distribution is None]
        behind = {node.op for node in ancestors(site.node for site in recorded) if node.is_random}
        return recorded if behind & {*PRODUCTS, "scan"} else [*recorded, *self.found.values()]

    def select(self, names: list[str] | None) -> list[Site]:
        """The named sites, by default the units."""
        if names is None:
            if not self.units:
                raise ValueError(
                    "The model has no deterministic site and no product with a sampled weight, so "
                    "it has no units to look at. Record one with numpyro.deterministic, or name a "
                    "latent site in sites."
                )
            return self.units
        known = self.sites if self.sites.keys() >= set(names) else self.sites | self.found
        for name in names:
            check_choice("site", name, known)
        return [known[name] for name in names]


class _Recorder(Messenger):
    """Gives each site a key of its own, and keeps the sites' messages."""

    def __init__(self, words: jax.Array) -> None:
        super().__init__()
        self.words, self.count = words, 0
        self.latent: set[str] = set()
        self.self_seeded: list[str] = []
        self.messages: dict[str, dict[str, Any]] = {}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] not in ("sample", "prng_key", "plate", "control_flow"):
            return
        # Observed sites count too, so that passing y leaves the other sites' draws alone.
        self.count += 1
        if msg["value"] is None and msg["kwargs"]["rng_key"] is None:
            msg["kwargs"]["rng_key"] = site_key(self.words, self.count)
            if msg["type"] == "sample":
                self.latent.add(msg["name"])
                stand_in(msg)
        elif msg["type"] == "sample" and msg["value"] is None:
            self.self_seeded.append(msg["name"])

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] not in ("sample", "deterministic"):
            return
        if msg["name"] in self.messages:
            raise ValueError(f"The model has two sites named {msg['name']!r}. Rename one.")
        if msg["name"] in self.latent:
            # A variable of its own, to cut the graph at.
            msg["value"] = copy_p.bind(jnp.asarray(msg["value"]))
        self.messages[msg["name"]] = msg

    def observed(self) -> dict[str, dist.Distribution]:
        return {name: msg["fn"] for name, msg in self.messages.items() if msg.get("is_observed")}

    def improper_inside(self) -> list[str]:
        drawn = (msg for msg in self.messages.values() if msg.get("_control_flow_done"))
        latent = (msg for msg in drawn if msg["type"] == "sample" and not msg["is_observed"])
        return [msg["name"] for msg in latent if is_improper(msg["name"], msg["fn"], self.messages)]

    def is_site(self, msg: dict[str, Any]) -> bool:
        is_array = jax.tree_util.all_leaves([msg["value"]])
        return is_array and (msg["type"] == "deterministic" or msg["name"] in self.latent)


def trace_model(call: ModelCall, *handlers: Messenger) -> ModelGraph:
    """Trace in float64, allocating no weights. The last of the handlers is the innermost."""
    messages: list[dict[str, Any]] = []
    observed: dict[str, Any] = {}
    values: dict[str, Any] = {}
    scales: dict[str, Any] = {}
    tracers: list[Any] = []
    self_seeded: list[str] = []
    inside: list[str] = []

    def run(words: jax.Array) -> list[Any]:
        recorder = _Recorder(words)
        with handled_by(recorder, *handlers):
            call()
        self_seeded.extend(recorder.self_seeded)
        inside.extend(recorder.improper_inside())
        messages.extend(filter(recorder.is_site, recorder.messages.values()))
        observed.update(recorder.observed())
        values.update({name: recorder.messages[name]["value"] for name in observed})
        scales.update({name: msg.get("scale") for name, msg in recorder.messages.items()})
        laws = [*(msg.get("fn") for msg in messages), *observed.values()]
        tracers.extend(parameters_of([*laws, *values.values(), *scales.values()], jax.core.Tracer))
        return [jnp.asarray(msg["value"]) for msg in messages] + tracers

    with jax.enable_x64(True):
        jaxpr = jax.make_jaxpr(run)(KEY_WORDS)
    latent = {i: msg["name"] for i, msg in enumerate(messages) if msg["type"] == "sample"}
    flat = Flattened(jaxpr, [Node("key", (), sources=frozenset([KEY]))], latent)
    nodes = flat.outputs
    node_of = dict(zip(map(id, tracers), nodes[len(messages) :], strict=True))

    def with_nodes(law: Any) -> Any:
        return replace_parameters(law, jax.core.Tracer, lambda tracer: node_of[id(tracer)])

    def random_among(parts: dict[str, Any]) -> dict[str, Node]:
        traced = {name: node_of.get(id(part)) for name, part in parts.items()}
        return {name: node for name, node in traced.items() if node and node.sources - {KEY}}

    sites = {}
    for i, msg in enumerate(messages):
        distribution = with_nodes(msg["fn"]) if i in latent else None
        improper = i in latent and is_improper(msg["name"], distribution, observed)
        site = sites[msg["name"]] = Site(msg["name"], nodes[i], i, distribution, improper)
        if i in latent and msg["infer"].get(RESCALED) and site.has_random_parameters:
            raise ValueError(f"Site {site.name!r} has random parameters. {RANDOM_VARIANCE}")
    if self_seeded and not any(site.node.is_random for site in sites.values()):
        raise ValueError(
            f"The model fixes its own random key (at site {self_seeded[0]!r}), so every draw would "
            "be the same. Pass it without handlers.seed, and choose the draws with seed=."
        )
    laws = {name: with_nodes(law) for name, law in observed.items()}
    return ModelGraph(
        jaxpr, sites, flat.nodes, laws, random_among(values), random_among(scales), inside
    )
