"""Priors stretched and moved by arguments, so that one compiled program serves every trial."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnprior.graph.flatten import expression
from bnnprior.graph.model import Graph, Renamed, Site
from bnnprior.graph.nodes import KEY, Node, as_node
from bnnprior.graph.scans import without_steps
from bnnprior.precision import float64
from bnnprior.priors.anatomy import parameters_of, replace_parameters
from bnnprior.priors.stretching import centre_of, stretched

FACTOR, SHIFT = "factor", "shift"


class Knob(NamedTuple):
    """What `rescaled` does to a site about its centre: its factor, or its shift."""

    site: str
    kind: str = FACTOR

    @property
    def at_rest(self) -> float:
        return 1.0 if self.kind == FACTOR else 0.0


Settings = Mapping[Knob, Any]
Shapes = Mapping[Knob, tuple[int, ...]]


def by_site(settings: Settings, kind: str) -> dict[str, Any]:
    return {knob.site: value for knob, value in settings.items() if knob.kind == kind}


def can_rescale(site: Site) -> bool:
    """Whether a handler around the model can stretch its prior. None reaches into a scan."""
    if without_steps(site.name) != site.name or site.stream is None or site.improper:
        return False
    with suppress(ValueError), np.errstate(invalid="ignore"), float64():
        return bool(stretched(site.fixed_distribution(), 1.0))
    return False


def argument(shape: tuple[int, ...] = ()) -> Node:
    """A float64 array that each evaluation is given."""
    return Node("argument", shape, sources=frozenset([KEY]), dtype=np.dtype(float))


def with_knobs(graph: Graph, knobs: Mapping[Knob, Node]) -> Graph:
    """The graph in which each knob is at the value of its node."""

    def swap(node: Node, now: Renamed) -> Node | None:
        name = node.params["site"] if node.op == "sample" else ""
        factor, shift = (knobs.get(Knob(name, kind)) for kind in (FACTOR, SHIFT))
        if not (factor or shift):
            return None
        value = node.on(map(now, node.inputs))
        if factor:
            centre = centre_node(replace_parameters(graph.sites[name].distribution, Node, now))
            if centre.is_random or centre.compact.any():
                value = expression(lambda v, c, by: c + by * (v - c), value, centre, factor)
            else:
                value = expression(jnp.multiply, value, factor)
        if shift:
            value = expression(jnp.add, value, shift)
        return expression(partial(jnp.asarray, dtype=node.dtype), value)

    return graph.replaced(swap) if knobs else graph


def with_factors_last(graph: Graph, factors: Collection[Node]) -> Graph:
    """Each of these scalars applied to a product, and not to the weights that go into it.

    A first layer then need not be computed anew, and no weight needs a derivative.
    """
    apart: dict[Node, tuple[Node, Node]] = {}  # a node that is the one times the other

    def swap(node: Node, now: Renamed) -> Node | None:
        inputs = [*map(now, node.inputs)]
        if node.op == "mul" and inputs[1] in factors:
            bare, factor = inputs
        elif node.dtype == float and (node.only_reshapes or node.operation.linear == "each"):
            if (place := next((i for i, each in enumerate(inputs) if each in apart), None)) is None:
                return None
            inputs[place], factor = apart[inputs[place]]
            bare = node.on(inputs)
        else:
            return None
        whole = expression(jnp.multiply, bare, factor)
        if not node.is_product:
            apart[whole] = bare, factor
        return whole

    return graph.replaced(swap)


def centre_node(prior: Any) -> Node:
    nodes = [*dict.fromkeys(parameters_of(prior, Node))]

    def centre(*values: jax.Array) -> jax.Array:
        known = dict(zip(nodes, values, strict=True))
        return jnp.asarray(centre_of(replace_parameters(prior, Node, known.__getitem__)), float)

    if nodes:
        return expression(centre, *nodes)
    with float64():
        return as_node(np.asarray(centre_of(prior), float))
