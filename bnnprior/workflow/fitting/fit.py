"""`fit`: sample the posterior, and check it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.job import Request
from bnnprior.analysis.survey.subject import Subject
from bnnprior.arguments import Index, site_names
from bnnprior.budget import Budget
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.findings import Finding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_entropy
from bnnprior.workflow.adaptation import Adaptive
from bnnprior.workflow.checking import check, recipe, require_live_input, require_same_columns
from bnnprior.workflow.fitting.keeping import with_the_fit
from bnnprior.workflow.fitting.running import (
    ACCEPTANCE,
    DRAWS,
    FitOptions,
    Fitted,
    Inference,
    require_same_latent,
    run_fit,
    subject_to_fit,
)
from bnnprior.workflow.report import Report

_PRIOR_DRAWS = 20_000


def fit(
    model: Callable[..., Any],
    *args: Any,
    held_out: Sequence[Any] | None = None,
    inference: Inference = "auto",
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    target_accept_prob: float = ACCEPTANCE,
    budget: float = 1,
    seed: Any = 0,
    probe: bool = True,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> Report:
    """Fit a model with NumPyro's NUTS, or a large one with a guide, and check the posterior.

    The report's title and first advice say so if the chains did not mix. `report.idata` holds the
    draws and the sampler's statistics, and `report.save` writes them with the rest.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it, with y among them.
        held_out: The model's arguments for other rows, such as `(x_test, y_test)`, to judge the fit
            on. Without them it is judged by leaving each row out in turn, where that is reliable.
        inference: `"nuts"` or `"guide"`. By default a guide is used past 50,000 latent values, or
            where NUTS would take over about half an hour or cannot run the model.
        chains: They run side by side, on all cores or devices.
        draws: In all chains together. By default 1,000 are kept, and the chains go on until they
            have mixed or the budget is spent.
        warmup: Steps in each chain; by default as many as it keeps, from 150 to 1,000.
        target_accept_prob: As in NumPyro. A higher one takes smaller steps, of which fewer diverge.
        budget: Multiplies the work: how far chains may go on, and a guide's steps.
        seed: An int or a JAX key.
        probe: With `sites` and `index`, as in `check`.
        progress: Show progress bars on stderr.
    """
    options = FitOptions(inference, chains, draws, warmup, seed, progress, target_accept_prob)
    call = ModelCall.of(model, args, model_kwargs).within(Budget.of(budget))
    subject = subject_to_fit(call)
    shown = call if held_out is None else _at_held_out(subject, args, held_out)
    _refuse_now(shown, Request(site_names(sites), index, probe=False))
    fitted = run_fit(subject, options)
    of_fit: dict[str, Any] = {"fit_args": args, "fit_kwargs": model_kwargs} if held_out else {}
    settings: dict[str, Any] = {"seed": seed, "probe": probe, "sites": sites, "index": index}
    report = check(
        model,
        *(held_out or args),
        posterior=fitted.posterior,
        draws=_PRIOR_DRAWS if isinstance(fitted.posterior, StoredDraws) else max(draws or 0, DRAWS),
        budget=budget,
        progress=progress,
        model_kwargs=model_kwargs,
        **settings,
        **of_fit,
    )
    settings |= {"seed": seed_entropy(seed), "budget": None if budget == 1 else budget}
    settings |= {"inference": inference, "chains": chains, "draws": draws, "warmup": warmup}
    settings |= {"target_accept_prob": target_accept_prob}
    elided = {"held_out": held_out, "model_kwargs": model_kwargs or None}
    return replace(
        _of_the_fit(report, fitted, call, seed), recipe=recipe("fit", call, settings, elided)
    )


def _at_held_out(subject: Subject, args: Sequence[Any], held_out: Any) -> ModelCall:
    call = subject.call
    if not (isinstance(held_out, tuple | list) and 0 < len(held_out) == len(call.args)):
        raise TypeError(
            f"held_out must be a tuple of {len(call.args)} arguments for the model, such as "
            f"(x_test, y_test); got {held_out!r:.60}."
        )
    for name, value in call.kwargs.items():
        if getattr(value, "shape", ())[:1] == (subject.rows,):
            raise ValueError(
                f"The keyword {name!r} has the training rows, and held_out replaces only the "
                "positional arguments. Pass it as one of those."
            )
    unseen = ModelCall.of(call.model, held_out, call.kwargs).within(call.budget)
    if unseen.input is not None:
        require_same_columns(held_out, args)
    require_same_latent(subject_to_fit(unseen), subject)
    return unseen


def _refuse_now(call: ModelCall, request: Request) -> None:
    """Raise what `check` would, before the fit is run and would be lost."""
    with Analysis(call, request) as prior:
        require_live_input(prior)


def _of_the_fit(report: Report, fitted: Fitted, call: ModelCall, seed: Any) -> Report:
    """The report, with how the fit was run and whether it is an answer."""
    assert report.posterior is not None
    after, (idata, on_the_draws) = report.posterior, with_the_fit(report.idata, fitted.source, seed)
    left = call.model.structures if isinstance(call.model, Adaptive) else []
    notes = (*fitted.notes, *left, *on_the_draws, *after.fit.notes)
    if after.fit.mixing.empty and fitted.mixing_failed:  # too large for the report to judge
        after = replace(after, fit=replace(after.fit, predictions_mixed=False))
    if not after.fit.predictions_mixed:
        title = Finding("title.not_mixed", model=call.name)
    elif any(problem.code == "not_mixed" for problem in report.problems):
        title = Finding("title.rough", model=call.name)
    else:
        title = Finding(
            "title.fitted", model=call.name, how="a guide" if after.is_guide else "NUTS"
        )
    return replace(
        report,
        title=str(title),
        idata=idata,
        posterior=replace(after, fit=replace(after.fit, notes=notes)),
        is_fit=True,
        guide=None if isinstance(fitted.posterior, StoredDraws) else fitted.posterior,
    )
