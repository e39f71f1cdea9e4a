"""`probe_tail` and `probe_survival`."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, get_args

import numpy as np
from tqdm.auto import tqdm

from bnnprior.arguments import Group, Index, Side, check_choice, check_group
from bnnprior.findings import Finding
from bnnprior.graph.cautions import about, cautions_of, warn, without_draws
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.tails.chains.ladder import LEVELS, NoStart, climb
from bnnprior.tails.chains.reading import read_tail
from bnnprior.tails.chains.survival import SurvivalProbe, survival_below, without_curve
from bnnprior.tails.chains.unit import Unit
from bnnprior.tails.measurement import CannotProbe, Method, TailProbe, combined
from bnnprior.tails.probe_after_data import probe_posterior
from bnnprior.tails.rays.reading import measure_growth

_MOST_EFFORT = 1000
_MOST_WORK_FOR_A_BOUND = 2e5  # of one evaluation, in normal draws


def probe_tail(
    model: Callable[..., Any],
    *args: Any,
    site: str,
    seed: Any = 0,
    index: Index = None,
    side: Side = "both",
    group: Group = "prior",
    fit_args: Sequence[Any] | None = None,
    fit_kwargs: Mapping[str, Any] | None = None,
    method: Method = "auto",
    effort: float = 1,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> TailProbe:
    """Measure a unit's β under the prior, or under the posterior given the training data.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        site: A deterministic or latent site.
        seed: An int or a JAX key.
        index: The element of the site, the first by default.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        group: Under `"prior"`, data have no effect, and a factor on the weights leaves the
            probe unresolved. `"posterior"` keeps both.
        fit_args: With `fit_kwargs`, the training data, if the unit is wanted at other inputs.
        method: `"growth"` compares the unit's growth along a ray with its ceiling, in about a
            second. `"chains"` samples ever further out, and needs continuous latent sites.
            `"auto"` adds chains to growth if that leaves a doubt, or to find a small unit's bound.
        effort: Work this many times longer, for a probe that comes back unresolved.
        progress: Show a progress bar on stderr.
    """
    rng, effort = generator(seed), _check_effort(effort)
    check_group(group)
    check_choice("method", method, get_args(Method))
    call = ModelCall.of(model, args, model_kwargs)
    fit = call.fitted_on(fit_args, fit_kwargs)
    if fit is not None and group == "prior":
        raise ValueError('fit_args and fit_kwargs are for a posterior. Add group="posterior".')
    target = Target.of(trace_model(call), site, index, side)

    def by_chains(unit: Unit) -> TailProbe:
        with progress_bar(f"probing {site!r}", len(LEVELS), progress) as bar:
            try:
                return read_tail(climb(unit, generator(seed), effort, bar.update))
            except NoStart as error:
                return TailProbe.unresolved(str(error))

    def under_prior() -> TailProbe:
        if method == "chains":
            return by_chains(Unit.of(target))
        growth = measure_growth(target, generator(seed), effort).finished()
        if method == "auto" and (growth.is_in_doubt or growth.probe.beta == math.inf):
            with suppress(CannotProbe):
                unit = Unit.of(target)
                if growth.is_in_doubt or unit.work <= _MOST_WORK_FOR_A_BOUND:
                    return combined(growth.probe, by_chains(unit))
        return growth.probe

    if group == "posterior":
        fitted = target.graph if fit is None else trace_model(fit)
        return probe_posterior(target, fitted, rng, effort, under_prior)
    if reason := without_draws(target.graph, target.site.node):
        return TailProbe.unresolved(str(Finding("no_figure", cause=reason)))
    probe = under_prior()
    warn(about([target.site], cautions_of(target.graph)))
    return probe


def probe_survival(
    model: Callable[..., Any],
    *args: Any,
    site: str,
    down_to: float = 1e-100,
    side: Side = "right",
    seed: Any = 0,
    index: Index = None,
    effort: float = 1,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> SurvivalProbe:
    """Measure a unit's survival function under the prior, down to the probability `down_to`.

    The other arguments are those of `probe_tail`. The error falls with the root of `effort`.
    """
    if not (isinstance(down_to, Real) and 0 < float(down_to) < 1):
        raise ValueError(f"down_to must be a probability from 1e-323 to below 1, got {down_to!r}.")
    rng, effort = generator(seed), _check_effort(effort)
    target = Target.of(trace_model(ModelCall.of(model, args, model_kwargs)), site, index, side)
    if reason := without_draws(target.graph, target.site.node):
        return without_curve(str(Finding("no_figure", cause=reason)))
    unit = Unit.of(target)
    warn(about([target.site], cautions_of(target.graph)))
    with progress_bar(f"probing {site!r}", None, progress) as bar:
        try:
            ascent = climb(unit, rng, 1, bar.update)
        except NoStart as error:
            return without_curve(str(error))
        return survival_below(ascent, down_to, effort, bar.update)[0]


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(seed_entropy(seed))


def _check_effort(effort: Any) -> float:
    if not (isinstance(effort, Real) and 1 <= float(effort) <= _MOST_EFFORT):
        raise ValueError(f"effort must be a number from 1 to {_MOST_EFFORT}, got {effort!r}.")
    return float(effort)


def progress_bar(label: str, levels: int | None, shown: bool) -> tqdm:
    return tqdm(desc=label, total=levels, unit="level", leave=False, delay=0.5, disable=not shown)
