"""A model after its fit, as the subject of a survey."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bnnprior.analysis.survey.subject import Subject, Units
from bnnprior.draws.posterior.guides import guided
from bnnprior.draws.posterior.reach import require_reached
from bnnprior.draws.posterior.reading import Reading
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import KEY, Node, ancestors, sources_behind

Fit = Callable[[Subject], "Fitted"]  # from a model at some inputs to its posterior at the same


class Fitted(Subject):
    """The prior's units and outcomes, less those that need a site that the posterior lacks.

    Attributes:
        chains, length: Of stored draws. A guide has one chain, of no set length.
    """

    chains = 1
    length: int | None = None

    def __init__(
        self, prior: Subject, call: ModelCall, graph: Graph, is_known: Callable[[str], bool]
    ) -> None:
        """`is_known` tells of a unit, an outcome or a scalar whether the posterior gives it."""
        super().__init__(call, graph, [site.name for site in prior.sites])
        self.prior, self._is_known = prior, cache(is_known)
        wanted = {each.name for each in prior.outcomes}
        self.outcomes = [o for o in self.outcomes if o.name in wanted and self._is_known(o.name)]

    @cached_property
    def rows(self) -> int:
        return self.prior.rows

    def _find_units(self) -> dict[str, Units]:
        own = super()._find_units()
        return {n: own[n] for n in self.prior.units if n in own and self._is_known(n)}

    @cached_property
    def scalars(self) -> dict[str, Node]:
        sites = self.graph.sites
        return {n: sites[n].node for n in self.prior.scalars if n in sites and self._is_known(n)}

    @property
    def left_out(self) -> list[str]:
        return [name for name in self.prior.columns if name not in self.columns]


def of_stored(reading: Reading, prior: Subject) -> Fitted:
    read = reading.graph(prior.call)
    arrays: dict[str, np.ndarray] = {}
    plain = Subject(prior.call, read, [site.name for site in prior.sites])
    nodes = {name: site.node for name, site in read.sites.items()}
    nodes |= {name: each.node for name, each in plain.units.items()}
    nodes |= {each.name: each.drawn for each in plain.outcomes}

    def is_known(name: str) -> bool:
        try:
            require_reached([nodes[name]])
            behind = (node for node in ancestors([nodes[name]]) if node.op == "sample")
            new = {n.params["site"]: n.shape for n in behind if n.params["site"] not in arrays}
            arrays.update(reading.stored.of_sites(new))
        except ValueError:
            return False
        return True

    subject = Fitted(prior, prior.call, read, is_known)
    subject.units, subject.scalars  # noqa: B018  (this reads their draws)
    counts = {array.shape[:2] for array in arrays.values()}
    if len(counts) != 1:
        raise ValueError("its sites have unequal numbers of draws")
    subject.chains, subject.length = counts.pop()
    subject.stored = {n: a.reshape(-1, *a.shape[2:]) for n, a in arrays.items()}
    return subject


def of_guide(posterior: Any, fit: ModelCall | None, prior: Subject) -> Fitted:
    nodes = {name: each.node for name, each in prior.units.items()} | prior.scalars
    nodes |= {each.name: each.drawn for each in prior.outcomes}
    under_guide = partial(guided, prior.call, posterior, fit=fit, declared=prior.graph)
    chosen = [site.name for site in prior.sites]
    try:
        call, graph, *_ = under_guide(sites=[*chosen, *_latent(nodes.values())])
        reached = set(_latent(nodes.values()))
    except ValueError:  # the guide lacks a site, which must not be filled in from the prior
        call, graph, *_ = under_guide(sites=chosen)
        reached = set(_latent(site.node for site in prior.sites))
    return Fitted(prior, call, graph, lambda name: reached >= set(_latent([nodes[name]])))


def _latent(nodes: Iterable[Node]) -> list[str]:
    return sorted(sources_behind(nodes) - {KEY})
