"""The groups that ArviZ expects of a fit: its latent sites, densities, predictions and data."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bnnprior.draws.densities import as_series, log_likelihoods, log_priors
from bnnprior.draws.labelling import draw_labelled, with_latent
from bnnprior.draws.posterior.guides import GuideSource
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.posterior.trained import require_trained
from bnnprior.draws.posterior.training import observations
from bnnprior.draws.sampler import Sampler
from bnnprior.draws.source import StoredValues
from bnnprior.findings import Finding, first_line
from bnnprior.graph.cautions import require_no_factor
from bnnprior.graph.cost import BYTES_PER_VALUE, Cost
from bnnprior.graph.handlers import WholePlates
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site, Window
from bnnprior.graph.nodes import Node
from bnnprior.graph.outcomes import Outcome, outcomes_of
from bnnprior.inference_data import labelled, storable_name

_MOST_VALUES = 2**26  # or half a GB


class Allowance:
    """What a container may still take. Groups go in whole, so that all have the same draws.

    Attributes:
        notes: On each that was left out.
    """

    def __init__(self, values: float | None = None, work: float = math.inf) -> None:
        self.values, self.work, self.notes = values or _MOST_VALUES, work, list[Finding]()

    def take(self, values: int, work: float = 0) -> None:
        way_out = "sample_units has it with fewer draws, or with predictive=True"
        if values > self.values:
            raise ValueError(f"it would take {values * BYTES_PER_VALUE / 1e6:,.0f} MB; {way_out}")
        if work > self.work:
            raise ValueError("it would take long; sample_units has it")
        self.values -= values

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """The units need none of these, so one that cannot be made stops nothing."""
        try:
            yield
        except (ValueError, NotImplementedError) as error:
            cause = first_line(error).partition(". ")[0]
            self.notes.append(Finding("fit.container_lacks", what=what, cause=cause))


def draw_with_fit(
    sampler: Sampler,
    windows: Mapping[str, Window],
    allowance: Allowance,
    *,
    draws: int,
    rows: slice | None = None,
    predictive: bool = True,
    prior_predictive: bool = True,
    **options: Any,
) -> tuple[dict[str, xr.Dataset], dict[str, int]]:
    """As `draw_labelled`, with the groups of a fit as far as the `allowance` goes."""
    source, draws, beside = sampler.source, sampler.draws or draws, list[Site]()
    fit = source.training.fit
    if fit and source.is_drawn:
        with allowance.optional("the latent sites, and all that is computed from them"):
            beside = _guides_sites(sampler, draws, allowance)
    groups, overflowed, _ = draw_labelled(
        sampler, windows, draws=draws, rows=rows, beside=beside, **options
    )
    if fit and isinstance(source, GuideSource) and beside:
        drawn = replace(StoredDraws.of(groups["posterior"]), constants=source.params)
        source = StoredSource(drawn, fit)
    if not (fit and isinstance(source, StoredSource)):
        return groups, overflowed
    at_fit = FitGroups(fit, source, draws, allowance)
    groups |= at_fit.inferred(predictive, **options) | at_fit.observed()
    if sampler.stored:
        groups |= _sample_stats(source.stored, sampler.stored)
        with allowance.optional("the latent sites"):
            latent = _latent_draws(source.stored, at_fit.graph, sampler.stored.kept)
            allowance.take(sum(array.size for array in latent.values()))
            groups["posterior"] = with_latent(groups["posterior"], latent)
    if predictive and prior_predictive:
        groups |= at_fit.simulated(**options)
    if (x := fit.input) is not None:
        with allowance.optional("fit_x"):
            allowance.take(x.size)
            inputs = labelled({"fit_x": x}, lead=())
            groups["constant_data"] = groups.get("constant_data", xr.Dataset()).assign(inputs)
    return groups, overflowed


class FitGroups:
    """A posterior's draws, run at all rows of the training data."""

    def __init__(
        self, fit: ModelCall, source: StoredSource, most: int, allowance: Allowance
    ) -> None:
        self.fit = fit.under(WholePlates) if source.graph(fit).is_subsampled else fit
        self.source, self.most, self.allowance = source, most, allowance
        self.graph = source.graph(self.fit)

    def inferred(
        self, predictive: bool, only: str | None = None, **options: Any
    ) -> dict[str, xr.Dataset]:
        """`log_likelihood`, `log_prior` and `posterior_predictive` in one run, or `only` one."""
        graph, wanted = self.graph, dict[str, dict[str, Node]]()
        outcomes = {each.name: each for each in outcomes_of(graph)[0]} if predictive else {}
        builders = {
            "log_likelihood": lambda: log_likelihoods(graph),
            "log_prior": self._log_priors,
            "posterior_predictive": lambda: {name: each.drawn for name, each in outcomes.items()},
        }
        for group, build in ({only: builders[only]} if only else builders).items():
            with self.allowance.optional(group):
                if nodes := build():
                    untrained = self.source.untrained(graph, graph.read_by_its_density)
                    require_trained(untrained)
                    sampler = self._sampler(nodes)
                    self.source.examine(self.fit, sampler.sites)
                    self._admit(nodes, sampler.draws or 0)
                    wanted[group] = nodes
        if not wanted:
            return {}
        sampler = self._sampler(
            {f"{group} {name}": nodes[name] for group, nodes in wanted.items() for name in nodes}
        )
        values = sampler.draw(sampler.windows(), draws=sampler.draws or 0, **options)

        def by_chain(group: str, name: str) -> np.ndarray:
            array = values.pop(f"{group} {name}")
            array = outcomes[name].as_stored(array) if group == "posterior_predictive" else array
            return array.reshape(sampler.chains, len(array) // sampler.chains, *array.shape[1:])

        return {
            group: labelled({name: by_chain(group, name) for name in nodes})
            for group, nodes in wanted.items()
        }

    def simulated(self, **options: Any) -> dict[str, xr.Dataset]:
        """`prior_predictive`."""
        with self.allowance.optional("prior_predictive"):
            graph = self.source.prior.graph(self.fit)
            outcomes: list[Outcome] = outcomes_of(graph)[0]
            if nodes := {each.name: each.drawn for each in outcomes}:
                require_no_factor(graph, [Site(name, node) for name, node in nodes.items()])
                self._admit(nodes, self.most)
                sampler = Sampler(self.fit, replace(graph, outputs=nodes), [*nodes])
                values = sampler.draw(sampler.windows(), draws=self.most, **options)
                arrays = {each.name: each.as_stored(values[each.name])[None] for each in outcomes}
                return {"prior_predictive": labelled(arrays)}
        return {}

    def observed(self) -> dict[str, xr.Dataset]:
        """`observed_data`."""
        data = observations(self.graph)
        return {"observed_data": labelled(as_series(data, np.stack), lead=())} if data else {}

    def _log_priors(self) -> dict[str, Node]:
        if not self.source.keeps_the_prior:
            raise ValueError("some priors are out of sight, in a cond or a long scan")
        return log_priors(self.graph)

    def _sampler(self, nodes: Mapping[str, Node]) -> Sampler:
        graph = replace(self.graph, outputs=dict(nodes))
        return Sampler(self.fit, graph, [*nodes], self.source, most=self.most)

    def _admit(self, nodes: Mapping[str, Node], draws: int) -> None:
        size = sum(node.size for node in nodes.values())
        self.allowance.take(draws * size, draws * Cost.of(nodes.values()).work)


def thinned_likelihood(
    fit: ModelCall, source: StoredSource, allowance: Allowance, **options: Any
) -> dict[str, xr.Dataset]:
    """The group `log_likelihood`, from as many draws as the allowance has room and time for."""
    at_fit = FitGroups(fit, source, 1, allowance)
    nodes = log_likelihoods(at_fit.graph).values()
    size, work = sum(node.size for node in nodes), Cost.of(nodes).work
    at_fit.most = max(int(min(allowance.values / max(size, 1), allowance.work / work)), 1)
    return at_fit.inferred(False, "log_likelihood", **options)


def _guides_sites(sampler: Sampler, draws: int, allowance: Allowance) -> list[Site]:
    """The sites that the guide draws, other than its own, which start with "_"."""
    sites = [site for name, site in sampler.graph.latent.items() if not name.startswith("_")]
    allowance.take(draws * sum(site.node.size for site in sites))
    return sites


def _sample_stats(stored: StoredDraws, used: StoredValues) -> dict[str, xr.Dataset]:
    stats = {
        name: values[:, used.kept]
        for name, values in stored.stats.items()
        if values.shape[:2] == (used.chains, used.length)
    }
    return {"sample_stats": labelled(stats)} if stats else {}


def _latent_draws(stored: StoredDraws, fitted: Graph, kept: slice) -> dict[str, np.ndarray]:
    """By chain, what the fit sampled: the model's sites, and a reparameteriser's in their place."""
    shapes = {name: site.node.shape for name, site in fitted.latent.items() if name in stored}
    arrays = as_series(stored.of_sites(shapes), lambda steps: np.stack(steps, 2))
    if stored.has_chains:
        known = {storable_name(name) for name in [*arrays, *fitted.sites, *fitted.observed]}
        arrays |= {
            name: np.asarray(array)
            for name, array in stored.arrays.items()
            if storable_name(name) not in known and hasattr(array, "shape")
        }
    return {name: array[:, kept] for name, array in arrays.items()}
