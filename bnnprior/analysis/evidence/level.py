"""The best fit that a constant gives, and what kind of likelihood it shows."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from bnnprior.analysis.evidence.gaussians import softmax_weights
from bnnprior.analysis.evidence.likelihood import Derivatives, Likelihood
from bnnprior.analysis.evidence.terms import NoEvidence

_ROUNDS = 4


class Level(NamedTuple):
    """The level of the predictors that suits the data best.

    Attributes:
        offset: For each column, what is added to the predictors' prior mean.
        point: With the likelihood's global sites at their best values.
        unit: For each column, how far the data scatter about that level, in the predictors' terms.
        gain: What the offset adds to the log likelihood.
    """

    offset: np.ndarray
    point: np.ndarray
    unit: np.ndarray
    gain: float


def level_of(
    likelihood: Likelihood, mean: np.ndarray, point: np.ndarray, free: np.ndarray
) -> Level:
    """`free` marks the global sites in the point. A Cauchy prior keeps an absent class possible."""
    columns = mean.shape[1]

    def moved(changes: np.ndarray) -> np.ndarray:
        trial = point.copy()
        trial[free] += changes[columns:]
        return trial

    def cost(scaled: np.ndarray, units: np.ndarray) -> tuple[float, np.ndarray]:
        changes = scaled * units
        at, trial = mean + changes[:columns], moved(changes)
        value, slope, in_point = likelihood.slopes(at, trial)
        gradient = np.r_[slope.sum(0), in_point[free]] - changes / (1 + changes**2)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return np.inf, 0 * changes
        # The likelihood of a poor start can be astronomically small.
        loss = np.log1p(changes**2).sum() / 2 - value
        return float(np.arcsinh(loss / len(mean))), -gradient * units / np.hypot(loss, len(mean))

    def fitted(moves: bool) -> tuple[np.ndarray, np.ndarray, float]:
        changes = np.zeros(columns + free.sum())
        for _ in range(_ROUNDS if moves else 1):  # the units are known only near the optimum
            unit = _unit(likelihood.derivatives(mean + changes[:columns], moved(changes)))
            units = np.r_[unit * moves, np.ones(free.sum())]
            start = np.divide(changes, units, out=0 * changes, where=units > 0)
            found = optimize.minimize(cost, start, (units,), "L-BFGS-B", True)
            changes = found.x * units
        return changes, unit, -len(mean) * float(np.sinh(found.fun))

    (changes, unit, best), (_, _, unmoved) = fitted(True), fitted(False)
    if not np.isfinite(best):
        raise NoEvidence("the data have no finite likelihood at the prior's mean")
    return Level(changes[:columns], moved(changes), unit, best - unmoved)


def _unit(at: Derivatives) -> np.ndarray:
    """The size of a working residual, or where there is no curvature the reciprocal of a slope."""
    with np.errstate(all="ignore"):
        slope = np.sqrt(np.mean(at.slope**2, 0))
        curvature = np.einsum("rcc->c", at.curvature) / len(at.slope)
        unit = np.where(curvature > 0, slope / curvature, 1 / slope)
    return np.where(np.isfinite(unit) & (unit > 0), unit, 1.0)


class Kind(NamedTuple):
    """What kind of likelihood it is, which decides how it is integrated.

    Attributes:
        rows: How many have data.
        is_concave: It is log-concave and smooth, so that Laplace's approximation suits it.
    """

    rows: int
    is_concave: bool
    is_diagonal: bool
    is_softmax: bool


def kind_of(
    likelihood: Likelihood, mean: np.ndarray, level: Level, rng: np.random.Generator
) -> Kind:
    """The kind of a likelihood, read from its derivatives at random predictors near the level."""
    unit = np.minimum(level.unit, np.maximum(level.unit.min(), 1))
    at = mean + level.offset + unit * rng.normal(size=mean.shape)
    found = likelihood.derivatives(at, level.point)
    curvature, columns = found.curvature, mean.shape[1]
    if not (np.isfinite(found.value) and np.isfinite(curvature).all()):
        raise NoEvidence("the likelihood is not defined for all values of the network's output")

    direction = unit * rng.normal(size=mean.shape)
    whole = likelihood.curvature_along(at, level.point, direction)
    if not _is_near(whole, np.einsum("rcd,rd->rc", curvature, direction)):
        raise NoEvidence("the likelihood does not factor over the rows")

    has_data = found.slope.any(1) | curvature.any((1, 2))
    values = np.linalg.eigvalsh(curvature[has_data])
    is_concave = np.all((values[:, -1] > 0) & (values[:, 0] >= -1e-6 * values[:, -1]))
    weights, shares = softmax_weights(curvature, at), special.softmax(at, 1)
    of_softmax = weights[..., None] * (np.eye(columns) - shares[:, None])
    return Kind(
        int(has_data.sum()),
        bool(is_concave),
        _is_near(curvature * np.eye(columns), curvature),
        columns > 1 and _is_near(of_softmax, curvature),
    )


def _is_near(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.linalg.norm(first - second) <= 1e-5 * np.linalg.norm(second))
