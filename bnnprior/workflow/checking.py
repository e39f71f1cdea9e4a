"""`check`: survey, predict, draw, fit, probe."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bnnprior.analysis.advice.outcomes import fault_in
from bnnprior.analysis.advice.problems import in_order
from bnnprior.analysis.after_data import PosteriorCheck
from bnnprior.analysis.blanks import (
    blank_groups,
    blank_posterior,
    blank_result,
    blank_survey,
    reasons_in,
)
from bnnprior.analysis.plan import Plan, make_plan
from bnnprior.analysis.probes import Probes, spread_over, start_site
from bnnprior.analysis.review import FitSurveyor
from bnnprior.analysis.survey.new_inputs import NewInputs
from bnnprior.analysis.surveying import full_survey, subject_of
from bnnprior.arguments import Index, Side, site_names, whole_number
from bnnprior.budget import Budget
from bnnprior.draws.labelling import draw_labelled
from bnnprior.draws.posterior.mismatch import columns_have_moved
from bnnprior.estimators.estimate import Estimator, require_draws
from bnnprior.estimators.table import estimate_sites, site_values
from bnnprior.estimators.thresholds import DEFAULT_METHOD
from bnnprior.graph.cautions import notes_on_factors, warn
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.graph.trace import trace_model
from bnnprior.inference_data import container
from bnnprior.priors.tail import Tail
from bnnprior.tails.exact.chain import chains_of
from bnnprior.tails.rules.fact import IDENTICALLY_ZERO
from bnnprior.workflow.report import Report

_TOO_MANY = "Only {} sites are probed. Name the ones you want in sites, or raise the budget."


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
        _require_same_columns(args, fit_args or ())
    after = None if posterior is None else PosteriorCheck(call, posterior, fit)
    x, trace = call.input, after.trace if after else trace_model
    line = NewInputs.of(call, len(x), trace) if x is not None and x.ndim > 1 and not fit else None
    plan = make_plan(call, trace, names, draws, index, line)
    settings: dict[str, Any] = {"draws": plan.draws, "seed": seed_entropy(seed), "probe": probe}
    settings |= {"sites": names, "budget": None if budget == 1 else budget}
    elided = {"model_kwargs": model_kwargs or None, "posterior": posterior}
    elided |= {"fit_args": fit_args, "fit_kwargs": fit_kwargs or None}
    recipe = _recipe(call, settings | {"index": index, "side": side, "method": method}, elided)
    if after:
        after.prepare(plan)
    sampler, options = plan.batch.sampler, dict[str, Any](seed=seed, progress=progress)
    targets, tails = plan.targets(sampler.graph, side), plan.tails(sampler.graph, side)
    _require_live_input(plan, tails)
    chains, finish = chains_of([*targets.values()]), {}
    chosen, not_probed = list[str](), "The probe was not run."
    if probe:
        chosen = list(tails) if names else spread_over(list(tails), call.budget.probed_sites)
        not_probed = _TOO_MANY.format(len(chosen))
    subject = subject_of(call, plan.batch, names, seed)
    warn(cautions := [*subject.cautions])
    warn(filter(None, (fault_in(subject, outcome) for outcome in subject.outcomes)))
    if x is not None and x.ndim == 1 and not fit:
        line = NewInputs.of(call, subject.rows, trace)
    with Probes(call.budget, **options) as probes:
        for name, target in targets.items():
            why_not = "" if name in chosen else not_probed
            finish[name] = start_site(target, tails[name], chains[name], probes, why_not)
        survey, advice, predicted, savings = full_survey(call, subject, line, draws, **options)
        beside = after.hyperparameters if after else []
        groups, _ = draw_labelled(
            sampler, plan.windows, draws=plan.draws, rows=plan.row, beside=beside, **options
        )
        results = {}
        for name, estimate in estimate_sites(groups["prior"], estimator, index=plan.index).items():
            values = site_values(groups["prior"], name, plan.index, None)
            results[name] = finish[name](values, estimate)
    factors, unknown = notes_on_factors(sampler.graph), reasons_in(subject)
    warn(factors if sampler.graph.prior_factors and unknown.keys() & subject.columns else ())
    compared, notes = None, (*plan.notes, *savings, *factors, *cautions, *subject.notes)
    if after:
        compared, more = after.run(results, groups["prior"], chosen, estimator, **options)
        groups, notes = groups | more, (*notes, *filter(None, [after.sampler.note]))
        cautions.append(after.sampler.note)
        surveyor = FitSurveyor(after.of_subject, trace, subject, survey, seed, after.other_model)
        fitted = surveyor.run(after.fit, line, after.sampler.diverging, progress)
        compared = blank_posterior(replace(compared, fit=fitted), unknown)
        advice = in_order(compared.fit.advice + advice)
    results |= {
        name: blank_result(results[name], unknown[name]) for name in unknown.keys() & results
    }
    return Report(
        title=f"{call.name}: {plan.draws:,} prior draws",
        idata=container(blank_groups(predicted | groups, unknown)),
        tails={name: result.tail for name, result in results.items()},
        estimates={name: result.estimate for name, result in results.items()},
        findings=results,
        notes=notes,
        posterior=compared,
        recipe=recipe,
        survey=blank_survey(survey, unknown),
        cautions=(*filter(None, [*factors, *cautions, *subject.notes, plan.batch.note]),),
        advice=advice,
    )


def _recipe(call: ModelCall, settings: Mapping[str, Any], elided: Mapping[str, Any]) -> str:
    lines, arguments = [f"# model: {call.name}"], ["model"]
    if call.input is not None:
        lines.append(f"# x: shape {call.input.shape}, saved in draws.nc as far as it was drawn")
    arguments += ["x", *["..."] * (len(call.args) - 1)] if call.args else []
    arguments += [f"{name}={value!r}" for name, value in settings.items() if value is not None]
    arguments += [f"{name}=..." for name, value in elided.items() if value is not None]
    return "\n".join([*lines, f"bnnprior.check({', '.join(arguments)})"])


def _require_same_columns(args: Sequence[Any], fit_args: Sequence[Any]) -> None:
    for pair in zip(args, fit_args, strict=False):
        given, trained = (list(getattr(frame, "columns", [])) for frame in pair)
        if columns_have_moved(given, trained):
            raise ValueError(
                f"The input has the columns {given}, but the fit had {trained}. Give them in the "
                "order of the fit."
            )


def _require_live_input(plan: Plan, tails: Mapping[str, Tail]) -> None:
    x = plan.batch.sampler.call.input
    if x is None or any(tail != IDENTICALLY_ZERO for tail in tails.values()):
        return
    element = max(plan.batch.elements.values(), key=len)
    if not (x[element[: min(x.ndim, len(element)) - 1]] if plan.batch.has_rows else x).any():
        raise ValueError(
            "The described input, by default the first, is all zeros, so every unit is 0 and has "
            "no tail. Choose another with index or --index, or give the layers a bias."
        )
