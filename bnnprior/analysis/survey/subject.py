"""What a survey looks at in a traced model: its rows, its units and its outcomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bnnprior.draws.source import Source, StoredValues
from bnnprior.draws.strays import cautions_on
from bnnprior.findings import Finding
from bnnprior.graph.activations import Activation, activation_after, is_normalised
from bnnprior.graph.axes import row_axis
from bnnprior.graph.cautions import without_draws
from bnnprior.graph.inlets import first_merge, inlets_of, is_bent, is_phase
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.layers import (
    FoundLayer,
    consumers_in,
    is_layer,
    last_uses,
    without_earlier_steps,
)
from bnnprior.graph.nodes import Node, ancestors
from bnnprior.graph.outcomes import Outcome, outcomes_of

LAYER_COLUMNS = ["scale", "flat", "dead", "correlation", "one_in_a_thousand"]
NUMBER_COLUMNS = "low median high spread_ratio coverage signal_ratio noise_ratio r2".split()
CLASS_COLUMNS = ["confidence", "one_class", "base_rate", "r2"]
_MOST_SCALARS = 20


@dataclass(frozen=True)
class Units:
    """A site and its part in the network.

    Attributes:
        layer: The one whose pre-activations it holds, if any.
        measured: The arrays whose scale counts: a layer's units as its activation receives them.
        activations: One, or one for each gate that it is split into.
        merge: The first sum in which a layer's branch meets another.
        is_output: It reaches an outcome through no other layer.
        is_normalised: What follows divides its scale out.
        is_phase: It goes into a sine.
    """

    node: Node
    layer: FoundLayer | None
    measured: tuple[Node, ...]
    activations: tuple[Activation, ...]
    merge: Node | None
    is_output: bool
    is_normalised: bool
    is_phase: bool

    @property
    def activated(self) -> list[Node]:
        return [each.argument for each in self.activations]

    @property
    def nodes(self) -> list[Node]:
        """All that a survey reads for this site."""
        return [*self.measured, *self.activated, *filter(None, [self.merge])]


class Subject:
    """The chosen `sites`, and beside them every recorded site and every layer.

    Attributes:
        prior: The same subject before any fit. After one it has the same rows, units and outcomes,
            less those that need a site that the source lacks.
        notes: On the observed sites that cannot be simulated.
    """

    def __init__(
        self,
        call: ModelCall,
        source: Source,
        sites: list[str] | None = None,
        prior: "Subject | None" = None,
    ) -> None:
        self.call, self.source, self.prior = call, source, prior or self
        self.graph = graph = source.graph(call)
        self.sites, self._recorded = graph.select(sites), graph.in_brief(graph.recorded)
        outcomes, self.notes = outcomes_of(graph)
        # One that is asked for by name is described as a unit.
        self.outcomes = [each for each in outcomes if each.name not in (sites or ())]
        if prior:
            wanted = {each.name for each in prior.outcomes}
            self.outcomes = [o for o in self.outcomes if o.name in wanted and source.gives(o.drawn)]

    def under(self, source: Source) -> "Subject":
        """The same inputs and sites, with latent values from that source."""
        if source is self.source:
            return self
        return Subject(self.call, source, [site.name for site in self.sites], self.prior)

    @cached_property
    def stored(self) -> StoredValues | None:
        nodes = [each.node for each in self.units.values()] + [o.drawn for o in self.outcomes]
        return self.source.stored_values([*nodes, *self.scalars.values()])

    def fault_in(self, outcome: Outcome) -> Finding | None:
        """What is wrong with its data. Gaps that the user has masked are no fault."""
        return None if outcome.has_gaps and self.call.has_masks else outcome.fault

    @cached_property
    def rows(self) -> int:
        """A 1-D input may be one row of features, or a row for each of its values."""
        if self.prior is not self:
            return self.prior.rows
        x, lengths = self.call.input, [each.drawn.shape[:1] for each in self.outcomes]
        if x is not None and x.ndim > 1:
            return len(x)
        sizes = (size for shape in [() if x is None else x.shape, *lengths] for size in shape)
        nodes = [site.node for site in self.sites]
        return next((n for n in sizes if any(row_axis(node, n) is not None for node in nodes)), 1)

    @cached_property
    def cautions(self) -> list[Finding]:
        """Where a prior's own draws may not follow its density."""
        proper = [site for site in self.graph.latent.values() if self.is_proper(site.node)]
        return cautions_on(self.graph, proper)

    def misdrawn(self, node: Node) -> Finding | None:
        """Why draws of this node may not be of the prior that a fit uses."""
        suspects = sorted(node.sources.intersection(each.site for each in self.cautions))
        of_site = Finding("draws.other_density", suspects[0]) if suspects else None
        return without_draws(self.graph, node) or of_site

    @cached_property
    def _found(self) -> dict[str, FoundLayer]:
        return self.graph.layers_with(lambda node: is_layer(node) or self._is_outer(node))

    def _is_outer(self, node: Node) -> bool:
        """A layer on one feature, written `x[:, None] * w`."""
        x = self.call.input
        if node.op != "mul" or x is None or not x.size == self.rows > 1:
            return False
        data, weight = sorted(node.inputs, key=lambda operand: operand.is_random)
        is_input = not data.is_random and data.compact.size == x.size < node.size
        return is_input and row_axis(weight, self.rows) is None

    @cached_property
    def layers(self) -> dict[str, FoundLayer]:
        """The layers, less a weight's earlier uses that are no site: its prior suits one use."""
        wanted = {*last_uses(self._all_layers), *self.graph.sites, *(s.name for s in self.sites)}
        return {name: layer for name, layer in self._all_layers.items() if name in wanted}

    @property
    def first_layers(self) -> dict[str, FoundLayer]:
        """The layers that multiply the inputs themselves."""
        layers = self.layers.items()
        return {name: at for name, at in layers if not (at.inputs.is_random or at.is_embedding)}

    @cached_property
    def _all_layers(self) -> dict[str, FoundLayer]:
        """All that can be drawn, under the name of the site that records each, if one does."""
        records, counted = self.graph.records_of(self._found), without_earlier_steps(self._found)
        shown, layers = {site.name for site in self.sites}, {}
        kept = shown | {site.name for site in self._recorded}
        for name, layer in self._found.items():
            if name in records and records[name].name in kept and name not in shown:
                name, layer = records[name].name, layer._replace(units=records[name].node)
            elif name not in shown and name not in counted:
                continue
            if self.is_proper(layer.units):
                layers[name] = layer
        return layers

    @cached_property
    def units(self) -> dict[str, Units]:
        own = self._find_units()
        if self.prior is self:
            return own
        return {n: own[n] for n in self.prior.units if n in own and self.source.gives(own[n].node)}

    def _find_units(self) -> dict[str, Units]:
        recorded = (site for site in self._recorded if self.is_proper(site.node))
        nodes = {site.name: site.node for site in (*recorded, *self.sites)}
        nodes |= {name: layer.units for name, layer in self._all_layers.items()}
        nodes = dict(sorted(nodes.items(), key=lambda item: item[1].order))
        drawn = [each.drawn for each in self.outcomes]
        kept = {site.node for site in self.graph.recorded}
        products = {layer.product for layer in self._found.values()}
        consumers = consumers_in(ancestors([*kept, *drawn, *products]))
        last = _last_of(products, drawn)
        classes = {each.drawn for each in self.outcomes if each.classes}
        units = {}
        for name, node in nodes.items():
            layer, normalised = self._all_layers.get(name), is_normalised(node, consumers)
            inlets = [*inlets_of(node, consumers, self.rows)] if node.is_random else []
            bent = [each for each in inlets if is_bent(each.received, consumers, classes)]
            is_scaled = layer and not normalised and any(each.is_scaled for each in bent)
            found = (activation_after(each.received, consumers, kept) for each in inlets)
            units[name] = Units(
                node,
                layer,
                tuple(each.share for each in bent) if is_scaled else (node,),
                tuple(dict.fromkeys(filter(None, found))),
                first_merge(layer.product, consumers, self.rows) if layer else None,
                layer is not None and layer.product in last,
                normalised,
                any(is_phase(each.received, consumers) for each in inlets),
            )
        return units

    @cached_property
    def hidden(self) -> set[str]:
        """The sites that feed a later layer."""
        behind = set(ancestors(n for layer in self._found.values() for n in layer.product.inputs))
        return {
            name
            for name, each in self.units.items()
            if (each.layer.product if each.layer else each.node) in behind
        }

    @cached_property
    def scalars(self) -> dict[str, Node]:
        """The first few latent sites that hold one real number, such as a noise or a scale."""
        if self.prior is not self:
            own = {n: self.graph.sites[n].node for n in self.prior.scalars if n in self.graph.sites}
            return {name: node for name, node in own.items() if self.source.gives(node)}
        outcomes = {each.name for each in self.outcomes}
        nodes = ((name, site.node) for name, site in self.graph.latent.items())
        found = [
            (name, node)
            for name, node in nodes
            if node.size == 1 and node.dtype.kind == "f" and name not in outcomes
            if self.is_proper(node)
        ]
        return dict(found[:_MOST_SCALARS])

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """What a survey measures of each site."""
        of_outcomes = {
            o.name: CLASS_COLUMNS if o.classes else NUMBER_COLUMNS for o in self.outcomes
        }
        return dict.fromkeys(self.units, LAYER_COLUMNS) | of_outcomes

    def layer_before(self, nodes: Iterable[Node]) -> str | None:
        """The last one that these depend on."""
        behind = set(ancestors(nodes))
        return next((n for n, at in reversed(self.layers.items()) if at.product in behind), None)

    def outputs_of(self, outcome: Outcome) -> list[str]:
        """The last layers before its location, where that has any, or else before all of it."""
        products = {layer.product for layer in self._found.values()}
        for node in (vars(outcome.law).get("loc"), outcome.drawn):
            last = _last_of(products, [node]) if isinstance(node, Node) else ()
            if names := [name for name, at in self.layers.items() if at.product in last]:
                return names
        return []

    def is_proper(self, node: Node) -> bool:
        return not self.graph.improper_behind(node)


def _last_of(products: set[Node], nodes: list[Node]) -> set[Node]:
    """The products that reach these nodes through no other product."""
    later = [node for node in ancestors(nodes, stop=products) if node not in products]
    return {*nodes, *(operand for node in later for operand in node.inputs)} & products
