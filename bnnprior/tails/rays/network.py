"""One unit as a list of operations on its sources, with every loop and branch laid open."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.layers import consumers_in
from bnnprior.graph.learned_tails import learned_beta, where_heaviest
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.masks import masks_among
from bnnprior.graph.model import Site, Target, Window
from bnnprior.graph.nodes import KEY, Node, ancestors, evaluate, operands_of, reached, walk
from bnnprior.graph.rewrites.cut import whole
from bnnprior.graph.rewrites.sites import NORMAL
from bnnprior.precision import float64
from bnnprior.priors.anatomy import replace_parameters, unwrap
from bnnprior.priors.family import shared_if_standard, with_beta
from bnnprior.priors.limits import support_bounds
from bnnprior.tails.measurement import CannotProbe, require_own_density
from bnnprior.tails.rays.ends import Ends, ends_of_standard
from bnnprior.tails.rays.point import is_real
from bnnprior.tails.rays.preparation import prepared
from bnnprior.tails.rays.ranges import Range, over_ranges
from bnnprior.tails.rays.sources import RandomArray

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


class UnitGraph:
    """The operations that lead to a unit.

    Attributes:
        steps: Those that depend on a source, in order.
        sources: The latent sites, and the draws from a key.
        held: The values of sources that are parameters of another's prior. No ray moves them, as
            that would change what the other's values cost.
    """

    def __init__(
        self, target: Target, rng: np.random.Generator, window: Window | None = None
    ) -> None:
        """The outputs `COST` and `ERRORS` of a fit's graph are computed too.

        Args:
            window: The part of the site to compute, by default the target's one element.
        """
        name = target.site.name
        target.graph.require_proper([target.site])
        others = {key: node for key, node in target.graph.outputs.items() if key in (COST, ERRORS)}
        graph = target.graph.only({name: target.site.node, **others})
        for site in graph.latent.values():
            require_own_density(site)
        windows = {key: whole(node) for key, node in others.items()}
        self.graph = prepared(graph, {name: window or target.window, **windows})
        self.unit, self.side = self.graph.outputs[name], target.side
        if not self.unit.is_random:
            raise CannotProbe(f"Site {name!r} is a constant, so it has no tail. Choose another.")
        self.words = rng.integers(2**32, size=2, dtype=np.uint32)
        self.held: dict[Node, Any] = {}
        self.sources = self._latent(rng) | self._draws()
        behind = ancestors(self.graph.outputs.values(), stop=self.sources)
        self._steps = reached(self.sources, consumers_in(behind).__getitem__) - {*self.sources}
        self.steps = [node for node in behind if node in self._steps]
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

    def operands(self, node: Node) -> tuple[Node, ...]:
        """A step's operands. A source, and a value that depends on none, are taken whole."""
        return node.inputs if node in self._steps else ()

    @property
    def has_heavy_source(self) -> bool:
        return any(source.is_heavy for source in self.sources.values())

    @property
    def objection(self) -> str | None:
        """Why neither ray nor ceiling would describe the unit, or None if they do."""
        read = {operand for node in self.steps for operand in node.inputs}
        if any(jnp.issubdtype(node.dtype, jnp.complexfloating) for node in read):
            return "The unit is computed from complex numbers, which growth does not follow."
        if any(
            map(
                _holds_nan, (x for node in self.steps if node.op != "select_n" for x in node.inputs)
            )
        ):
            return "The unit is computed from a constant that is NaN. Look at the input."
        draws = (node for node, source in self.sources.items() if source.name == KEY)
        with float64():
            keys = evaluate([*filter(None, map(_key_of, draws))], key=self.words)
            words = [
                tuple(row)
                for key in keys
                for row in np.reshape(np.asarray(jax.random.key_data(key)), (key.size, -1))
            ]
        if len({*words}) < len(words):
            return "Two draws use one key, so they are not independent. Split it."
        return None

    @cached_property
    def sensitive(self) -> set[Node]:
        """The nodes after which a step may be larger at 0 than at their true value.

        A divisor is one, and so is a term that another may cancel, as in 1 − s.
        """
        singular: list[Node] = []
        for node in ancestors([self.unit], stop=self.sources):
            if node.op in ("add", "sub") and _may_cancel(*node.inputs):
                singular += node.inputs
            elif node.operation.linear:
                singular += node.controls
            elif not (node.is_copy or (node.power or 0) >= 1):
                singular += node.inputs
        return set(ancestors(singular, stop=self.sources))

    @cached_property
    def masks(self) -> set[Node]:
        return masks_among(self.steps)

    @cached_property
    def near_limits(self) -> set[Node]:
        """The real values that may have been rounded to a limit which they only approach."""

        def is_near(node: Node, operands: list[bool]) -> bool:
            function = node.function
            if not (operands and is_real(node)) or (function and function.is_stepped):
                return False
            divides = (node.power or 0) < 0 or (node.op == "div" and node.inputs[1].is_random)
            return any(operands) or divides or bool(function and function.flat_ends)

        return {
            node for node, near in walk(self.steps, is_near, None, self.operands).items() if near
        }

    def fixed_value(self, node: Node) -> Any:
        """The value of a node with no source: a constant, or whole numbers from the key."""
        if not node.is_random:
            return node.compact
        with float64():
            return np.asarray(evaluate([node], key=self.words)[0])

    def _latent(self, rng: np.random.Generator) -> dict[Node, RandomArray]:
        latent = {name: s for name, s in self.graph.latent.items() if s.node.op == "sample"}
        parents = {name for site in latent.values() for n in site.parameters for name in n.sources}
        for beta in filter(None, (learned_beta(site.distribution) for site in latent.values())):
            if self._least(beta) > 0 and (heaviest := where_heaviest(self.graph, beta)):
                self.held = heaviest[1] | self.held
        sources = {}
        for name, site in latent.items():
            sources[site.node] = source = self._source(site)
            if name in parents and site.node not in self.held:
                self.held[site.node] = np.asarray(source.still(rng), site.node.dtype)
        return sources

    def _source(self, site: Site) -> RandomArray:
        law = unwrap(site.fixed_distribution())
        if not site.has_random_parameters:
            ends = ends_of_standard(shared_if_standard(law)) if site.scalar_law else Ends.of(law)
            return RandomArray(site.name, site.node, law, ends, ends)
        with float64():
            given = replace_parameters(
                unwrap(site.distribution),
                Node,
                lambda n: evaluate([n], None, self.words, self.held)[0],
            )
        ends = Ends.of(given)
        if (beta := learned_beta(site.distribution)) and (least := self._least(beta)) > 0:
            return RandomArray(site.name, site.node, given, ends, Ends.of(with_beta(law, least)))
        # The weights of a mixture do not change how far its components reach.
        is_mixed = random_nodes(site.distribution) == random_nodes(
            getattr(unwrap(site.distribution), "mixing_distribution", None)
        )
        return RandomArray(
            site.name, site.node, given, ends, ends if is_mixed else Ends.of(law, is_readable=False)
        )

    def _least(self, beta: Node) -> float:
        """A limit that no element of a latent β falls below."""

        def limits(node: Node, operands: list[Range]) -> Range:
            if node.op == "sample":
                law = self.graph.sites[node.params["site"]].fixed_distribution()
                return Range.between(*(np.broadcast_to(x, node.shape) for x in support_bounds(law)))
            if node.is_random:
                return over_ranges(node, operands)
            return Range.between(node.compact, node.compact)

        if KEY in beta.sources:
            return 0.0
        return float(np.min(walk([beta], limits, None, operands_of)[beta].low.value))

    def _draws(self) -> dict[Node, RandomArray]:
        laws: dict[str, dist.Distribution] = {}
        parents = {*ancestors(n for site in self.graph.latent.values() for n in site.parameters)}
        sources = {}
        for node in ancestors(self.graph.outputs.values()):
            if node.sources == {KEY} and (kind := _kind_of_draw(node)):
                law = laws[kind] = laws.get(kind) or _DRAWS.get(kind, lambda: dist.Uniform(1, 2))()
                sources[node] = RandomArray(KEY, node, law, *[ends_of_standard(law)] * 2)
                if node in parents:
                    self.held[node] = self.fixed_value(node)
        return sources


def _may_cancel(first: Node, second: Node) -> bool:
    has_constant = any(not term.is_random and term.compact.any() for term in (first, second))
    return has_constant or not first.sources.isdisjoint(second.sources)


def _holds_nan(node: Node) -> bool:
    return is_real(node) and not node.is_random and np.isnan(node.compact.astype(float)).any()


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
