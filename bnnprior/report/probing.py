"""Which sites `check` probes and how deeply, so that it needs no tuning."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bnnprior.arguments import Index, Side
from bnnprior.graph.inputs import ModelCall
from bnnprior.probe.placement import CannotProbe
from bnnprior.probe.result import TailProbe
from bnnprior.probe.running import generator, progress_bar
from bnnprior.probe.survey import Survey, survey
from bnnprior.probe.unit import Unit

MOST_SITES = 12
# By the work of one evaluation, in normal draws: how deep the survival curve goes, if at all.
_DEPTHS = {1e4: 1e-300, 2e5: 1e-12, 2e6: None}


def not_probed(reason: str) -> Survey:
    return Survey(TailProbe.unresolved(reason))


def spread_over(sites: Sequence[str]) -> list[str]:
    """All the sites, or as many as are worth the wait, from the first to the last."""
    chosen = np.unique(np.linspace(0, len(sites) - 1, MOST_SITES).round().astype(int))
    return [sites[i] for i in chosen]


def probe_sites(
    call: ModelCall,
    sites: Sequence[str],
    exact: Collection[str],
    *,
    index: Index,
    side: Side,
    seed: Any,
    progress: bool,
) -> dict[str, Survey]:
    """Sites in `exact` have a survival curve already, and need only β."""

    def probe(site: str) -> Survey:
        try:
            unit = Unit.of(call, site, index, side)
        except CannotProbe as error:
            return not_probed(str(error))
        affordable = [depth for work, depth in _DEPTHS.items() if unit.work <= work]
        if not affordable:
            return not_probed(
                "The probe would take more than a few minutes. Pass fewer input rows, or call "
                "probe_tail on this site."
            )
        with progress_bar(site, None, progress) as bar:
            down_to = None if site in exact else affordable[0]
            return survey(unit, generator(seed), down_to, bar.update)

    return {site: probe(site) for site in sites}
