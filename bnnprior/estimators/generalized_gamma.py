"""Maximum likelihood for the density ∝ y^(a−1) exp(−(y/s)^β) above a threshold u.

In v = log(y/u) the log density is c₁v − c₂ψ(v) with ψ = (e^(βv) − 1 − βv) / β². Written so, the
family passes smoothly through the log-normal (β = 0) to power-law tails (β < 0, or c₂ = 0), and
one fit says both how heavy a Weibull tail is and whether the tail is one. For a given β it is an
exponential family, so the profile likelihood needs only Newton's method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import roots_legendre

from bnnprior.estimators.sample import TailSample

# The search runs over β times the largest v, which frees it from the scale of log y.
_SEARCH = np.array([-40, -15, -6, -2, 0, 1, 2, 3, 4.5, 7, 11, 18, 30, 50, 80, 130, 250.0])
_PANELS = np.concatenate([[0], np.geomspace(0.01, 0.5, 8), np.linspace(0.6, 1.2, 13), [1.5, 2, 4]])


@dataclass(frozen=True)
class GeneralizedGammaFit:
    betas: np.ndarray  # laid out as the jackknife counts
    gain_over_log_normal: float  # twice the log likelihood ratio, per independent exceedance
    gain_over_power_law: float
    ends_abruptly: bool  # the likelihood still rises at the largest β searched
    log_values: np.ndarray  # a grid from the threshold up,
    survival: np.ndarray  # and the share of the fitted law above each point of it

    def log_quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The log values above which the fit puts these shares of the exceedances."""
        depths = -np.log(np.maximum(self.survival, np.finfo(float).tiny))
        return np.interp(-np.log(shares), depths, self.log_values)


@dataclass(frozen=True)
class _Profile:
    log_likelihood: float
    coefficients: np.ndarray
    probabilities: np.ndarray  # at the quadrature nodes


class _Likelihood:
    """The mean log likelihood of binned values `v` in (0, 1]."""

    def __init__(self, v: np.ndarray, counts: np.ndarray) -> None:
        self.v, self.shares = v, counts / counts.sum()
        points, weights = roots_legendre(10)
        half_widths = np.diff(_PANELS)[:, None] / 2
        self.nodes = (_PANELS[:-1, None] + half_widths * (points + 1)).ravel()
        self.log_weights = np.log(half_widths * weights).ravel()

    def power_law(self) -> float:
        return float(-np.log(self.shares @ self.v) - 1)

    def profile(self, beta: float) -> _Profile:
        observed = _statistics(self.v, beta) @ self.shares
        # Relative to the observed means, both statistics are of order 1 where the data lie.
        features = _statistics(self.nodes, beta) / observed[:, None] - 1
        best = self._at(np.array([-0.5, -0.3]), features)
        for _ in range(100):
            mean = features @ best.probabilities
            centred = features - mean[:, None]
            covariance = (centred * best.probabilities) @ centred.T
            step = -np.linalg.lstsq(covariance, mean)[0]
            if -step @ mean < 1e-15:
                break
            for shrink in 0.25 ** np.arange(12):
                trial = self._at(best.coefficients + shrink * step, features)
                if trial.log_likelihood > best.log_likelihood:
                    break
            else:
                break
            best = trial
        if best.coefficients[1] > 0 and beta >= 0:  # no density: the best one is the power law
            return _Profile(self.power_law(), best.coefficients, best.probabilities)
        return best

    def _at(self, coefficients: np.ndarray, features: np.ndarray) -> _Profile:
        log_mass = self.log_weights + coefficients @ features
        peak = log_mass.max()
        mass = np.exp(log_mass - peak)
        return _Profile(-peak - np.log(mass.sum()), coefficients, mass / mass.sum())


def fit_generalized_gamma(sample: TailSample, bins: int) -> GeneralizedGammaFit:
    # Rounded values were cut half-way between two of them, not at the lower one.
    cut = np.logaddexp(sample.log_threshold(bins), sample.log_bottoms[bins - 1]) - np.log(2)
    excess = sample.log_values[:bins] - cut
    span = excess[0]
    likelihood = _Likelihood(excess / span, sample.counts[:bins])
    coarse = np.array([likelihood.profile(beta).log_likelihood for beta in _SEARCH])
    best = int(coarse.argmax())
    beta = minimize_scalar(
        lambda beta: -likelihood.profile(beta).log_likelihood,
        bounds=_SEARCH[[max(best - 1, 0), min(best + 1, len(_SEARCH) - 1)]],
        options={"xatol": 1e-4},
    ).x
    fit = likelihood.profile(beta)
    counts = sample.jackknife_counts[:, :bins]
    shifts = counts @ _influence(likelihood, fit, beta) / counts.sum(1)
    return GeneralizedGammaFit(
        betas=(beta + shifts - shifts[0]) / span,
        gain_over_log_normal=2 * (fit.log_likelihood - coarse[_SEARCH <= 0].max()),
        gain_over_power_law=2 * (fit.log_likelihood - likelihood.power_law()),
        ends_abruptly=best == len(_SEARCH) - 1,
        log_values=cut + span * likelihood.nodes,
        survival=fit.probabilities[::-1].cumsum()[::-1] - fit.probabilities / 2,
    )


def _statistics(v: np.ndarray, beta: float) -> np.ndarray:
    """v and ψ(v)."""
    # Far past the data the density is 0 anyway; the cap keeps the covariance finite.
    x = np.minimum(beta * v, max(beta, 0) + 200)
    psi = (np.expm1(x) - x) / beta**2 if abs(beta) > 1e-3 else v**2 * (1 / 2 + x / 6 + x**2 / 24)
    return np.array([v, psi])


def _influence(likelihood: _Likelihood, fit: _Profile, beta: float) -> np.ndarray:
    """How far a value in each bin pulls β: the efficient score over the information."""

    def columns(v: np.ndarray) -> np.ndarray:
        slope = (_statistics(v, beta + 0.01)[1] - _statistics(v, beta - 0.01)[1]) / 0.02
        return np.array([np.ones_like(v), *_statistics(v, beta), slope]).T

    observed = columns(likelihood.v)
    unit = likelihood.shares @ observed
    model = columns(likelihood.nodes) / unit * np.sqrt(fit.probabilities)[:, None]
    contrast = np.append(-np.linalg.lstsq(model[:, :3], model[:, 3])[0], 1)
    score_scale = fit.coefficients[1] * unit[3] / unit[2]
    return (observed / unit) @ contrast / (score_scale * np.sum((model @ contrast) ** 2))
