"""`check`: survey, predict, draw, fit, probe."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from bnnprior.analysis.advice.problems import in_order
from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.blanks import (
    blank_groups,
    blank_posterior,
    blank_result,
    blank_survey,
    reasons_in,
)
from bnnprior.analysis.job import Request
from bnnprior.analysis.outcome_tails import outcome_tails
from bnnprior.analysis.review import review
from bnnprior.analysis.survey.observation import Observation
from bnnprior.analysis.survey.priors import priors_of
from bnnprior.analysis.survey.survey import Survey
from bnnprior.analysis.threads import one_blas_thread
from bnnprior.arguments import Index, Side, site_names, whole_number
from bnnprior.budget import Budget
from bnnprior.draws.posterior.mismatch import columns_have_moved
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.training import source_of, verify
from bnnprior.estimators.estimate import Estimator, require_draws
from bnnprior.estimators.thresholds import DEFAULT_METHOD
from bnnprior.findings import Finding
from bnnprior.graph.cautions import notes_on_factors, warn
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.inference_data import container
from bnnprior.tails.rules.fact import IDENTICALLY_ZERO
from bnnprior.workflow.report import Report

_CORES_FOR_BOTH = 4  # on fewer, work on the tails would hold up advice that is awaited


def check(
    model: Callable[..., Any],
    *args: Any,
    draws: int | None = None,
    budget: float = 1,
    seed: Any = 0,
    posterior: Any = None,
    probe: bool = True,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    side: Side = "both",
    method: str = DEFAULT_METHOD,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
    fit_args: Sequence[Any] | None = None,
    fit_kwargs: Mapping[str, Any] | None = None,
    on_advice: Callable[[Report], Any] | None = None,
) -> Report:
    """What a prior does to the predictions and the units on this data, and what to change.

    The report also sets each site's tail by theory beside the probe's measurement and the draws.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it. Pass y as for a fit.
        draws: For the tails: a million, or fewer if that would take long. The tables over all
            inputs take at most 4,000. The report says how many.
        budget: Multiplies the work that each part may take: 0.1 is quick and rough, and 10 gives a
            large model more draws, rows and probes.
        seed: An int or a JAX key.
        posterior: As in `sample_units`. The report then sets it beside the prior.
        probe: Measure β itself. Without that, every verdict is `unresolved`.
        sites: Those whose tails are described, by default the deterministic ones or else the layers
            found. `"all"` gives both, which the table of layers always has.
        index: The element of each site to describe, the first by default. For a batch,
            `index=3` is the first unit at input 3. Exchangeable units are pooled with it.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        method: The estimator; see `estimate_tail`.
        progress: Show a progress bar on stderr.
        fit_args: With `fit_kwargs`, the arguments of the fit, if `*args` hold other data or no y.
        on_advice: Called as soon as the advice is known, with a report that has it and the tables
            over all inputs, but no tails yet. Try `print`.
    """
    estimator = Estimator(method=method, side=side)
    if draws is not None:
        require_draws(draws := whole_number("draws", draws))
    call = ModelCall.of(model, args, model_kwargs).within(Budget.of(budget))
    names = site_names(sites)
    fit = call.fitted_on(fit_args, fit_kwargs)
    if fit and posterior is None:
        raise ValueError("fit_args and fit_kwargs describe a fit. Pass its result as posterior.")
    if call.input is not None:  # a frame that is passed as it is has its columns picked by name
        require_same_columns(args, fit_args or ())
    request = Request(
        names, index, draws, estimator, probe, seed, progress, with_new_inputs=not fit
    )
    with one_blas_thread(), Analysis(call, request, source_of(posterior, call, fit)) as analysis:
        report = _report_of(analysis, on_advice)
    settings: dict[str, Any] = {
        "draws": analysis.plan.draws,
        "seed": seed_entropy(seed),
        "probe": probe,
    }
    settings |= {"sites": names, "budget": None if budget == 1 else budget}
    settings |= {"index": index, "side": side, "method": method}
    elided = {"model_kwargs": model_kwargs or None, "posterior": posterior}
    elided |= {"fit_args": fit_args, "fit_kwargs": fit_kwargs or None}
    return replace(report, recipe=recipe("check", call, settings, elided))


def _report_of(analysis: Analysis, on_advice: Callable[[Report], Any] | None) -> Report:
    prior, plan = analysis.prior, analysis.plan
    # A posterior that does not fit the model is refused before any work.
    on_the_fit = [] if analysis is prior else _doubts_on_the_fit(analysis)
    subject, unknown = prior.subject, reasons_in(prior.subject)
    warn([*subject.cautions, *map(subject.fault_in, subject.outcomes)], stacklevel=3)
    require_live_input(prior)
    prior.sampler.require_room(plan.windows, plan.draws)
    if not on_advice or (os.cpu_count() or 1) >= _CORES_FOR_BOTH:
        prior.tails.start()
    problems, survey = prior.problems(), blank_survey(_full_survey(prior), unknown)
    after = None
    if analysis is not prior:
        prior.tails.wait()
        after = blank_posterior(review(analysis), unknown)
        problems = in_order(after.fit.problems + problems)
    advised = Report(
        title=f"{analysis.call.name}: {plan.draws:,} prior draws",
        idata=None,
        tails={},
        estimates={},
        survey=survey,
        problems=problems,
        advice=[problem.advice for problem in problems],
    )
    if on_advice:
        with tqdm.external_write_mode(nolock=True):
            on_advice(advised)
    prior.tails.start()
    line = None if unknown else prior.line
    prior.tails.wait()
    results = {
        name: blank_result(result, unknown[name]) if name in unknown else result
        for name, result in prior.tails.results.items()
    }
    groups = prior.surveyor.groups(prior.tallies) | prior.tails.groups
    if analysis is not prior:
        groups |= analysis.tails.groups
        on_the_fit += analysis.tails.allowance.notes
    factors = notes_on_factors(prior.sampler.graph)
    if prior.sampler.graph.prior_factors and unknown.keys() & subject.columns:
        warn(factors, stacklevel=3)
    on_the_model = [*factors, *subject.cautions, *subject.notes, *on_the_fit]
    return replace(
        advised,
        idata=container(blank_groups(groups, unknown)),
        tails={name: result.tail for name, result in results.items()},
        estimates={name: result.estimate for name, result in results.items()},
        results=results,
        draws=plan.draws,
        notes=(*map(str, [*plan.notes, *_on_the_survey(prior), *on_the_model]),),
        cautions=(*map(str, filter(None, [*on_the_model, plan.batch.note])),),
        posterior=after,
        survey=replace(survey, line=line),
    )


def _doubts_on_the_fit(after: Analysis) -> list[Finding]:
    source, sampler = after.source, after.sampler
    doubts = source.examine(sampler.call, sampler.sites)
    verify(source, after.call, sampler.call, after.plan.windows)
    warn([source.training.doubt], stacklevel=4)
    if source.training.is_held_out:
        doubts.insert(0, Finding("fit.held_out"))
    if isinstance(source, StoredSource) and source.trained.used:
        doubts.append(Finding("fit.retrained"))
    return [*filter(None, [source.training.doubt]), *doubts]


def _full_survey(prior: Analysis) -> Survey:
    """The survey with the tables that only a report shows."""
    predictive = prior.survey.predictive.join(outcome_tails(prior.subject))
    return replace(prior.survey, predictive=predictive, priors=priors_of(prior.subject))


def _on_the_survey(prior: Analysis) -> Iterator[Finding]:
    """Notes on what its figures rest on."""
    survey, subject = prior.survey, prior.subject
    yield from survey.on_evidence
    if prior.surveyor.is_scant:
        yield Finding("survey.scant", basis=survey.basis)
        if survey.rows < survey.total_rows:
            yield Finding("survey.few_inputs")
    if prior.line and prior.line.is_thinned:
        functions, points = prior.line.values.shape
        yield Finding("survey.thin_line", functions=functions, points=points)
    for outcome in subject.outcomes:
        if Observation(outcome, subject).is_selected:
            yield Finding("outcome.selected", outcome.name)


def recipe(
    function: str, call: ModelCall, settings: Mapping[str, Any], elided: Mapping[str, Any]
) -> str:
    lines, arguments = [f"# model: {call.name}"], ["model"]
    if call.input is not None:
        lines.append(f"# x: shape {call.input.shape}, saved in draws.nc as far as it was drawn")
    arguments += ["x", *["..."] * (len(call.args) - 1)] if call.args else []
    arguments += [f"{name}={value!r}" for name, value in settings.items() if value is not None]
    arguments += [f"{name}=..." for name, value in elided.items() if value is not None]
    return "\n".join([*lines, f"bnnprior.{function}({', '.join(arguments)})"])


def require_same_columns(args: Sequence[Any], fit_args: Sequence[Any]) -> None:
    for pair in zip(args, fit_args, strict=False):
        given, trained = (list(getattr(frame, "columns", [])) for frame in pair)
        if columns_have_moved(given, trained):
            raise ValueError(
                f"The input has the columns {given}, but the fit had {trained}. Give them in the "
                "order of the fit."
            )


def require_live_input(prior: Analysis) -> None:
    batch = prior.plan.batch
    if (x := batch.sampler.call.input) is None:
        return
    element = max(batch.elements.values(), key=len)
    described = x[element[: min(x.ndim, len(element)) - 1]] if batch.has_rows else x
    if not described.any() and all(
        tail == IDENTICALLY_ZERO for tail in prior.tails.theory.values()
    ):
        raise ValueError(
            "The described input, by default the first, is all zeros, so every unit is 0 and has "
            "no tail. Choose another with index or --index, or give the layers a bias."
        )
