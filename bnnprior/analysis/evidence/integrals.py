"""The likelihood's mean under a Gaussian prior on its predictors, with that mean's gradient."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bnnprior.analysis.evidence.gaussians import Posterior, Prior
from bnnprior.analysis.evidence.likelihood import Derivatives, Likelihood

_MOST_STEPS, _STEP_SIZES = 300, 0.25 ** np.arange(10)
_SETTLED, _ROUGHLY_SETTLED = 1e-7, 5e-3  # nats that a step may still gain
_NODES, _POINTS = 32, 128  # of a quadrature over one column, and over more


class Gradient(NamedTuple):
    in_mean: np.ndarray
    in_covariance: np.ndarray
    in_point: np.ndarray


class Centre(NamedTuple):
    """Where the posterior lies, and its precision there: a good start for a nearby prior."""

    predictors: np.ndarray
    precision: np.ndarray


class Integral(NamedTuple):
    log_value: float
    centre: Centre
    gradient: Callable[[], Gradient]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("rcd,rd->rc", matrices, vectors)


def _half_square(weights: np.ndarray, move: np.ndarray) -> float:
    """The prior's penalty. Rounding that made it negative must not pass for a reward."""
    return abs(float(np.vdot(weights, move))) / 2


def _convex(precision: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(precision)
    return (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)


def _given(prior: Prior, precision: np.ndarray, at: np.ndarray) -> Posterior:
    try:
        return prior.given(precision, at)
    except np.linalg.LinAlgError:
        return prior.given(_convex(precision), at)


def by_laplace(
    likelihood: Likelihood, point: np.ndarray, mean: np.ndarray, prior: Prior, start: Centre
) -> Integral:
    """Laplace's approximation, for a smooth and log-concave likelihood. It is exact for a Gaussian.

    The predictors are `mean` + K `weights` throughout, so that K is never inverted.
    """

    def height(weights: np.ndarray, predictors: np.ndarray) -> tuple[float, Derivatives]:
        found = likelihood.derivatives(predictors, point)
        is_sound = np.isfinite(found.curvature).all() and np.isfinite(found.slope).all()
        value = found.value - _half_square(weights, predictors - mean)
        return float(value) if is_sound and np.isfinite(value) else -np.inf, found

    # The first step goes from the start's Gaussian factors, which need not suit this prior.
    factored = likelihood.derivatives(start.predictors, point)
    posterior = _given(prior, factored.curvature, start.predictors)
    weights, move = posterior.step(
        factored.slope + _times(factored.curvature, start.predictors - mean)
    )
    (best, found), predictors = height(weights, mean + move), mean + move
    if (at_mean := height(0 * weights, mean))[0] > best:
        (best, found), weights, predictors = at_mean, 0 * weights, mean
    if best == -np.inf:
        raise FloatingPointError
    last = np.inf
    for _ in range(_MOST_STEPS):
        change, move = posterior.step(found.slope - weights)
        rise = np.vdot(found.slope - weights, move)
        # An old curvature serves for as long as its steps converge quickly.
        is_old = not np.allclose(found.curvature, factored.curvature, 1e-4, 1e-300)
        if is_old and not _SETTLED < rise < last / 3:
            posterior, factored, last = _given(prior, found.curvature, predictors), found, np.inf
            continue
        if not rise > _SETTLED:
            break
        for size in _STEP_SIZES:
            if (trial := height(weights + size * change, predictors + size * move))[0] > best:
                (best, found), last = trial, rise
                weights, predictors = weights + size * change, predictors + size * move
                break
        else:
            if not is_old:
                break
            last = 0.0

    def gradient() -> Gradient:
        """The mode moves with the prior, and takes the curvature in the determinant with it."""
        of_determinant = Derivatives(0.0, 0 * weights, -posterior.marginals / 2)
        drift, move = posterior.step(likelihood.pull_back(predictors, point, of_determinant)[0])
        of_all = of_determinant._replace(value=1.0, slope=move)
        return Gradient(
            weights + drift,
            posterior.in_covariance(weights, weights / 2 + drift),
            likelihood.pull_back(predictors, point, of_all)[1],
        )

    centre = Centre(predictors, found.curvature)
    return Integral(best - posterior.log_determinant / 2, centre, gradient)


@cache
def _quadrature(columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights for a standard Gaussian, exact up to its third moments at least."""
    if columns == 1:
        nodes, weights = special.roots_hermitenorm(_NODES)
        kept = weights > 1e-8  # a likelihood may overflow at the others
        return nodes[kept, None], weights[kept] / weights[kept].sum()
    half = stats.qmc.MultivariateNormalQMC(np.zeros(columns), seed=0).random(_POINTS // 2)
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.concatenate([half, -half]), np.full(_POINTS, 1 / _POINTS)


class _Bound(NamedTuple):
    """A Gaussian in the posterior's place, its bound, and the likelihood's means under it."""

    value: float
    weights: np.ndarray
    centre: Centre
    posterior: Posterior
    slope: np.ndarray
    curvature: np.ndarray
    in_point: np.ndarray


def by_bound(
    likelihood: Likelihood, point: np.ndarray, mean: np.ndarray, prior: Prior, start: Centre
) -> Integral:
    """The best lower bound that a Gaussian gives (Opper and Archambeau 2009).

    It takes the likelihood's curvature on average, not at a mode. That suits one with a corner, a
    heavy tail or a noise for each row, where a mode says little of the mass around it.
    """
    nodes, masses = _quadrature(mean.shape[1])

    def bound(weights: np.ndarray, centre: Centre, posterior: Posterior) -> _Bound:
        variances, axes = np.linalg.eigh(posterior.marginals)
        deviations = np.sqrt(np.maximum(variances, 1e-12 * variances.max() + 1e-300))[:, None]
        root, inverse = (axes * by @ axes.swapaxes(1, 2) for by in (deviations, 1 / deviations))
        at = centre.predictors + np.einsum("rcd,pd->prc", root, nodes)
        values, slopes, in_point = likelihood.at_many(at, point)
        # By Stein's lemma the mean curvature needs first derivatives only.
        curvature = -np.einsum("p,prc,pd->rcd", masses, slopes, nodes, optimize=True) @ inverse
        value = masses @ values - _half_square(weights, centre.predictors - mean)
        value += (np.vdot(centre.precision, posterior.marginals) - posterior.log_determinant) / 2
        return _Bound(
            float(value) if np.isfinite(value) and np.isfinite(curvature).all() else -np.inf,
            weights,
            centre,
            posterior,
            np.tensordot(masses, slopes, 1),
            (curvature + curvature.swapaxes(1, 2)) / 2,
            masses @ in_point,
        )

    def towards(old: _Bound, size: float) -> _Bound:
        precision = old.centre.precision + size * (old.curvature - old.centre.precision)
        try:
            posterior = prior.given(precision, old.centre.predictors)
        except np.linalg.LinAlgError:
            return old
        change, move = posterior.step(size * (old.slope - old.weights))
        centre = Centre(old.centre.predictors + move, precision)
        return bound(old.weights + change, centre, posterior)

    precision = _convex(start.precision)
    posterior = prior.given(precision, start.predictors)
    weights, move = posterior.step(_times(precision, start.predictors - mean))
    best, size = bound(weights, Centre(mean + move, precision), posterior), 0.5
    if best.value == -np.inf:
        raise FloatingPointError
    for _ in range(_MOST_STEPS):
        trial = towards(best, size)
        rise = trial.value - best.value
        if rise > 0:
            best = trial
        if 0 < rise < _ROUGHLY_SETTLED * size or size < 1e-3:
            break
        size = min(1.5 * size, 1) if rise > 0 else size / 3

    def gradient() -> Gradient:
        in_covariance = best.posterior.in_covariance(best.weights, best.weights / 2)
        return Gradient(best.weights, in_covariance, best.in_point)

    return Integral(best.value, best.centre, gradient)
