"""`adaptive`: a model whose fit learns each layer's scale and tail."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats
from tqdm.auto import tqdm

from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.evidence.roles import has_data
from bnnprior.budget import Budget
from bnnprior.findings import Finding
from bnnprior.fitting.from_data import FromData
from bnnprior.fitting.learned_priors import (
    BETA,
    LOG_SCALE,
    Latitude,
    StartingPrior,
    WithLearnedPriors,
)
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Site
from bnnprior.graph.plain_layers import structure_of
from bnnprior.graph.scans import without_steps
from bnnprior.precision import float64
from bnnprior.priors.anatomy import inherits_wrongly, unwrap
from bnnprior.priors.stretching import centre_of
from bnnprior.render import layout
from bnnprior.render.layout import Section, number, printable
from bnnprior.workflow.tuning.levers import adjustable
from bnnprior.workflow.tuning.to_wishes import Tuner
from bnnprior.workflow.tuning.tuned import Rescaling

_LEAST_BETA, _MOST_BETA = 0.1, 10
# Of a scale's logarithm. Twice the first made NUTS several times slower, and predicted no better.
_ABOUT_THE_EVIDENCE, _WITHOUT_EVIDENCE = 0.5, 1.0
_DRAWS_FOR_QUARTILES = 2000


def adaptive(
    model: Callable[..., Any],
    *args: Any,
    beta: float | tuple[float, float] = (0.3, 2),
    factor: float = 30,
    budget: float = 1,
    seed: Any = 0,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> "Adaptive":
    """The same model, with a scale and a tail parameter β for each layer that a fit will learn.

    The weights `w` become `SinhArcsinh`, about their old centre, with the new sites `w_beta` and
    `w_log_scale`. NUTS and SVI see them through the standard normals `w_normal`. The scales start
    from those of `tune`, so pass the training rows only. A layer whose prior is hierarchical,
    correlated or otherwise structured is left as it is; print the result to see which.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it. Pass y as for a fit.
        beta: The limits of each β, or one number to fix it: 2 learns the scales alone.
        factor: Each scale stays within this factor of its start; 1 fixes it.
        budget: Multiplies the work of finding the start, as in `tune`.
        seed: An int or a JAX key.
        progress: Show a progress bar on stderr.
    """
    limits = _limits_of(beta)
    if not (isinstance(factor, Real) and 1 <= float(factor) < math.inf):
        raise ValueError(f"factor must be a finite number of at least 1, got {factor!r}.")
    call = ModelCall.of(model, args, model_kwargs).within(Budget.of(budget))
    with tqdm(desc="tuning", unit="trial", leave=False, delay=0.5, disable=not progress) as bar:
        tuner = Tuner(call, None, seed, bar.update)
        first = tuner.trial(model)
        plain, left = _sorted_layers(first)
        tuned, origin = _start(tuner, first, left)
        sites = tuner.trial(tuned).subject.graph.sites
    starts = {name: _starting_prior(sites[name]) for name in plain}
    spread = _ABOUT_THE_EVIDENCE if origin.code == "adaptive.by_evidence" else _WITHOUT_EVIDENCE
    learned = WithLearnedPriors(tuned, starts, Latitude(limits, factor, spread))
    again = partial(adaptive, beta=beta, factor=factor, budget=budget, seed=seed, progress=False)
    result = Adaptive(learned, call, again if has_data(first.subject) else None, left, origin)
    if not plain:
        nothing = Finding("adaptive.nothing", reasons=" ".join(result.notes))
        warnings.warn(str(nothing), RuntimeWarning, stacklevel=2)
    return result


class Adaptive(FromData):
    """The result of `adaptive`: a NumPyro model. Print it to see what a fit will learn.

    Attributes:
        table: A row for each adapted site, with the `sd` that its weights start from.
        left: By site, why a layer's prior was left as it is.
        notes: The same in sentences.
    """

    def __init__(
        self,
        model: WithLearnedPriors,
        call: ModelCall,
        make: Callable[..., Any] | None,
        left: Mapping[str, Finding],
        origin: Finding,
    ) -> None:
        super().__init__(model, call.model, make)
        self.__name__, self._origin, self._latitude = (
            f"{call.name}, adaptive",
            origin,
            model.latitude,
        )
        left = {without_steps(site): why for site, why in left.items()}
        self.left = {site: str(why) for site, why in left.items()}
        self.structures = [Finding("adaptive.left", at, structure=why) for at, why in left.items()]
        sds = {site: np.sqrt(np.mean(np.square(at.sd))) for site, at in model.starts.items()}
        self.table = pd.DataFrame({"sd": sds}, dtype=float).rename_axis("site")

    @property
    def notes(self) -> list[str]:
        return [*map(str, self.structures)]

    def __repr__(self) -> str:
        (low, high), factor, _ = self._latitude
        cells = {
            "weights": self.table.index.map(printable),
            "sd at the start": self.table["sd"].map(number),
            "within a factor of": f"{factor:g}",
            "β": f"{low:g} to {high:g}" if low < high else f"{low:g}",
        }
        notes = [*map(printable, [*self.notes, str(self._origin)])]
        tables = [pd.DataFrame(cells)] if len(self.table) else []
        return layout.as_text(Section(printable(self.__name__), tables, {"Notes": notes}))


def _limits_of(beta: Any) -> tuple[float, float]:
    ends = np.asarray(beta)
    if ends.dtype.kind in "iuf" and ends.shape in ((), (2,)):
        low, high = np.broadcast_to(ends, 2).astype(float).tolist()
        if _LEAST_BETA <= low <= high <= _MOST_BETA:
            return low, high
    raise ValueError(
        f"beta must be a number from {_LEAST_BETA} to {_MOST_BETA}, or a rising pair of them such "
        f"as (0.3, 2); got {beta!r}."
    )


def _sorted_layers(first: Analysis) -> tuple[list[str], dict[str, Finding]]:
    """The weights' sites that are plain, and the structure of each of the others."""
    graph, layers = first.subject.graph, first.subject.layers.values()
    if not layers:
        raise ValueError(
            "The model has no layer to adapt: nothing is multiplied by a sampled weight."
        )
    left = {at.weight_site: why for at in layers if (why := structure_of(graph, at))}
    plain = [*dict.fromkeys(at.weight_site for at in layers if at.weight_site not in left)]
    for name in (site + ending for site in plain for ending in (BETA, LOG_SCALE)):
        if name in graph.sites:
            raise ValueError(f"adaptive needs the name {name!r} for a site. Rename the model's.")
    return plain, left


