"""A fit as a source, with what is known of its training data and its model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist

from bnnprior.draws.posterior.energy import other_density
from bnnprior.draws.posterior.guides import GuideSource, is_guide
from bnnprior.draws.posterior.mismatch import extra_sites
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.posterior.trained import require_trained
from bnnprior.draws.source import Source, Training
from bnnprior.findings import Finding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import KEY, Node, as_node, evaluate, latent_behind, sources_behind
from bnnprior.inference_data import storable_name
from bnnprior.precision import float64
from bnnprior.priors.anatomy import class_of, parameters_of, unwrap

_ROUNDING = 0.01  # of the largest value
_TOLERANCE = 0.05  # of the largest unit: room for half precision, and for data saved rounded


def source_of(posterior: Any, call: ModelCall, fit: ModelCall | None = None) -> Source:
    """The source that a user's `posterior` argument stands for. `fit` holds the training data."""
    if posterior is None:
        return Source()
    source = (
        GuideSource(*posterior)
        if is_guide(posterior)
        else StoredSource(StoredDraws.of(posterior), call)
    )
    source.training = source.prior.training = Training(fit) if fit else _in_call(call, source)
    return source


def _in_call(call: ModelCall, source: Source) -> Training:
    """Nothing here raises: unlike `fit_args`, these may well be new data."""
    graph = source.as_fitted(call)
    if not isinstance(source, StoredSource):
        return Training(call if _holds_observations(graph, None) else None)
    if not _holds_observations(graph, source.stored):
        return Training()
    if _had_other_data(source, graph):
        return Training(is_held_out=True)
    is_trained = not source.untrained(graph, [site.node for site in graph.recorded])
    doubt = _other_units(source.stored, graph, graph.sites) if is_trained else None
    if doubt := doubt or other_density(call, source):
        return Training(doubt=Finding("fit.not_taken", doubt=doubt))
    return Training(call)


def verify(source: Source, call: ModelCall, run: ModelCall, sites: Iterable[str]) -> None:
    """Raise if the model cannot be the fit's, and record in the source why it may not be.

    Args:
        call: The user's own, of which `run` is the part that is drawn.
    """
    fit, doubt = source.training.fit, source.training.doubt
    needs_data = not (isinstance(source, GuideSource) and source.has_run)
    if fit and needs_data and not source.as_fitted(fit).observed:
        raise ValueError(
            "With these fit_args and fit_kwargs the model observes nothing. Pass all that the "
            "fit got, y included, and check that the model has a likelihood."
        )
    if not isinstance(source, StoredSource):
        return
    fitted, other_model = source.graph(fit or run), None
    for graph in (source.graph(run), fitted):
        require_trained(source.untrained(graph, graph.read_by_its_density, through_samples=True))
    if fit and (mismatch := _other_units(source.stored, fitted, sites)):
        raise ValueError(str(mismatch))
    if extra := extra_sites(source.stored.arrays, fitted, source.trained.used):
        other_model = Finding("other_model.extra_site", extra[0])
    elif seeded := [name for name in source.self_seeded if name in source.stored]:
        other_model = Finding("other_model.own_key", seeded[0])
    elif fit and fit is not call:  # the call's own data have been compared
        doubt = other_density(fit, source)
    other_model = Finding("other_model.mismatch") if doubt else other_model
    source.training = replace(source.training, doubt=doubt, other_model=other_model)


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


def _had_other_data(source: StoredSource, graph: Graph) -> bool:
    """Whether the fit's record of its data, or the shapes of its units, show other data."""
    stored, own = source.stored, source.own_graph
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


def _other_units(stored: StoredDraws, fitted: Graph, sites: Iterable[str]) -> Finding | None:
    """Recompute one draw at the fit's inputs. Sites that cannot be compared pass."""
    for name in sites:
        site = fitted.sites.get(name)
        if site is None or site.distribution is not None:
            continue
        if KEY in site.node.sources:  # as with dropout and subsampling
            continue
        latent = latent_behind([site.node])
        try:
            arrays = stored.of_sites({s: n.shape for s, n in (latent | {name: site.node}).items()})
        except ValueError:  # not stored, or stored for another number of rows
            continue
        with float64():
            samples = {s: arrays[s][0, -1].astype(node.dtype) for s, node in latent.items()}
            (units,) = evaluate([site.node], samples)
        # Sorted, since the order of the training rows makes no difference to a fit.
        ours, theirs = (np.sort(np.asarray(u, float), None) for u in (units, arrays[name][0, -1]))
        if np.any(np.abs(ours - theirs) > _TOLERANCE * np.abs(theirs).max(initial=0)):
            return Finding("fit.other_units", name)
    return None
