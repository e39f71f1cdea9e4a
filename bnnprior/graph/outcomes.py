"""A model's outcomes: the sites that data is observed at, whether or not it was passed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bnnprior.devices import jit
from bnnprior.findings import Finding, first_line
from bnnprior.graph.axes import row_axis
from bnnprior.graph.flatten import expression
from bnnprior.graph.indices import index_fault
from bnnprior.graph.keys import draw_words, seed_words, site_key
from bnnprior.graph.law_nodes import of_law
from bnnprior.graph.layers import may_hold_a_layer
from bnnprior.graph.likelihoods import learned_noise, random_nodes
from bnnprior.graph.model import Graph, Site, fixed
from bnnprior.graph.nodes import KEY, Node, ancestors, as_node, evaluate, sources_behind
from bnnprior.graph.scans import without_steps
from bnnprior.precision import float64
from bnnprior.priors.anatomy import masks_with_events, parameters_of, unwrap
from bnnprior.priors.limits import declared_limits
from bnnprior.priors.simulation import class_count, expected, simulated

_DRAWS_AT_EDGES = 8
FIRST_STREAM = 2**20  # beyond every site's own


@dataclass(frozen=True, eq=False)
class Outcome:
    """An observed site that can be simulated.

    Attributes:
        law: Of one step, if the site is in a scan, and without its wrappers.
        drawn: A simulated value.
        expected: Each class's probability, or else the value without its noise, if the law has one.
        data: As floats in the shape of `drawn`, with NaN for what is missing.
        fault: What is wrong with the data that was passed.
        latent: The model's own draw, if no data was passed.
    """

    name: str
    law: Any
    drawn: Node
    expected: Node | None
    data: np.ndarray | None = None
    fault: Finding | None = None
    has_gaps: bool = False  # NaN that no mask hides
    latent: Node | None = None

    @property
    def classes(self) -> int:
        """0 for a number."""
        return class_count(fixed(self.law))

    @property
    def is_discrete(self) -> bool:
        return bool(fixed(self.law).is_discrete)

    @property
    def is_real(self) -> bool:
        return isinstance(_support(self.law), type(constraints.real))

    @property
    def has_learned_noise(self) -> bool:
        return bool(learned_noise(self.law))

    def drawn_beside(self, sites: Iterable[Site]) -> Node:
        """Sites that read the model's own draw must see the same value."""
        is_read = self.name in sources_behind(site.node for site in sites)
        return self.latent if self.latent and is_read else self.drawn

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        is_whole = self.is_discrete and np.all(np.abs(values) < 2**53) and not np.any(values % 1)
        return values.astype(int) if is_whole else values


def outcomes_of(graph: Graph) -> tuple[list[Outcome], list[Finding]]:
    """The observed sites that can be simulated, and a note on each of the others."""
    steps, notes = defaultdict(list), []
    for stream, (name, law) in enumerate(_likelihood(graph).items(), FIRST_STREAM):
        try:
            graph.require_proper(Site(name, node) for node in parameters_of(law, Node))
            outcome = _outcome(graph, name, law, stream)
            steps[without_steps(name)].append(outcome)
            if isinstance(value := graph.values.get(name), Node) and value.is_random:
                notes.append(Finding("outcome.random_data", name))
        except Exception as error:  # a user's distribution need have no more than a density
            cause = first_line(error) or "its law has no sample method"
            notes.append(Finding("outcome.not_simulated", name, cause=cause))
    outcomes = [
        parts[0] if parts[0].name == name else _stacked(name, parts)
        for name, parts in steps.items()
    ]
    return outcomes, notes


def _likelihood(graph: Graph) -> dict[str, Any]:
    """The observed sites that follow a unit, and the latent ones of which the same would hold."""
    laws = {name: site.distribution for name, site in graph.latent.items()} | graph.observed
    parameters = {name: parameters_of(law, Node) for name, law in laws.items()}
    products = [node for node in graph.nodes if node.is_product]
    read = sources_behind([*products, *(node for nodes in parameters.values() for node in nodes)])
    units = {site.node for site in graph.units}

    def is_outcome(name: str) -> bool:
        law: Any = laws[name]
        if name in read or isinstance(unwrap(law), dist.Unit | dist.Delta) or 0 in law.shape():
            return False
        if name.endswith("_unobserved") and name.replace("_unobserved", "_observed") in laws:
            return False
        behind = (node for node in ancestors(parameters[name]) if node.sources - {KEY})
        return any(node in units or may_hold_a_layer(node) for node in behind)

    return {name: law for name, law in laws.items() if is_outcome(name)}


def _outcome(graph: Graph, name: str, outer: Any, stream: int) -> Outcome:
    site, value = graph.sites.get(name), graph.values.get(name)
    law, shape, fault = unwrap(outer), site.node.shape if site else outer.shape(), None
    if isinstance(value, Node):
        value = None if value.is_random else value.constant
    if value is not None:
        value = np.asarray(value)
        shape, fault = _shape_with(name, law, shape, value.shape)
        fault = fault or index_fault(random_nodes(law))
    batch = shape[: len(shape) - law.event_dim]
    drawn = of_law(law, batch, lambda law, words: simulated(law, site_key(words, stream)))
    centre = None
    if _has_expected(law):
        centre = of_law(law, batch, lambda law, _: expected(law))
    outcome = Outcome(name, law, drawn, centre, fault=fault, latent=site.node if site else None)
    return outcome if value is None or fault else _with_data(outcome, value, outer)


