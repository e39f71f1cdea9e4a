"""The predictors at some rows, as a function of the knobs, the hidden weights and the last ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.analysis.evidence.coordinates import PER_INPUT, VALUE, KnobSpace
from bnnprior.analysis.evidence.likelihood import as_columns, row_window
from bnnprior.analysis.evidence.roles import Roles
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.axes import row_axis
from bnnprior.graph.cost import Cost
from bnnprior.graph.nodes import Node, ancestors, evaluate, operands_of, walk
from bnnprior.graph.rewrites import at_rows
from bnnprior.graph.rewrites.cut import Rows
from bnnprior.graph.rewrites.knobs import (
    FACTOR,
    SHIFT,
    Knob,
    argument,
    with_factors_last,
    with_knobs,
)
from bnnprior.graph.rewrites.sites import standardised
from bnnprior.priors.anatomy import unwrap


class Network:
    """The part of a model that leads from the latent sites to the predictors, at some rows.

    Attributes:
        hidden: The layers whose size each call also returns.
        linear: The sites that are integrated exactly; `drawn` names the others that are not global.
        reads: The coordinates that the predictors depend on.
    """

    def __init__(self, subject: Subject, roles: Roles, coordinates: KnobSpace, rows: Rows) -> None:
        self.coordinates, self.rows, self.predictors = coordinates, rows, len(roles.predictors)
        self.hidden = [name for name in subject.layers if name in subject.hidden]
        nodes = [*roles.predictors, *(subject.units[name].measured[0] for name in self.hidden)]
        self._axes = [row_axis(node, rows.total) for node in nodes]
        windows = {str(i): row_window(n, self._axes[i], rows) for i, n in enumerate(nodes)}
        # Without a key of its own, a site is left as it is by the rewrites.
        held = {name: replace(subject.graph.sites[name], stream=None) for name in roles.globals}
        graph = replace(subject.graph, sites=subject.graph.sites | held)
        graph = graph.only(dict(zip(windows, nodes, strict=True)))
        self._knobs = {
            knob: argument(coordinates.setting(np.zeros(coordinates.size), knob).shape)
            for knob in coordinates.of_kind(FACTOR, SHIFT)
            if knob.site in graph.sites and knob.site not in held
        }
        self.graph = standardised(with_knobs(at_rows(graph, windows, rows), self._knobs))
        behind = ancestors(self.graph.outputs.values())
        read = {node.params["site"] for node in behind if node.op == "sample"}
        self.linear = [self.graph.sites[name] for name in roles.linear if name in read]
        self.drawn = sorted(read - {*roles.linear, *held})
        self.is_random = bool(self.drawn) or any(node.op == "key" for node in behind)
        self.cost = Cost.of(self.graph.outputs.values())
        values = [Knob(name, VALUE) for name in read & held.keys()]
        self.reads = coordinates.mask([*self._knobs, *coordinates.of_kind(PER_INPUT), *values])
        scalars = {node for node in self._knobs.values() if not node.shape}
        self._outputs = [*with_factors_last(self.graph, scalars).outputs.values()]
        self._fixed = _last_before(self._outputs, {*self._knobs.values()}, {*roles.linear, *held})

    @property
    def linear_size(self) -> int:
        return sum(site.node.size for site in self.linear)

    def fixed(self, drawn: Mapping[str, jax.Array], words: jax.Array) -> list[jax.Array]:
        """All that it needs of one draw, computed as far as no trial of a search changes it."""
        return evaluate(self._fixed, drawn, words)

    def __call__(
        self, point: jax.Array, fixed: Sequence[jax.Array], linear: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The predictors, and each hidden layer's mean square.

        `linear` holds the values of the linear sites, standardised and one after the other.
        """
        samples = self.coordinates.values(point)
        ends = np.cumsum([site.node.size for site in self.linear])
        for site, standard in zip(self.linear, jnp.split(linear, ends[:-1]), strict=False):
            law, shape = unwrap(site.fixed_distribution()), site.node.shape
            value = law.mean + jnp.sqrt(law.variance) * standard.reshape(shape)
            samples[site.name] = value.astype(site.node.dtype)
        given = {node: self.coordinates.setting(point, knob) for knob, node in self._knobs.items()}
        given |= zip(self._fixed, fixed, strict=True)
        values = evaluate(self._outputs, samples, None, given)
        count = self.predictors
        squares = jnp.array([jnp.mean(value**2) for value in values[count:]])
        return as_columns(values[:count], self._axes[:count]).astype(float), squares


def _last_before(outputs: list[Node], knobs: set[Node], sites: set[str]) -> list[Node]:
    """The last random nodes that depend on none of these knobs and sites."""

    def varies(node: Node, operands: list[bool]) -> bool:
        is_set = node in knobs or (node.op == "sample" and node.params["site"] in sites)
        return is_set or any(operands)

    varying = walk(outputs, varies)
    read = (each for node in varying if varying[node] for each in operands_of(node))
    return [n for n in dict.fromkeys([*outputs, *read]) if n.is_random and not varying[n]]
