"""`tune`: from the evidence, or from wishes on the report's figures, back to a prior."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tqdm.auto import tqdm

from bnnprior.analysis.evidence.roles import has_data
from bnnprior.analysis.survey.survey import PARTS
from bnnprior.arguments import whole_number
from bnnprior.budget import Budget
from bnnprior.fitting.from_data import FromData
from bnnprior.graph.inputs import ModelCall
from bnnprior.workflow.tuning.keywords import Ranges
from bnnprior.workflow.tuning.to_data import to_the_evidence
from bnnprior.workflow.tuning.to_wishes import Tuner
from bnnprior.workflow.tuning.trials import Targets
from bnnprior.workflow.tuning.tuned import Tuned


def tune(
    model: Callable[..., Any],
    *args: Any,
    targets: Targets | None = None,
    over: Ranges | None = None,
    per_input: bool = False,
    draws: int | None = None,
    budget: float = 1,
    seed: Any = 0,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> Tuned:
    """Stretch each prior about its centre, to the scales that the data support.

    With y it maximises the evidence, so the tuned prior has seen y: pass the training rows only.
    Without y, or with `targets`, each layer gets scale 1 where nothing else is wished. No prior
    changes its family. A wish out of reach raises a ValueError with the range in reach.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it. Pass y as for a fit.
        targets: By site, wishes on columns of the report, such as `{"y": {"confidence": 0.3}}`.
            Each replaces the default of the last layer before its site. None in place of a
            site's wishes leaves that layer as it is, and `{}` asks for the defaults alone.
        over: Ranges for keyword arguments of the model, such as `{"shape": (0.3, 4)}`. These are
            tuned instead, and `targets` are then the only wishes.
        per_input: Let the evidence give each input column a factor too.
        draws: At most this many for each trial of a wish, and for the table.
        budget: Multiplies the work that it may take, as in `check`.
        seed: An int or a JAX key.
        progress: Show a progress bar on stderr.
    """
    draws = None if draws is None else whole_number("draws", draws, least=2 * PARTS)
    call = ModelCall.of(model, args, model_kwargs).within(Budget.of(budget))
    with tqdm(desc="tuning", unit="trial", leave=False, delay=0.5, disable=not progress) as bar:
        tuned = _tuned(Tuner(call, draws, seed, bar.update), targets, over, per_input)
    if not tuned.has_seen_y:
        return tuned
    options: dict[str, Any] = {
        "targets": targets,
        "over": over,
        "per_input": per_input,
        "draws": draws,
    }
    again = partial(_tuned_model, **options, budget=budget, seed=seed)
    return replace(tuned, model=FromData(tuned.model, model, again))


def _tuned(tuner: Tuner, targets: Targets | None, over: Ranges | None, per_input: bool) -> Tuned:
    first = tuner.trial(tuner.call.model) if over is None else None
    if first and targets is None and has_data(first.subject):
        return to_the_evidence(first, per_input, tuner.tick)
    if per_input:
        raise ValueError(
            "per_input=True takes its factors from the evidence. Pass y, and leave out targets "
            "and over."
        )
    if first:
        return tuner.by_factors(first, targets or {})
    return tuner.by_keywords(targets, over or {})


def _tuned_model(model: Callable[..., Any], *args: Any, **options: Any) -> Callable[..., Any]:
    return tune(model, *args, progress=False, **options).model
