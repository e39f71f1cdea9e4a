"""A traced model: its `Graph`, the sites in it, and the `Target` that a question is about."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bnnprior.arguments import (
    ALL_SITES,
    Index,
    Side,
    check_choice,
    check_side,
    element_of,
    means_all,
)
from bnnprior.graph.factors import reads_data
from bnnprior.graph.keys import site_key
from bnnprior.graph.layers import (
    FoundLayer,
    find_layers,
    is_layer,
    may_hold_a_layer,
    owner_of,
    without_earlier_steps,
)
from bnnprior.graph.nodes import KEY, Node, ancestors, sources_behind
from bnnprior.priors.anatomy import masks_of, parameters_of, replace_parameters, unwrap

_MANY_SITES = 50
Window = tuple[range, ...]  # a part of an array: positions along each axis
Renamed = Callable[[Node], Node]  # from a node to the one that stands for it in a new graph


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
    distribution: dist.Distribution | None = None
    improper: bool = False  # then its node is no draw, and only a posterior can fill it
    stream: int | None = None  # the number of its own key, if its value is its distribution's draw

    @property
    def parameters(self) -> list[Node]:
        return parameters_of(self.distribution, Node)

    @property
    def has_random_parameters(self) -> bool:
        return any(node.is_random for node in self.parameters)

    @property
    def scalar_law(self) -> dist.Distribution | None:
        """The law of each element, if they are i.i.d. and can be drawn anew in any number."""
        if self.stream is None or self.improper or self.has_random_parameters:
            return None
        law = unwrap(self.distribution)
        if law.shape():
            return None
        return fixed(law) if self.parameters else law

    @property
    def sampling_steps(self) -> list[Node]:
        """The nodes that turn a latent site's parameters into its draw."""
        if self.distribution is None:
            return []
        steps = ancestors(self.node.inputs, stop=set(self.parameters))
        return [node for node in steps if KEY in node.sources]

    def key(self, words: jax.Array) -> jax.Array:
        return site_key(words, self.stream or 0)

    def fixed_distribution(self) -> dist.Distribution:
        return fixed(self.distribution)


