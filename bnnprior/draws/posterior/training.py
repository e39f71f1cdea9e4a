"""Whether a call's own arguments hold the data that a posterior was fitted to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bnnprior.draws.posterior.energy import other_density
from bnnprior.draws.posterior.reading import Reading, other_units
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import KEY, Node, as_node, sources_behind
from bnnprior.inference_data import storable_name
from bnnprior.priors.anatomy import class_of, parameters_of, unwrap

_ROUNDING = 0.01  # of the largest value
_NOT_TAKEN = "So these arguments were not taken for the training data."


@dataclass(frozen=True)
class Training:
    """What is known of a posterior's training data.

    Attributes:
        fit: The call that holds the training data, if one is known.
        doubt: A sign that the model is not the fit's, as a warning.
        is_held_out: The call has observations, but the fit had others.
    """

    fit: ModelCall | None = None
    doubt: str = ""
    is_held_out: bool = False

    @classmethod
    def in_call(cls, call: ModelCall, graph: Graph, reading: Reading | None) -> "Training":
        """Nothing here raises: unlike `fit_args`, these may well be new data."""
        if not _holds_observations(graph, reading.stored if reading else None):
            return cls()
        if reading is None:
            return cls(call)
        if _had_other_data(reading, graph):
            return cls(is_held_out=True)
        units = [site.name for site in graph.recorded]
        is_trained = not reading.untrained(graph, [site.node for site in graph.recorded])
        doubt = other_units(reading.stored, graph, units) if is_trained else ""
        if doubt := doubt or other_density(call, reading):
            return cls(doubt=f"{doubt} {_NOT_TAKEN}")
        return cls(call)


def observations(graph: Graph) -> dict[str, np.ndarray]:
    """The data of the observed sites, without the factors."""
    values = {name: as_node(graph.values[name]) for name in _data_sites(graph)}
    return {name: np.array(node.constant) for name, node in values.items() if not node.is_random}


def _data_sites(graph: Graph) -> list[str]:
    """A weight or a noise that `condition` fixes is observed too, but follows no latent site."""
    laws = {name: law for name, law in graph.observed.items() if class_of(unwrap(law)) != dist.Unit}
    return [name for name, law in laws.items() if sources_behind(parameters_of(law, Node)) - {KEY}]


def _holds_observations(graph: Graph, stored: StoredDraws | None) -> bool:
    """Whether there is a prediction for each observed value, and no site still waits for data."""
    sites = _data_sites(graph)
    is_predicted = (
        math.prod(graph.observed[name].shape()) >= math.prod(np.shape(graph.values[name]))
        for name in sites
    )
    is_complete = stored is None or all(name in stored for name in graph.latent)
    return bool(sites) and all(is_predicted) and is_complete


def _had_other_data(reading: Reading, graph: Graph) -> bool:
    """Whether the fit's record of its data, or the shapes of its units, show other data."""
    stored, own = reading.stored, reading.own_graph
    theirs: Mapping[str, Any] = observations(own) if own else stored.observed
    for name, ours in observations(graph).items():
        data = theirs.get(name, theirs.get(storable_name(name)))
        if data is not None and not _are_same(ours, data):
            return True
    try:
        stored.of_sites({s.name: s.node.shape for s in graph.recorded if s.name in stored})
    except ValueError:
        return True
    return False


def _are_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they hold the same values in any order, which makes no difference to a fit."""
    if first.size != second.size or not {first.dtype.kind, second.dtype.kind} <= set("biuf"):
        return False
    first, second = (np.sort(np.nan_to_num(each.astype(float)), None) for each in (first, second))
    return bool(np.all(np.abs(first - second) <= _ROUNDING * np.abs(first).max(initial=0)))
