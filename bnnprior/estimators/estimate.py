"""The tail parameter of one sample."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from bnnprior.arguments import Side, check_choice, check_side, whole_number
from bnnprior.estimators import diagnostics
from bnnprior.estimators.centre import is_far_from_zero, is_off_centre, symmetric_centre
from bnnprior.estimators.sample import (
    MIN_VISIBLE_EXCEEDANCES,
    NoEstimate,
    TailSample,
    density_curve,
    standard_deviation,
    survival_curve,
    visible_slope,
)
from bnnprior.estimators.thresholds import (
    DEFAULT_METHOD,
    METHODS,
    MIN_EXCEEDANCES,
    choose,
    estimate_at,
    ladder,
)

MIN_DRAWS = 2 * MIN_EXCEEDANCES
VISIBLE_PROBABILITY = 1e-3
_MOST_REPEATS = 20
_DRAWS_TO_SEE_ASYMMETRY = 500_000
_OFF_CENTRE = (
    "The draws are neither symmetric nor centred on 0, and a shift biases the fit. "
    "If you know where their law is centred, pass centre."
)
_PATH_COLUMNS = ["exceedances", "threshold", "beta", "low", "high"]


def _empty(*columns: str) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame(columns=columns, dtype=float)


@dataclass(frozen=True, eq=False, kw_only=True)
class TailEstimate:
    """What a sample says about its tail. Numbers that it cannot give are NaN, with a warning.

    Attributes:
        beta: The fitted tail parameter.
        interval: Its 95% interval. It covers sampling error only, not the distance between the
            tail that the draws reach and the limit that β describes.
        visible_beta: The slope of log(−log P) against log t at P = `visible_probability`.
        draws: How many draws were given, over all chains, each of `units` pooled values.
        threshold: The distance from `centre` above which values were fitted.
        exceedances: How many values lie above it; `effective_exceedances` discounts dependence.
        centre: What was subtracted from the draws.
        symmetric: Whether the draws were found symmetric about `centre`.
        std: The draws' standard deviation.
        warnings: Reasons to distrust `beta`, or why it is NaN.
        path: β and its interval at each threshold tried.
        survival: The probability of exceeding each value, on `side` of `centre`.
        density: A histogram of (draws − centre) / std.
    """

    beta: float = np.nan
    interval: tuple[float, float] = (np.nan, np.nan)
    visible_beta: float = np.nan
    visible_probability: float = VISIBLE_PROBABILITY
    method: str = DEFAULT_METHOD
    side: Side = "both"
    draws: int = 0
    units: int = 1
    threshold: float = np.nan
    exceedances: int = 0
    effective_exceedances: float = 0.0
    centre: float = 0.0
    symmetric: bool = False
    std: float = np.nan
    warnings: tuple[str, ...] = ()
    path: pd.DataFrame = field(default_factory=_empty(*_PATH_COLUMNS), repr=False)
    survival: pd.DataFrame = field(default_factory=_empty("value", "probability"), repr=False)
    density: pd.DataFrame = field(default_factory=_empty("value", "density"), repr=False)

    @property
    def theta(self) -> float:
        """1/β."""
        return 1 / self.beta


@dataclass(frozen=True, kw_only=True)
class Estimator:
    """The settings of `estimate_tail`, checked once and applied to any number of samples."""

    method: str = DEFAULT_METHOD
    side: Side = "both"
    exceedances: int | None = None
    centre: float | Literal["auto"] = "auto"
    visible_probability: float = VISIBLE_PROBABILITY

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_side(self.side)
        if self.exceedances is not None:
            whole_number("exceedances", self.exceedances, least=10)
        if self.centre != "auto" and (isinstance(self.centre, str) or not np.isfinite(self.centre)):
            raise ValueError(f"centre must be a finite number or 'auto', got {self.centre!r}.")
        if not 0 < self.visible_probability < 0.5:
            raise ValueError(
                f"visible_probability must lie between 0 and 0.5, got {self.visible_probability}."
            )

    def __call__(self, values: np.ndarray) -> TailEstimate:
        """Estimate from `(draw, unit)` floats. Unfit values give NaN and a reason."""
        require_draws(len(values))
        result = TailEstimate(
            method=self.method,
            side=self.side,
            visible_probability=self.visible_probability,
            draws=len(values),
            units=values.shape[1],
        )
        try:
            _require_variation(values)
            result = self._centred(result, values)
            centred = values - result.centre if result.centre else values
            sample = self._one_side(centred)
            result = _described(result, centred, sample)
            return self._fitted(result, sample)
        except NoEstimate as reason:
            return replace(result, warnings=(str(reason), *result.warnings))

    def _centred(self, result: TailEstimate, values: np.ndarray) -> TailEstimate:
        if self.centre != "auto":
            return replace(result, centre=float(self.centre))
        centre = symmetric_centre(values)
        if centre is None:
            return replace(result, warnings=(_OFF_CENTRE,) if is_off_centre(values) else ())
        low, high = values.min(), values.max()
        result = replace(result, centre=centre, symmetric=bool(low < centre < high))
        # A one-sided law can be too nearly symmetric to tell (a Weibull of shape 3.6 is).
        near_zero = not low < 0 < high and not is_far_from_zero(values)
        if centre and near_zero and len(values) < _DRAWS_TO_SEE_ASYMMETRY:
            doubt = (
                f"The draws have one sign but look symmetric, so the tail was measured from "
                f"{centre:.3g}. If their law starts at 0, pass centre=0."
            )
            return replace(result, warnings=(doubt,))
        return result

    def _one_side(self, centred: np.ndarray) -> TailSample:
        values = (
            abs(centred) if self.side == "both" else -centred if self.side == "left" else centred
        )
        count = np.count_nonzero(values > 0)
        if count < MIN_DRAWS:
            kind = {"both": "non-zero", "left": "negative", "right": "positive"}[self.side]
            raise NoEstimate(
                f"Only {count} of {values.size:,} values are {kind}; a tail fit needs "
                f"{MIN_DRAWS}. Draw more, or check that the unit has a tail on this side."
            )
        return TailSample.from_values(values)

    def _fitted(self, result: TailEstimate, sample: TailSample) -> TailEstimate:
        if sample.counts[0] >= _MOST_REPEATS or len(sample.counts) < _MOST_REPEATS:
            raise NoEstimate(
                f"The tail does not look Weibull: its largest value occurs {sample.counts[0]:,.0f} "
                "times or it has few distinct values, as when a unit is bounded or discrete."
            )
        if self.exceedances is not None and self.exceedances >= sample.positive:
            raise NoEstimate(
                f"{self.exceedances:,} exceedances were asked for, but this tail has only "
                f"{sample.positive:,} values. Ask for fewer."
            )
        shape_rungs = ladder(sample, DEFAULT_METHOD)
        levels = shape_rungs if self.method == DEFAULT_METHOD else ladder(sample, self.method)
        if self.exceedances is None:
            chosen = choose(levels)
        else:
            chosen = estimate_at(sample, self.method, self.exceedances)
        shape = chosen if self.method == DEFAULT_METHOD else choose(shape_rungs)
        refusal = diagnostics.not_weibull(shape_rungs)
        if not refusal and not chosen.beta > 0:
            refusal = f"The top {chosen.exceedances:,} values give no positive β. Use more."
        refusal = refusal or diagnostics.contradiction(sample, shape, shape_rungs)
        doubts = [refusal] if refusal else diagnostics.shape_doubts(shape_rungs)
        result = replace(
            result,
            threshold=chosen.threshold,
            exceedances=chosen.exceedances,
            effective_exceedances=chosen.effective_exceedances,
            warnings=(*diagnostics.sample_doubts(sample, chosen), *doubts, *result.warnings),
            path=pd.DataFrame([vars(level) for level in levels], columns=_PATH_COLUMNS),
        )
        # The classical methods give a number for any tail; a user who names one gets it.
        if not chosen.beta > 0 or (refusal and self.method == DEFAULT_METHOD):
            return result
        return replace(result, beta=chosen.beta, interval=(max(chosen.low, 0.0), chosen.high))


def estimate_tail(
    draws: Any,
    *,
    method: str = DEFAULT_METHOD,
    side: Side = "both",
    exceedances: int | None = None,
    centre: float | Literal["auto"] = "auto",
    visible_probability: float = VISIBLE_PROBABILITY,
) -> TailEstimate:
    """Estimate β in P(|X| > t) = exp(−t^β l(t)) from draws of X.

    Args:
        draws: Shape `(draw,)`, `(chain, draw)` or, for exchangeable units, `(chain, draw, unit)`,
            in the order drawn. The interval allows for dependence across units and along chains.
        method: `"generalized_gamma"`, `"girard"`, `"least_squares"`, `"bias_reduced"` or
            `"moments"`.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        exceedances: How many of the largest values to fit, to within 0.5%. By default the
            threshold is chosen from the draws.
        centre: Where to measure from. `"auto"` is the middle of symmetric draws, else 0.
        visible_probability: Where to read the visible slope.
    """
    estimator = Estimator(
        method=method,
        side=side,
        exceedances=exceedances,
        centre=centre,
        visible_probability=visible_probability,
    )
    return estimator(by_draw_and_unit(draws))


def require_draws(count: int) -> None:
    if count < MIN_DRAWS:
        raise ValueError(
            f"Too few draws: a tail fit needs at least {MIN_DRAWS}, got {count}. "
            "Draw more; 100,000 or more give a useful estimate."
        )


def by_draw_and_unit(draws: Any) -> np.ndarray:
    """A user's array, checked, as `(draw, unit)` floats with the chains end to end."""
    values = np.asarray(draws)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Draws must be real numbers, got an array of {values.dtype}.")
    if not 1 <= values.ndim <= 3 or (values.ndim > 1 and len(values) > max(values.shape[1], 64)):
        raise ValueError(
            "Draws must have shape (draw,), (chain, draw) or (chain, draw, unit), with more draws "
            f"than chains; got {values.shape}. For (draw, unit), add a leading axis: draws[None]."
        )
    if missing := np.count_nonzero(np.isnan(values)):
        raise ValueError(
            f"Draws must be numbers, but {missing:,} of {values.size:,} are NaN. If they "
            "overflowed, they were the tail: draw them again in float64 rather than drop them."
        )
    units = values.shape[2] if values.ndim == 3 else 1
    return values.reshape(-1, units).astype(float, copy=False)


def _require_variation(values: np.ndarray) -> None:
    if overflowed := np.count_nonzero(~np.isfinite(values)):
        raise NoEstimate(
            f"{overflowed:,} of {values.size:,} values are infinite or NaN (overflow), and a fit "
            "without them would be wrong. Scale the weights or the input down."
        )
    if np.all(values == values[0]):
        raise NoEstimate(f"Every draw is {values.flat[0]:g}: a constant has no tail.")


def _described(result: TailEstimate, centred: np.ndarray, sample: TailSample) -> TailEstimate:
    probability = result.visible_probability
    needed = MIN_VISIBLE_EXCEEDANCES / probability
    short = f"The visible slope at probability {probability:g} needs {needed:,.0f} values."
    std = standard_deviation(centred)
    return replace(
        result,
        visible_beta=visible_slope(sample, probability),
        std=std,
        survival=survival_curve(sample),
        density=density_curve(centred, std),
        warnings=result.warnings + ((short,) if sample.size < needed else ()),
    )
