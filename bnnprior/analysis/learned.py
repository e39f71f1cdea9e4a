"""What the data said about each latent β, and what follows for the units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bnnprior.analysis.advice.fit import have_mixed, mixing_of
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.learned_tails import learned_beta
from bnnprior.graph.nodes import Node, as_node, operands_of, walk
from bnnprior.tails.theory import tails_in

_LEVELS = {"low": 0.05, "median": 0.5, "high": 0.95}
_DRAWS = 4000
# The gap between the two distribution functions. 100 effective draws reach it by chance once in
# a thousand times.
_INFORMED = 0.2
NOT_MIXED, NOT_INFORMED, BY_A_GUIDE = "not mixed", "not informed", "by a guide"


def learned_tails(after: Subject, seed: Any, is_stuck: bool) -> pd.DataFrame:
    """A row for each site whose prior has a latent β; for an array of them, its least.

    Args:
        is_stuck: The chains disagree on the predictions, so that no β is the posterior's.
    """
    betas = betas_in(after.prior)
    if not betas:
        return pd.DataFrame()
    # A mean-field guide's β is far too heavy and far too sure, beside NUTS's on the same data.
    prior, rows = _draws(after.prior, betas, seed), {}
    posterior = _draws(after, _under(after, betas), seed) if after.stored else {}
    for site, before in prior.items():
        row = _summary(before, "prior_") | dict.fromkeys([*_LEVELS, "rhat", "ess"], math.nan)
        row["verdict"] = BY_A_GUIDE
        if (draws := posterior.get(site)) is not None:
            row["rhat"], row["ess"] = mixing_of(draws[None])
            row["verdict"] = NOT_MIXED
            if not is_stuck and have_mixed(pd.DataFrame([row])):
                row |= _summary(draws, "") | {"verdict": _verdict(before, draws)}
        rows[site] = row
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("site")
    layers = {at.weight_site: name for name, at in after.prior.layers.items()}
    table["units"] = [layers.get(site, "") for site in table.index]
    for prefix in ("prior_", ""):
        table[f"{prefix}units_beta"] = _of_units(
            after.prior, table["units"], table[f"{prefix}median"]
        )
    return table


def betas_in(prior: Subject) -> dict[str, Node]:
    found = {name: learned_beta(site.distribution) for name, site in prior.graph.latent.items()}
    return {name: node for name, node in found.items() if node and prior.is_proper(node)}


def _under(after: Subject, betas: Mapping[str, Node]) -> dict[str, Node]:
    """The same functions of the posterior's sites, whose graph may have stand-ins for priors."""
    if after.graph is after.prior.graph:
        return dict(betas)

    def same(node: Node, operands: list[Node]) -> Node:
        if node.op == "sample":
            return after.graph.sites[node.params["site"]].node
        return node.on(operands) if node.is_random else node

    nodes = walk(betas.values(), same, None, operands_of)
    return {site: nodes[node] for site, node in betas.items()}


def _draws(subject: Subject, betas: Mapping[str, Node], seed: Any) -> dict[str, np.ndarray]:
    """By site, as `(chain, draw)`."""
    stream = Stream(subject, betas.values(), np.arange(subject.rows))
    chunks = [chunk for _, chunk in stream.run(stream.draws or _DRAWS, seed, most=_DRAWS)]
    return {
        site: np.concatenate([c[node].reshape(len(c[node]), -1).min(1) for c in chunks]).reshape(
            stream.chains, -1
        )
        for site, node in betas.items()
    }


def _summary(draws: np.ndarray, prefix: str) -> dict[str, Any]:
    return {prefix + name: float(np.quantile(draws, level)) for name, level in _LEVELS.items()}


def _verdict(prior: np.ndarray, posterior: np.ndarray) -> str:
    test = stats.ks_2samp(posterior.ravel(), prior.ravel(), method="asymp")
    if test.statistic < _INFORMED:
        return NOT_INFORMED
    return "heavier" if test.statistic_sign > 0 else "lighter"


def _of_units(prior: Subject, units: Mapping[str, str], values: pd.Series) -> list[float]:
    """The theory's β of each site's layer, were every latent β fixed at its value."""
    betas, unknown = betas_in(prior), {*values.index[values.isna()]}
    fixed = {
        betas[site]: as_node(np.full(betas[site].shape, value))
        for site, value in values.fillna(1).items()
    }
    outputs = {
        name: prior.layers[name].units
        for _, name in units.items()
        if name and not prior.layers[name].units.sources & unknown
    }
    graph = prior.graph.only(outputs).replaced(lambda node, _: fixed.get(node))
    tails = tails_in(graph, graph.select([*outputs]), 0, "both") if outputs else {}
    exact = {name: tail.beta for name, tail in tails.items() if tail.status == "exact"}
    return [exact.get(name, math.nan) for _, name in units.items()]