def _shape_with(
    name: str, law: Any, shape: tuple[int, ...], given: tuple[int, ...]
) -> tuple[tuple[int, ...], Finding | None]:
    """The site's shape beside this data, and why they do not go together."""
    pairs = list(zip(shape[::-1], given[::-1], strict=False))
    if all(own in (1, theirs) for own, theirs in pairs):
        both = np.broadcast_shapes(shape, given)
        is_whole = np.prod(both) == max(np.prod(shape), np.prod(given))
        # Data that are repeated along the inputs set every y against every prediction.
        repeated = both[: len(both) - len(given)] if np.prod(given) > 1 else ()
        if is_whole and not any(_are_rows(law, size) for size in repeated):
            return both, None
    return shape, Finding("data.shape", name, given=given, shape=shape)


def _are_rows(law: Any, size: int) -> bool:
    return any(row_axis(node, size) is not None for node in random_nodes(law))


def _with_data(outcome: Outcome, value: np.ndarray, outer: Any) -> Outcome:
    name, shape = outcome.name, outcome.drawn.shape
    if value.dtype.kind not in "biuf":
        return replace(outcome, fault=Finding("data.not_numbers", name, value=str(value.flat[0])))
    law = type(outcome.law).__name__
    data, kept = np.broadcast_to(value, shape).astype(float), np.ones(shape, bool)
    for mask, events in masks_with_events(outer):
        if not (mask := as_node(mask)).is_random:
            kept &= mask.constant.reshape(mask.shape + (1,) * events).astype(bool)
    gaps = kept & ~np.isfinite(data)
    if (outside := kept & ~gaps & ~_is_possible(outcome, data)).any():
        rows = outside.any((*range(-_support(outcome.law).event_dim, 0),))
        top = 0 if outcome.law.event_dim else outcome.classes - 1
        rule = Finding("data.classes", last=top) if top > 0 else Finding("data.support", law=law)
        return replace(outcome, fault=_holding(name, rule, data, rows))
    if (edges := kept & _at_a_singular_edge(outcome, data)).any():
        rule = Finding("data.interior", law=law)
        rows = edges.any((*range(-outcome.law.event_dim, 0),))
        return replace(outcome, fault=_holding(name, rule, data, rows))
    fault = _holding(name, Finding("data.finite"), data, gaps) if gaps.any() else None
    data = np.where(kept & ~gaps, data, np.nan)
    return replace(outcome, data=data, fault=fault, has_gaps=bool(fault))


def _is_possible(outcome: Outcome, data: np.ndarray) -> np.ndarray:
    support = _support(outcome.law)
    is_rounded = support.event_dim and not outcome.is_discrete  # as shares that add up to 1 are
    if is_rounded or any(node.is_random for node in parameters_of(support, Node)):
        return np.ones(data.shape, bool)
    with float64(), np.errstate(invalid="ignore"):
        events = (*range(-support.event_dim, 0),)
        possible = np.expand_dims(np.asarray(fixed(support)(data)), events)
    return possible | np.isnan(data).any(events, keepdims=True)


def _at_a_singular_edge(outcome: Outcome, data: np.ndarray) -> np.ndarray:
    """The values at an end of the support, if none of a few prior draws gives them a density."""
    law = outcome.law
    at_edge = np.zeros(data.shape, bool)
    for end in () if outcome.is_discrete else declared_limits(fixed(law).support):
        at_edge |= np.isfinite(end) & (data == end)
    if not at_edge.any():
        return at_edge
    batch = data.shape[: data.ndim - law.event_dim]
    density = of_law(law, batch, lambda law, _, value: law.log_prob(value), data)
    words = draw_words(seed_words(0), np.arange(_DRAWS_AT_EDGES))
    with float64():
        values = jit(partial(jax.lax.map, lambda key: evaluate([density], key=key)[0]))(words)
    is_singular = ~np.isfinite(np.asarray(values)).any(0)
    return at_edge & is_singular.reshape(batch + (1,) * law.event_dim)


def _holding(name: str, rule: Finding, data: np.ndarray, bad: np.ndarray) -> Finding:
    position = tuple(np.argwhere(bad)[0].tolist())
    values = ["NaN" if np.isnan(value) else f"{value:g}" for value in np.ravel(data[position])]
    return Finding(
        "data.breaks_a_rule", name, rule=rule, position=position, values=values, count=bad.sum()
    )


def _support(law: Any) -> Any:
    try:
        support = law.support
    except TypeError:  # it is computed from the parameters
        support = fixed(law).support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def _has_expected(law: Any) -> bool:
    try:
        of_law(law, law.batch_shape, lambda law, _: expected(law))
    except NotImplementedError:
        return False
    return True


def _stacked(name: str, steps: Sequence[Outcome]) -> Outcome:
    """The steps of a scan, along a first axis as NumPyro records them."""

    def stack(nodes: list[Any]) -> Any:
        return expression(lambda *parts: jnp.stack(parts), *nodes) if all(nodes) else None

    data: list[Any] = [step.data for step in steps]
    faulty = next((step for step in steps if step.fault), steps[0])
    return replace(
        faulty,
        name=name,
        drawn=stack([step.drawn for step in steps]),
        expected=stack([step.expected for step in steps]),
        data=None if any(each is None for each in data) else np.stack(data),
        latent=None,
    )
