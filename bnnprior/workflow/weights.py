"""`estimate_weights`: the tails of a trained network's weights, and priors that match them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from tqdm.auto import tqdm

from bnnprior.arguments import ALL_SITES, Side, check_choice, site_names
from bnnprior.array_files import names_in, read_arrays
from bnnprior.estimators.best_prior import BestPrior, best_prior
from bnnprior.estimators.estimate import MIN_DRAWS, Estimator, TailEstimate
from bnnprior.estimators.table import MOST_POOLED_VALUES, tabulate
from bnnprior.estimators.thresholds import DEFAULT_METHOD
from bnnprior.files import StrPath
from bnnprior.render import layout, tails_text
from bnnprior.workflow.report import Report

_FEWEST_WEIGHTS = 10
_LARGEST_ATOM = 1 / 3  # the share of the weights that one value may have
_ADVICE_ON_DRAWS = re.compile(r" (Draw more|If [^.]*, pass centre(=0)?)\.$")
_NOT_FINITE = "The array {!r} must hold finite numbers. Choose others with sites."
_KEY = [
    "β describes the tail of one layer's weights, taken together: a Gaussian has 2, a Laplace law "
    "1; smaller is heavier. visible is the slope at probability 0.001, and fitted extrapolates.",
    "The 95% range takes the weights as independent. Trained ones are not, so it is too narrow.",
    "prior: the best fit by BIC, among priors centred on 0, to all the weights that are not 0. "
    "Their bulk decides it, so its β can differ from the tail's. Pass it to --prior, or the "
    "Python to prior=, without scaling.",
    "gain: its log likelihood over the best Gaussian's, for each weight. distance: the largest "
    "gap between its distribution function and the weights'; above 0.02 or so, no family fits.",
]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightsReport(Report):
    fits: dict[str, BestPrior]
    counts: dict[str, tuple[int, int]]  # of all weights, and of those that are 0

    @property
    def priors(self) -> dict[str, dist.Distribution]:
        """Each layer's best-fitting prior, ready for `prior=`."""
        return {name: fit.prior.distribution for name, fit in self.fits.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        table = tabulate(self.estimates).drop(columns="pooled_units")
        columns = ["weights", "zeros", "prior", "prior_code", "gain", "distance"]
        rows = [
            (*self.counts[name], str(fit.prior), fit.prior.code, fit.gain, fit.distance)
            for name, fit in self.fits.items()
        ]
        fits = pd.DataFrame(rows, table.index, columns)
        return self._beside_a_gaussian(
            pd.concat([table.drop(columns="warnings"), fits, table["warnings"]], axis=1)
        )

    def sections(self) -> list[layout.Section]:
        table, (tails,) = self.table, layout.blocks(self.table)
        tails.insert(1, "weights", table["weights"].map("{:,}".format))
        scores = {name: table[name].map("{:.3f}".format) for name in ("gain", "distance")}
        tables = [
            tails,
            tails[["site"]].assign(prior=table["prior"], **scores),
            tails[["site"]].assign(Python=table["prior_code"]),
        ]
        paragraphs = {
            "How to read it": _KEY,
            "Warnings": tails_text.warnings(table, self.estimates),
            "Notes": list(self.notes),
        }
        return [layout.Section(self.title, tables, paragraphs)]


def estimate_weights(
    weights: StrPath | Mapping[str, Any],
    *,
    sites: str | Iterable[str] | None = None,
    method: str = DEFAULT_METHOD,
    side: Side = "both",
    exceedances: int | None = None,
    progress: bool = True,
) -> WeightsReport:
    """Each layer's weight tail and best-fitting prior, as a `Report` that also has `.priors`.

    Args:
        weights: A .safetensors or .npz file, or a dict of arrays. Nested dicts, as Flax has
            them, give names joined by dots.
        sites: Only these arrays. By default, or with `"all"`, all that hold floats and have two
            axes or more, which leaves out biases and the statistics of normalisation layers. Masks
            and tables of indices are left out too.
        method: With `side` and `exceedances`, as in `estimate_tail`.
    """
    estimator = Estimator(method=method, side=side, exceedances=exceedances)
    names, is_file = site_names(sites), isinstance(weights, str | os.PathLike)
    if not (is_file or isinstance(weights, Mapping)):
        raise TypeError(
            f"weights must be a file or a dict of arrays, got {type(weights).__name__}."
        )
    if names == [ALL_SITES]:  # unless an array really has this name
        known = dict(_leaves(weights)) if isinstance(weights, Mapping) else names_in(Path(weights))
        names = names if ALL_SITES in known else None
    arrays = _leaves(weights) if isinstance(weights, Mapping) else read_arrays(Path(weights), names)
    seen, discrete, estimates, fits, counts = [], [], {}, {}, {}
    for name, stored in tqdm(arrays, unit=" arrays", leave=False, delay=0.5, disable=not progress):
        seen.append(name)
        array = np.asarray(stored)
        if not (name in names if names else _is_layer(array)):
            continue
        values = _nonzero(name, array)
        if not names and (_has_few_values(values) or np.all(values == np.rint(values))):
            discrete.append(name)
            continue
        _require_weights(name, array, values)
        estimates[name], fits[name] = _tail(values, estimator), best_prior(values)
        counts[name] = array.size, array.size - int(np.count_nonzero(array))
    for name in names or []:
        check_choice("array", name, seen)
    source = str(weights) if is_file else "The dict"
    if not fits:
        raise ValueError(
            f"{source} has no array of floats with two axes or more and {_FEWEST_WEIGHTS} values "
            "other than 0, masks and indices aside. Name the ones you want in sites: "
            f"{', '.join(seen[:30]) or 'none'}."
        )
    return WeightsReport(
        title=f"{source}: {sum(size for size, _ in counts.values()):,} weights",
        idata=None,
        tails={},
        estimates=estimates,
        fits=fits,
        counts=counts,
        recipe=f"bnnprior.estimate_weights({repr(source) if is_file else '...'}, sites={names}, "
        f"{method=}, {side=}, {exceedances=})",
        notes=_notes(0 if names else len(seen) - len(fits) - len(discrete), discrete, counts),
    )


def _leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_layer(array: np.ndarray) -> bool:
    is_float = array.dtype.kind in "fV" and jnp.issubdtype(array.dtype, jnp.floating)
    return is_float and array.ndim > 1 and int(np.count_nonzero(array)) >= _FEWEST_WEIGHTS


def _nonzero(name: str, array: np.ndarray) -> np.ndarray:
    """The non-zero weights in float64, thinned at random if they are very many."""
    if not np.can_cast(array.dtype, float, "same_kind") or np.isnan(array).any():
        raise ValueError(_NOT_FINITE.format(name))
    values = array[array != 0]
    if len(values) < _FEWEST_WEIGHTS:
        raise ValueError(
            f"A fit needs {_FEWEST_WEIGHTS} values other than 0, and the array {name!r} has "
            f"{len(values)}. Choose others with sites."
        )
    if len(values) > MOST_POOLED_VALUES:
        kept = np.random.default_rng(0).random(len(values), np.float32)
        values = values[kept < MOST_POOLED_VALUES / len(values)]
    return values.astype(float)


def _has_few_values(values: np.ndarray) -> bool:
    """As a mask has, whatever it is filled with, or a constant. No density describes these."""
    counts = np.unique_counts(values).counts
    return bool(len(counts) < _FEWEST_WEIGHTS or counts.max() > _LARGEST_ATOM * len(values))


def _require_weights(name: str, array: np.ndarray, values: np.ndarray) -> None:
    if np.isinf(array).any():
        raise ValueError(_NOT_FINITE.format(name))
    if _has_few_values(values):
        raise ValueError(
            f"A prior needs {_FEWEST_WEIGHTS} different values other than 0, none of them in over "
            f"a third of the places. The array {name!r} has {len(np.unique(values)):,}, and looks "
            "like a mask or a constant. Choose others with sites."
        )


def _tail(values: np.ndarray, estimator: Estimator) -> TailEstimate:
    if len(values) >= MIN_DRAWS:
        estimate = estimator(values[:, None])
        warnings = (_ADVICE_ON_DRAWS.sub("", warning) for warning in estimate.warnings)
        return replace(estimate, warnings=tuple(warnings))
    warning = f"A tail fit needs {MIN_DRAWS} weights, and the prior is only a rough guess."
    return TailEstimate(draws=len(values), side=estimator.side, warnings=(warning,))


def _notes(
    skipped: int, discrete: list[str], counts: Mapping[str, tuple[int, int]]
) -> tuple[str, ...]:
    zeros = sum(count for _, count in counts.values())
    thinned = any(size - count > MOST_POOLED_VALUES for size, count in counts.values())
    notes = {
        f"Biases and other arrays that are no layer's weights were skipped: {skipped:,}. Name "
        "one in sites to get it.": skipped,
        "Masks, indices and other arrays of few values have no prior, and were skipped: "
        f"{', '.join(map(layout.printable, discrete))}.": len(discrete),
        f"Weights of exactly 0, as pruning leaves them, were left out: {zeros:,}.": zeros,
        f"Larger layers were thinned at random to {MOST_POOLED_VALUES:,} weights.": thinned,
    }
    return tuple(note for note, applies in notes.items() if applies)