@dataclass(frozen=True)
class Graph:
    """A model traced once. Theory, draws, exact laws and the probe all read this.

    Attributes:
        sites: In model order. Observed sites are constants, and are left out.
        observed: Their distributions, and those of the factors, with nodes for tracers.
        values: The observed values; `scales` has the powers that densities are raised to.
        improper_inside: Such sites within `cond` or a long scan, which count as the key.
        is_subsampled: A plate picks some of its rows at random.
        roles: Those that the user gave to factors.
        outputs: What a graph was cut down to. A rewrite keeps their joint law, and nothing else.
        rewrites: For each that has changed latent sites, their names.
    """

    sites: dict[str, Site]
    nodes: list[Node]
    observed: dict[str, dist.Distribution] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    scales: dict[str, Any] = field(default_factory=dict)
    improper_inside: list[str] = field(default_factory=list)
    is_subsampled: bool = False
    roles: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)
    rewrites: dict[str, list[str]] = field(default_factory=dict)

    @property
    def latent(self) -> dict[str, Site]:
        return {name: site for name, site in self.sites.items() if site.distribution is not None}

    @property
    def latent_values(self) -> int:
        return sum(site.node.size for site in self.latent.values())

    @property
    def recorded(self) -> list[Site]:
        return [site for site in self.sites.values() if site.distribution is None]

    @cached_property
    def random_values(self) -> dict[str, Node]:
        return _of_latent_sites(self.values)

    @cached_property
    def random_scales(self) -> dict[str, Node]:
        return _of_latent_sites(self.scales)

    @cached_property
    def _factor_terms(self) -> dict[str, list[Node]]:
        laws = {name: site.distribution for name, site in self.sites.items()} | self.observed
        terms = {}
        for name, law in laws.items():
            inner = unwrap(law)
            terms[name] = [self.random_values.get(name), getattr(inner, "log_density", None)]
            if isinstance(inner, dist.Unit):
                terms[name] += [inner.log_factor, *masks_of(law)]
            if isinstance(inner, dist.Unit) or name not in self.observed:
                terms[name].append(self.random_scales.get(name))
        return {name: parameters_of(parts, Node) for name, parts in terms.items()}

    @cached_property
    def factors(self) -> dict[str, frozenset[str]]:
        """The terms of the density that neither draw a site nor observe data, and their sources."""
        sources = {name: sources_behind(nodes) for name, nodes in self._factor_terms.items()}
        return {name: latent - {KEY} for name, latent in sources.items() if latent - {KEY}}

    @cached_property
    def prior_factors(self) -> dict[str, frozenset[str]]:
        """The factors that are a part of the prior, each with every site that its terms read."""

        def is_of_the_prior(name: str) -> bool:
            role = self.roles.get(name)
            return role == "prior" if role else not reads_data(self._factor_terms[name])

        return {
            name: sources | sources_behind(parameters_of(self.observed.get(name), Node)) - {KEY}
            for name, sources in self.factors.items()
            if is_of_the_prior(name)
        }

    @property
    def read_by_its_density(self) -> list[Node]:
        """The parameters of all its priors and likelihoods, with or without their data."""
        laws = [*(site.distribution for site in self.latent.values()), *self.observed.values()]
        return parameters_of(laws, Node)

    def improper_behind(self, node: Node) -> list[str]:
        """The sites that it depends on whose priors have no draws."""
        behind = [self.sites[name] for name in sorted(node.sources - {KEY})]
        improper = [site.name for site in behind if site.improper]
        if not self.improper_inside:
            return improper
        # A draw's sources leave out the key, even one that its parameters take.
        nodes = [node, *(parameter for site in behind for parameter in site.parameters)]
        return improper + self.improper_inside * (KEY in sources_behind(nodes))

    def require_proper(self, sites: Iterable[Site]) -> None:
        for site in sites:
            for name in self.improper_behind(site.node):
                raise ValueError(
                    f"Site {name!r} has an improper prior, flat or masked, which has no draws and "
                    f"no tail, and {site.name!r} depends on it. Give it a proper one, or choose "
                    "other sites."
                )

    @cached_property
    def layers(self) -> dict[str, FoundLayer]:
        """Recorded or not, and named after their weights."""
        return self.layers_with(is_layer)

    def layers_with(self, is_product: Callable[[Node], bool]) -> dict[str, FoundLayer]:
        names = {site.node: name for name, site in reversed(self.sites.items())}
        sampling = {node for site in self.sites.values() for node in site.sampling_steps}
        nodes = [node for node in self.nodes if node not in sampling]
        return find_layers(nodes, names, lambda weight: f"{weight}_units", is_product)

    @cached_property
    def found(self) -> dict[str, Site]:
        """The layers that the model does not record."""
        recorded = {site.node for site in self.sites.values()}
        return {
            name: Site(name, layer.units)
            for name, layer in self.layers.items()
            if layer.units not in recorded and name not in self.sites
        }

    @cached_property
    def units(self) -> list[Site]:
        """The deterministic sites; and if none comes from a layer, the layers that were found."""
        recorded = self.recorded
        behind = (node for node in ancestors(site.node for site in recorded) if node.is_random)
        return recorded if any(map(may_hold_a_layer, behind)) else [*recorded, *self.found.values()]

    def records_of(self, layers: Mapping[str, FoundLayer]) -> dict[str, Site]:
        """The first deterministic site that holds each layer's units, for layers that have one."""
        owners = {node: name for name, at in layers.items() for node in (at.product, at.units)}
        pairs = ((owner_of(site.node, owners), site) for site in reversed(self.recorded))
        return {name: site for name, site in pairs if name}

    @cached_property
    def all_units(self) -> list[Site]:
        """The deterministic sites and the layers that none of them holds, in model order."""
        unheld = without_earlier_steps(self.layers).keys() - self.records_of(self.layers).keys()
        found = [site for name, site in self.found.items() if name in unheld]
        return sorted([*self.recorded, *found], key=lambda site: site.node.order)

    def in_brief(self, sites: list[Site]) -> list[Site]:
        """If they are many, without those that hold a recurrent cell's earlier steps."""
        if len(sites) <= _MANY_SITES:
            return sites
        earlier = self.layers.keys() - without_earlier_steps(self.layers).keys()
        records = self.records_of(self.layers)
        left_out = {records[name].name for name in earlier & records.keys()}
        left_out |= earlier - self.sites.keys()
        return [site for site in sites if site.name not in left_out]

    def select(self, names: list[str] | None) -> list[Site]:
        """The named sites, by default the units. `"all"` stands for `all_units`."""
        known = self.sites | {name: Site(name, node) for name, node in self.outputs.items()}
        if names is None or means_all(names, known):
            if not self.units:
                raise ValueError(
                    "The model has no deterministic site and no product with a sampled weight, so "
                    "it has no units to look at. Record one with numpyro.deterministic, or name a "
                    "latent site in sites."
                )
            if names is None:
                return self.units
            every = [site.name for site in self.all_units]
            names = [
                *dict.fromkeys(
                    n for name in names for n in (every if name == ALL_SITES else [name])
                )
            ]
        known = known if known.keys() >= set(names) else known | self.found
        for name in names:
            check_choice("site", name, known)
        return [known[name] for name in names]

    def only(self, outputs: Mapping[str, Node]) -> "Graph":
        """The graph without all that these outputs do not need."""
        needed, wanted = set[Node](), list(outputs.values())
        while new := ancestors(wanted, through_samples=True, stop=needed):
            needed.update(new)
            latent = (self.sites[node.params["site"]] for node in new if node.op == "sample")
            wanted = [node for site in latent for node in site.parameters]
        return Graph(
            {name: site for name, site in self.sites.items() if site.node in needed},
            sorted(needed, key=lambda node: node.order),
            improper_inside=self.improper_inside,
            outputs=dict(outputs),
            rewrites=self.rewrites,
        )

    def replaced(self, swap: Callable[[Node, Renamed], Node | None], record: str = "") -> "Graph":
        """The graph in which each node is what `swap` gives, or as it was if that gives None.

        Args:
            record: The name under which `rewrites` lists the latent sites that were redrawn.
        """
        new: dict[Node, Node] = {}

        def now(node: Node) -> Node:
            return new.get(node, node)

        for node in self.nodes:
            if swapped := swap(node, now):
                new[node] = swapped
            elif any(operand in new for operand in node.inputs):
                new[node] = node.on(map(now, node.inputs))
                new[node].calls = {name: (*map(now, of),) for name, of in node.calls.items()}
        outputs = {name: now(node) for name, node in self.outputs.items()}
        # A site that was redrawn may lie further back than the node that has taken its place.
        behind = ancestors([*outputs.values(), *new.values()], through_samples=True)
        samples = {node.params["site"]: node for node in behind if node.op == "sample"}
        sites, redrawn = {}, []
        for name, site in self.sites.items():
            node, law = samples.get(name, now(site.node)), site.distribution
            if node.params is not site.node.params and law is not None:
                law = node.params.get("law", law)
                redrawn.append(name)
            sites[name] = replace(site, node=node, distribution=replace_parameters(law, Node, now))
        rewrites = self.rewrites | ({record: redrawn} if record else {})
        return replace(self, sites=sites, rewrites=rewrites).only(outputs)


def _of_latent_sites(parts: Mapping[str, Any]) -> dict[str, Node]:
    nodes = {name: part for name, part in parts.items() if isinstance(part, Node)}
    return {name: node for name, node in nodes.items() if node.sources - {KEY}}


@dataclass(frozen=True)
class Target:
    """One side of one element of a site."""

    graph: Graph
    site: Site
    element: tuple[int, ...]
    side: Side

    @classmethod
    def of(cls, graph: Graph, name: str, index: Index, side: Side) -> "Target":
        check_side(side)
        if means_all([name], graph.sites | graph.outputs):
            check_choice("site", name, graph.sites | graph.found)  # a target is in one site
        (site,) = graph.select([name])
        return cls(graph, site, element_of(name, site.node.shape, index), side)

    @property
    def window(self) -> Window:
        return tuple(range(i, i + 1) for i in self.element)

    @property
    def alone(self) -> Graph:
        return self.graph.only({self.site.name: self.site.node})
