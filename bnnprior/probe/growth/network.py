"""One unit as a list of operations on its sources, with every loop and branch laid open."""

from collections import Counter
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.model import Graph, Renamed, Site, Target
from bnnprior.graph.nodes import KEY, Node, ancestors, evaluate
from bnnprior.graph.rewrites.cut import cut, whole
from bnnprior.graph.rewrites.loops import unrolled
from bnnprior.graph.rewrites.sites import NORMAL, standardised
from bnnprior.priors.anatomy import class_of, replace_parameters, unwrap
from bnnprior.probe.growth.ends import Ends, ends_of_standard
from bnnprior.probe.growth.logarithms import with_stable_logarithms
from bnnprior.probe.growth.sources import Source
from bnnprior.probe.placement import CannotProbe, require_own_density

COST, ERRORS = "<cost>", "<errors>"
MOST_VALUES = 200_000_000  # in all of a unit's random arrays; each takes about 30 bytes
# What `jax.random` draws from a key, by the name of its function.
_DRAWS = {
    "_cauchy": lambda: dist.Cauchy(),
    "_exponential": lambda: dist.Exponential(),
    "_gumbel": lambda: dist.Gumbel(),
    "_laplace": lambda: dist.Laplace(),
    "_logistic": lambda: dist.Logistic(),
    "_normal_real": lambda: NORMAL,
}


class Network:
    """The operations that lead to a unit.

    Attributes:
        steps: Those that depend on a source, in order.
        sources: The latent sites, and the draws from a key.
        held: The values of sites that are parameters of another's prior. No ray moves them, as
            that would change what the other's values cost.
    """

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        """The outputs `COST` and `ERRORS` of a fit's graph are computed too."""
        name = target.site.name
        target.graph.require_proper([target.site])
        others = {key: node for key, node in target.graph.outputs.items() if key in (COST, ERRORS)}
        graph = target.graph.only({name: target.site.node, **others})
        for site in graph.latent.values():
            require_own_density(site)
        graph = standardised(unrolled(_without_deltas(graph), thorough=True))
        self.graph = with_stable_logarithms(
            cut(graph, {name: target.window} | {key: whole(node) for key, node in others.items()})
        )
        self.unit, self.side = self.graph.outputs[name], target.side
        if not self.unit.is_random:
            raise CannotProbe(f"Site {name!r} is a constant, so it has no tail. Choose another.")
        self.words = rng.integers(2**32, size=2, dtype=np.uint32)
        self.held: dict[str, Any] = {}
        self.sources = self._latent(rng) | self._draws()
        self.steps: list[Node] = []
        reached = set(self.sources)
        for node in ancestors(self.graph.outputs.values(), stop=self.sources):
            if not reached.isdisjoint(node.inputs):
                reached.add(node)
                self.steps.append(node)
        read = {
            *self.graph.outputs.values(),
            *(operand for node in self.steps for operand in node.inputs),
        }
        self.sources = {node: source for node, source in self.sources.items() if node in read}
        self.size = sum(node.size for node in [*self.sources, *self.steps])
        if self.size > MOST_VALUES:
            raise CannotProbe(
                f"Site {name!r} is computed from {self.size:,} random values, and the probe takes "
                f"up to {MOST_VALUES:,}. Probe an earlier site, or pass fewer input rows."
            )

    @property
    def reuses_a_key(self) -> bool:
        """Then two of its sources are not independent."""
        draws = (node for node, source in self.sources.items() if source.name == KEY)
        return max(Counter(map(_key_of, draws)).values(), default=0) > 1

    def fixed_value(self, node: Node) -> Any:
        """That of a node that depends on no source: a constant, or whole numbers from the key."""
        if not node.is_random:
            return node.compact
        with jax.enable_x64(True):
            return np.asarray(evaluate([node], key=self.words)[0])

    def _latent(self, rng: np.random.Generator) -> dict[Node, Source]:
        latent = {name: s for name, s in self.graph.latent.items() if s.node.op == "sample"}
        parents = {name for site in latent.values() for n in site.parameters for name in n.sources}
        sources = {}
        for name, site in latent.items():
            sources[site.node] = source = self._source(site)
            if name in parents:
                self.held[name] = np.asarray(source.still(rng), site.node.dtype)
        return sources

    def _source(self, site: Site) -> Source:
        law = unwrap(site.fixed_distribution())
        if not site.has_random_parameters:
            ends = ends_of_standard(law) if site.scalar_law else Ends.of(law)
            return Source(site.name, site.node, law, ends, ends)
        with jax.enable_x64(True):
            given = replace_parameters(
                unwrap(site.distribution), Node, lambda n: evaluate([n], self.held, self.words)[0]
            )
        return Source(site.name, site.node, given, Ends.of(given), Ends.of(law, is_readable=False))

    def _draws(self) -> dict[Node, Source]:
        laws: dict[str, dist.Distribution] = {}
        sources = {}
        for node in ancestors(self.graph.outputs.values()):
            if node.sources == {KEY} and (kind := _kind_of_draw(node)):
                law = laws[kind] = laws.get(kind) or _DRAWS.get(kind, lambda: dist.Uniform(1, 2))()
                sources[node] = Source(KEY, node, law, *[ends_of_standard(law)] * 2)
        return sources


def _kind_of_draw(node: Node) -> str | None:
    # A uniform draw starts as random bits behind the exponent of 1.
    if node.op == "bitcast_convert_type" and node.inputs[0].op == "or" and _key_of(node):
        return "bits"
    return next((name for name in node.calls if name in _DRAWS), None)


def _key_of(draw: Node) -> Node | None:
    while draw.op != "random_bits":
        if not (random := [operand for operand in draw.inputs if operand.is_random]):
            return None
        draw = random[0]
    return draw.inputs[0]


def _without_deltas(graph: Graph) -> Graph:
    def swap(node: Node, now: Renamed) -> Node | None:
        law = graph.sites[node.params["site"]].distribution if node.op == "sample" else None
        return now(node.inputs[0]) if law and class_of(unwrap(law)) is dist.Delta else None

    return graph.replaced(swap)