def _start(
    tuner: Tuner, first: Analysis, left: Mapping[str, Finding]
) -> tuple[Callable[..., Any], Finding]:
    """The model as `tune` would leave it, but for the structured layers; and on what basis."""
    model, subject = tuner.call.model, first.subject
    kept = {name: at for name, at in subject.layers.items() if at.weight_site in left}
    if not has_data(subject):
        targets: Any = dict.fromkeys(kept.keys() & adjustable(subject).keys())
        if kept.keys() != subject.layers.keys():
            model = tuner.by_factors(first, targets).model
        return model, Finding("adaptive.by_convention")
    sites = frozenset[str]().union(*(at.weight.sources for at in kept.values()))
    evidence = first.asked(with_evidence=True, kept=sites, tick=tuner.tick).evidence
    assert evidence is not None
    if evidence.why_not:
        return model, Finding("adaptive.as_written", cause=evidence.why_not)
    settings = evidence.mending.settings if evidence.mending else {}
    return Rescaling.of(settings, subject.graph).applied(model), Finding("adaptive.by_evidence")


def _starting_prior(site: Site) -> StartingPrior:
    law = unwrap(site.fixed_distribution())
    with float64():
        return StartingPrior(_compact(centre_of(law)), _compact(_sd_of(law)))


def _sd_of(law: Any) -> np.ndarray:
    """Where it has no known variance, that of the Gaussian with the same quartiles."""
    with suppress(NotImplementedError):
        if not inherits_wrongly(law, "variance") and np.isfinite(law.variance).all():
            return np.sqrt(law.variance)
    draws = law.sample(jax.random.key(0), (_DRAWS_FOR_QUARTILES,))
    return stats.iqr(np.asarray(draws), axis=0, scale="normal")


def _compact(values: Any) -> Any:
    array = np.array(values, float)
    return array if np.ptp(array) else float(array.flat[0])
