"""The climb to the highest evidence, and which of its changes are worth making."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from bnnprior.analysis.evidence.coordinates import PER_INPUT, VALUE
from bnnprior.analysis.evidence.likelihood import Likelihood
from bnnprior.analysis.evidence.roles import can_be_negative
from bnnprior.analysis.evidence.surface import Surface
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Knob

NATS_FOR_A_CHANGE = 2.0  # a needless factor gains that much in 1 data set of 20
_NATS_FOR_A_SHIFT = 0.5  # less, since the level is known to be off
_OFF_LEVEL = 0.05  # nats a row that a constant gains by moving
_USUAL_SHIFT = 3.0  # the scale of a Cauchy prior on it, which keeps an absent class possible
_SHORTER = (4.0, 16.0)
# Past this scale a tanh is a step. Infinitely many steps can pass for noise and a few dozen cannot,
# and NUTS crosses them slowly. So each further factor of e must gain this many nats a row.
_STEPLIKE, _OF_STEPS, _KNEE = 10.0, 0.05, 0.3
_WIDEST, _STEP = 25.0, 0.02
_DROWNED, _LOUDER = 0.01, 10.0  # a share of a variance, and the log of a factor that undoes that
_TRIALS, _FEW_TRIALS = 30, 5
_FLAT, _FLAT_IN_GLOBALS = 0.1, 0.002  # nats that two more steps gain


class Peak(NamedTuple):
    point: np.ndarray
    score: float  # the surface's height, less the penalty


class Search:
    def __init__(self, surface: Surface, tick: Callable[[], Any]) -> None:
        self.surface, self.coordinates, self._tick = surface, surface.coordinates, tick
        of_kind, mask = self.coordinates.of_kind, self.coordinates.mask
        self._globals, self._factors = mask(of_kind(VALUE)), mask(of_kind(FACTOR))
        self._per_input = mask(of_kind(PER_INPUT))
        self.units = np.ones(self.coordinates.size)  # of the optimiser's steps
        self._response = np.zeros(self.coordinates.size)  # of the predictors to a shift
        self._ceiling = np.full(self.coordinates.size, np.inf)  # of the factors, a soft one
        self._lowest = np.where(self._factors | self._per_input, -_WIDEST, -np.inf)
        for name in surface.roles.of_likelihood:
            # Narrowing it about its own best value would raise its density without end.
            if name in surface.roles.scaled and can_be_negative(surface.subject.graph.sites[name]):
                self._lowest[self.coordinates.places[Knob(name)]] = 0

    def penalty(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """It settles factors that trade against each other, and lets a far-off one go far."""
        factors, inputs, moves = (
            point * self._factors,
            point * self._per_input,
            point * self._response,
        )
        value = np.hypot(1, factors) - 1 + inputs**2 / 2 + np.log1p(moves**2) / 2
        slope = factors / np.hypot(1, factors) + inputs + self._response * moves / (1 + moves**2)
        excess, price = np.maximum(point - self._ceiling, 0), _OF_STEPS * self.surface.kind.rows
        value += price * (np.hypot(_KNEE, excess) - _KNEE)
        return float(value.sum()), slope + price * excess / np.hypot(_KNEE, excess)

    def score(self, point: np.ndarray) -> float:
        self._tick()
        return self.surface.value(point) - self.penalty(point)[0]

    def climb(
        self,
        start: np.ndarray,
        free: np.ndarray,
        trials: int = _TRIALS,
        likelihood: Likelihood | None = None,
    ) -> Peak:
        """The peak that L-BFGS reaches over the `free` coordinates."""
        units, rows, best = self.units[free], self.surface.kind.rows, Peak(start, -np.inf)
        scores, flat = list[float](), _FLAT if (free & self._factors).any() else _FLAT_IN_GLOBALS

        def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            self._tick()
            point = start.copy()
            point[free] = steps * units
            height, (penalty, slope) = (
                self.surface.height(point, free, likelihood),
                self.penalty(point),
            )
            if (score := height.value - penalty) > best.score:
                best = Peak(point, score)
            if score == -np.inf:
                return float(np.arcsinh(-max(best.score, -1e300) / rows)) + 1, 0 * steps
            # A poor prior can be astronomically poor, which would throw the line search.
            gradient = (slope - height.gradient)[free] * units / math.hypot(score, rows)
            return float(np.arcsinh(-score / rows)), gradient

        def stop_if_flat(_: np.ndarray) -> None:
            scores.append(best.score)
            if len(scores) > 2 and scores[-1] - scores[-3] < flat:
                raise StopIteration

        if not free.any():
            cost(start[free])
            return best
        bounds = optimize.Bounds(
            self._lowest[free], np.where(self._lowest[free] > -np.inf, _WIDEST, np.inf)
        )
        options = {
            "maxfun": trials,
            "maxls": 8,
            "gtol": 3 * flat / rows,
            "ftol": 1e-9,
            "maxcor": 20,
        }
        optimize.minimize(
            cost,
            start[free] / units,
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            callback=stop_if_flat,
            options=options,
        )
        return best

    def settled(self, point: np.ndarray, likelihood: Likelihood | None = None) -> Peak:
        """The same priors, with the global sites at their most probable values."""
        self.surface.forget()
        peak = self.climb(point, self._globals, likelihood=likelihood)
        if not self.surface.roles.of_likelihood:
            return peak
        # The data may pass for noise, or for signal.
        other = self.climb(
            np.where(self._globals, self.surface.level.point, point),
            self._globals,
            likelihood=likelihood,
        )
        return max(peak, other, key=lambda each: each.score)

    def log_evidence(self, peak: Peak, likelihood: Likelihood | None = None) -> float:
        """The log evidence at a peak, with the global sites integrated out by Laplace's method."""
        value = peak.score + self.penalty(peak.point)[0]
        if not self._globals.any() or value == -np.inf:
            return value

        def slope(point: np.ndarray) -> np.ndarray:
            return self.surface.height(point, self._globals, likelihood).gradient[self._globals]

        steps = _STEP * np.eye(len(peak.point))[self._globals]
        at_peak = slope(peak.point)
        curvature = np.array([at_peak - slope(peak.point + step) for step in steps]) / _STEP
        values = np.abs(np.linalg.eigvalsh(curvature + curvature.T) / 2).clip(1e-12)
        return value + float(np.log(2 * np.pi / values).sum()) / 2

    def highest(self, written: Peak) -> Peak:
        """The best peak: a few steps are taken from each start, and all the way from the best."""
        shifted, moved = self._at_the_level(written.point)
        free = self._globals | self._factors | moved
        plain, peaks = self._plain(shifted), []
        of_gates = self.factors_of(
            _sites_of(self.surface.subject, _saturating(self.surface.subject))
        )
        self._ceiling[of_gates] = np.maximum(plain[of_gates] + math.log(_STEPLIKE), 0)
        for start in [shifted, plain, *self._shorter(plain)]:
            self.surface.forget()
            peaks.append(self.climb(start, free, _FEW_TRIALS))
        self.surface.forget()
        best = self.climb(max(peaks, key=lambda peak: peak.score).point, free)
        if self._per_input.any():
            best = self.climb(best.point, free | self._per_input, 2 * _TRIALS)
        return self._pruned(best, free | self._per_input)

    @property
    def is_off_level(self) -> bool:
        """Whether a constant fits the data clearly better than the prior's mean does."""
        level, rows = self.surface.level, self.surface.kind.rows
        return level.gain >= max(_OFF_LEVEL * rows, NATS_FOR_A_CHANGE + len(level.unit))

    def _at_the_level(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point with the intercepts moved to the data, if they are off; and which those are."""
        level, moments = self.surface.level, self.surface.process.moments
        shifted, moved = point.copy(), np.zeros(len(point), bool)
        if not self.is_off_level:
            return shifted, moved
        mean, is_open = moments(point).mean, np.ones(len(level.unit), bool)
        for knob in reversed(self.coordinates.of_kind(SHIFT)):
            own = self.coordinates.mask([knob])
            response = np.mean(moments(point + own).mean - mean, 0)
            columns = np.flatnonzero(np.abs(response) > 1e-9 * np.abs(response).max())
            if len(columns) != own.sum() or not is_open[columns].all():
                continue
            shifted[own] = level.offset[columns] / response[columns]
            self.units[own] = level.unit[columns] / np.abs(response[columns])
            self._response[own], is_open[columns] = response[columns] / _USUAL_SHIFT, False
            moved |= own
        return shifted, moved

    def _shorter(self, plain: np.ndarray) -> list[np.ndarray]:
        """Starts with shorter length scales, since from a long one a wiggle passes for noise."""
        subject = self.surface.subject
        of_first = self.factors_of(_sites_of(subject, subject.first_layers.keys() & subject.hidden))
        # Under ReLUs alone, a wider first layer is only a wider output.
        bends = _saturating(subject) or any(each.is_phase for each in subject.units.values())
        return [plain + math.log(by) * of_first for by in _SHORTER if bends and of_first.any()]

    def factors_of(self, sites: Iterable[str]) -> np.ndarray:
        return self.coordinates.mask(Knob(n) for n in sites if Knob(n) in self.coordinates.places)

    def _plain(self, written: np.ndarray) -> np.ndarray:
        """Hidden units of size 1, and an output and a noise that scatter as the data do."""
        surface, point = self.surface, written.copy()
        subject, moments, level = surface.subject, surface.process.moments, surface.level

        def of_output(at: np.ndarray) -> float:
            return np.mean(np.diag(moments(at).covariance)) / np.mean(level.unit**2)

        for i, name in enumerate(surface.process.network.hidden):
            self._resize(point, _sites_of(subject, [name]), lambda at, i=i: moments(at).squares[i])
        self._resize(point, surface.roles.linear, of_output)
        for name in surface.roles.of_likelihood:
            value, factor = self.coordinates.places[Knob(name, VALUE)], self.factors_of([name])
            point[value] = level.point[value]
            if not can_be_negative(subject.graph.sites[name]):  # so that its value is a logarithm
                point[factor] = np.mean(level.point[value] - surface.rest[value]).clip(-_WIDEST)
        return point

    def _resize(self, point: np.ndarray, sites: list[str], square: Callable[..., float]) -> None:
        """Stretch the sites together, until the mean square of what they add up to is 1.

        Weights that their bias drowns go first: so close to 0, no slope would lead to them.
        """
        layers = self.surface.subject.layers.values()
        weights = self.factors_of({at.weight_site for at in layers}.intersection(sites))
        whole, rest = square(point), square(np.where(weights, -_WIDEST, point))
        if weights.any() and whole - rest < _DROWNED * rest:
            heard = square(point + _LOUDER * weights) - rest
            self._divide(point, weights, heard * math.exp(-2 * _LOUDER) / rest)
        self._divide(point, self.factors_of(sites), square(point))

    def _divide(self, point: np.ndarray, factors: np.ndarray, square: float) -> None:
        if 0 < square < np.inf:
            point[factors] = np.clip(point[factors] - math.log(square) / 2, -_WIDEST, _WIDEST)

    def _pruned(self, peak: Peak, free: np.ndarray) -> Peak:
        """The peak with each change undone that gains too little, the least useful first."""
        masks = [self.coordinates.mask([knob]) for knob in self.coordinates.of_kind(FACTOR)]
        scores = [self.score(peak.point * ~own) for own in masks]
        kept = peak
        for i in np.argsort(scores)[::-1]:
            if peak.score - scores[i] >= NATS_FOR_A_CHANGE:
                break
            point = kept.point * ~masks[i]
            score = scores[i] if kept is peak else self.score(point)
            if kept.score - score < NATS_FOR_A_CHANGE:
                kept, free = Peak(point, score), free & ~masks[i]
        for knob in self.coordinates.of_kind(SHIFT):
            own = self.coordinates.mask([knob])
            point = kept.point * ~own
            if free[own].any() and kept.score - (score := self.score(point)) < _NATS_FOR_A_SHIFT:
                kept, free = Peak(point, score), free & ~own
        return peak if kept is peak else self.climb(kept.point, free, _FEW_TRIALS)


def _saturating(subject: Subject) -> list[str]:
    units = ((name, subject.units[name]) for name in subject.layers)
    return [name for name, each in units if any(gate.saturates for gate in each.activations)]


def _sites_of(subject: Subject, layers: Iterable[str]) -> list[str]:
    """The names of these layers' weights and biases."""
    found = (subject.layers[name] for name in layers)
    return [site for at in found for site in (at.weight_site, at.bias_site) if site]
