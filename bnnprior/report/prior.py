"""The prior's part of `check`: exact laws where they exist, and the probe as deep as it pays."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bnnprior.estimators.estimate import TailEstimate
from bnnprior.graph.model import Target
from bnnprior.priors.tail import Tail
from bnnprior.probe.api import generator, progress_bar
from bnnprior.probe.ladder import NoStart, climb
from bnnprior.probe.placement import CannotProbe
from bnnprior.probe.survival import SurvivalProbe, log10_onset, survival_below
from bnnprior.probe.tail import TailProbe, read_tail
from bnnprior.probe.unit import Unit
from bnnprior.report.answers import OUTWARD, exact_answers, is_contradicted, measured_answers
from bnnprior.report.results import SiteResult
from bnnprior.theory.exact.chain import Chain, OutOfScope
from bnnprior.theory.exact.laws import law_of
from bnnprior.theory.exact.moments import moments_of

MOST_SITES = 12
# By the work of one evaluation, in normal draws: how deep the survival curve goes, if at all.
_DEPTHS = {1e4: 1e-300, 2e5: 1e-12, 2e6: None}
_TOO_SLOW = (
    "The probe would take more than a few minutes. Pass fewer input rows, or call probe_tail on "
    "this site."
)


def spread_over(sites: Sequence[str]) -> list[str]:
    """All the sites, or as many as are worth the wait, from the first to the last."""
    chosen = np.unique(np.linspace(0, len(sites) - 1, MOST_SITES).round().astype(int))
    return [sites[i] for i in chosen]


def probed(
    target: Target, seed: Any, progress: bool, with_curve: bool = False
) -> tuple[TailProbe, SurvivalProbe | None, float]:
    """β, the survival curve and the onset of the asymptote, from one climb of the ladder."""
    try:
        unit = Unit.of(target)
        depths = [depth for work, depth in _DEPTHS.items() if unit.work <= work]
        if not depths:
            raise CannotProbe(_TOO_SLOW)
        with progress_bar(target.site.name, None, progress) as bar:
            tail = read_tail(ascent := climb(unit, generator(seed), 1, bar.update))
            if not (with_curve and depths[0]):
                return tail, None, math.nan
            survival, returned = survival_below(ascent, depths[0], 1, bar.update)
        return tail, survival, log10_onset(survival, tail.beta, ascent, returned)
    except (CannotProbe, NoStart) as error:
        return TailProbe.unresolved(str(error)), None, math.nan


def prior_result(
    target: Target,
    tail: Tail,
    chain: Chain | OutOfScope,
    values: np.ndarray,
    estimate: TailEstimate,
    *,
    unprobed: str,
    seed: Any,
    progress: bool,
) -> SiteResult:
    """`values` are the target's draws, `(draw, unit)`. `unprobed` is any reason not to probe it."""
    law, moments, side = _exact(law_of, chain), _exact(moments_of, chain), target.side
    probe, survival, onset = TailProbe.unresolved(unprobed), None, math.nan
    if not unprobed:
        probe, survival, onset = probed(target, seed, progress, with_curve=law is None)
    if law is not None:
        exact, answers = law.tail_curve(tail.beta, side), exact_answers(law, side)
        return SiteResult(tail, probe, estimate, answers, exact, exact.log10_onset(tail.beta))
    if survival and is_contradicted(survival, OUTWARD[side](values[:, 0])):
        survival, onset = None, math.nan
    beta = probe.beta if probe.resolved else tail.beta
    curve = survival.tail_curve() if survival else None
    answers = measured_answers(values, side, probe, survival, moments, not beta > 0)
    return SiteResult(tail, probe, estimate, answers, curve, onset)


def _exact(closed_form: Callable[[Chain], Any], chain: Chain | OutOfScope) -> Any:
    with suppress(OutOfScope):
        return closed_form(chain) if isinstance(chain, Chain) else None
    return None
