"""Raising the tilt k level by level, and recording the mean of log|g| on each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnnprior.graph.learned_tails import learned_beta
from bnnprior.tails.chains.gates import Opened, has_windows
from bnnprior.tails.chains.moves import Chains
from bnnprior.tails.chains.overflow import Capped, may_overflow
from bnnprior.tails.chains.poles import has_gated_pole, pole_order, zeros_of_divisors
from bnnprior.tails.chains.scouts import Rays, Steepness, growth_along, random_rays, scout
from bnnprior.tails.chains.unit import Points, Unit

CHAINS = 8
LEVELS = 10 ** np.arange(0, 10.5, 0.5)  # beyond 1e10, rounding in k·log|g| sways the chains
_SWEEPS = 8
_SCOUTING_WORK, _FEWEST_ROUNDS, _MOST_ROUNDS = 2e6, 24, 512
_LARGE = 30.0

HIDDEN_BY_GATE = (
    "A gate that the chains never saw open, such as a narrow condition in a where, may lead to a "
    "heavier branch. Probe that branch as a site of its own."
)

Tick = Callable[[], object]


class NoStart(Exception):
    """Too few points were found at which the unit is a number other than 0."""

    OVERFLOW = "The unit overflows or is NaN at ordinary draws. Scale the weights or input down."
    LEARNED_BETA = "Chains cannot follow a latent β to its lower limit, where the tail is made."


@dataclass(frozen=True)
class Ascent:
    """The chains at the top of the ladder, and what they saw on the way."""

    chains: Chains
    heights: np.ndarray  # (level, chain); no rows if the ladder was not needed or could not start
    growth: Steepness
    pole_order: float
    hidden_by_overflow: bool
    hidden_by_gate: bool

    @property
    def without_moments(self) -> bool:
        return self.growth.explodes or self.pole_order > 0

    @property
    def k(self) -> np.ndarray:
        return LEVELS[: len(self.heights)]


def climb(
    unit: Unit,
    rng: np.random.Generator,
    effort: float,
    tick: Tick,
    ceiling: float = np.inf,
    top: float = np.inf,
) -> Ascent:
    """A proven `ceiling` on θ rules out a pole; and once a ray reaches it, a hidden branch.

    Args:
        top: The highest tilt. A ladder that ends early serves a survival curve, and gives no β.
    """
    if any(learned_beta(site.distribution) for site in unit.placement.graph.latent.values()):
        raise NoStart(NoStart.LEARNED_BETA)
    rounds = round(effort * np.clip(_SCOUTING_WORK / unit.work, _FEWEST_ROUNDS, _MOST_ROUNDS))
    scouts = scout(unit, rng, CHAINS, rounds)
    growth = growth_along(unit, scouts)
    chains = Chains(unit, _live_start(unit, rng, rounds, scouts), rng, exact=False)
    lengths = np.sum(np.where(scouts.moving, scouts.start, 0) ** 2, axis=1).clip(1)
    heights = []
    for level, k in enumerate([] if growth.explodes else LEVELS[top >= LEVELS]):
        if chains.near_overflow(2.5):  # a chain held back by overflow would look bounded
            break
        if level:
            chains.follow(LEVELS[level - 1], k)
        # At equilibrium the squared length of the large coordinates is 2θk.
        chains.offer(np.roll(scouts.at(np.sqrt(1 + 2 * growth.theta * k / lengths)), level, 0), k)
        heights.append(_settle(chains, k, round(effort * _SWEEPS)))
        tick()
    if heights:
        z = chains.points.z
        onward = growth_along(unit, Rays(z, np.abs(z) > _LARGE))
        growth = Steepness(max(growth.theta, onward.theta), onward.explodes)
    zeros = {} if growth.explodes or ceiling < np.inf else zeros_of_divisors(unit, rng, CHAINS)
    order = 0.0 if growth.explodes else pole_order(chains, zeros)
    # Their own stream leaves the chains' as it is, whichever of these checks a model needs.
    (rng,), steps = rng.spawn(1), unit.placement.steps_as_written
    overflows = (
        top == np.inf and may_overflow(steps) and _overflow_hides(Capped(unit), scouts, growth, rng)
    )
    gated, has_room = False, Steepness(ceiling, False).exceeds(growth)
    if has_room and not order > 0 and has_windows(steps):
        opened = Opened(unit)
        gated = opened.growth(rng, rounds).exceeds(growth) or has_gated_pole(opened, zeros, rng)
    return Ascent(chains, np.reshape(heights, (-1, CHAINS)), growth, order, overflows, gated)


def _overflow_hides(
    capped: Capped, scouts: Rays, growth: Steepness, rng: np.random.Generator
) -> bool:
    batches = (random_rays(capped.unit, rng, CHAINS, some_still=i % 2 == 1) for i in range(4))
    return any(
        capped.is_lost_along(rays) or growth_along(capped, rays).exceeds(growth)
        for rays in [scouts, *batches]
    )


def descend(ascent: Ascent, lowest: float, tick: Tick) -> tuple[Points, np.ndarray]:
    """Return along the levels above `lowest`: the chains' last points, and their heights.

    Chains lag behind the tilt, so the way up and the way down err on opposite sides.
    """
    chains, ks = ascent.chains, ascent.k
    heights = np.full(ascent.heights.shape, np.nan)
    for level in np.flatnonzero(ks >= lowest)[::-1]:
        if level + 1 < len(ks):
            chains.follow(ks[level + 1], ks[level])
        heights[level] = _settle(chains, ks[level], _SWEEPS // 2)
        tick()
    return chains.points, heights


def _settle(chains: Chains, k: float, sweeps: int) -> np.ndarray:
    """Each chain's mean height over the later half of the sweeps."""
    heights = []
    for _ in range(sweeps):
        chains.sweep(k)
        heights.append(chains.points.height.copy())
    return np.mean(heights[sweeps // 2 :], axis=0)


def _live_start(unit: Unit, rng: np.random.Generator, rounds: int, scouts: Rays) -> Points:
    """Prior draws at which the unit is not 0; failing that, points further out."""
    found, overflowed = [], False
    further = [scouts.at(_LARGE), scouts.at(_LARGE**3)]
    for attempt in range(rounds + len(further)):
        points = unit.at(unit.draw(rng, CHAINS) if attempt < rounds else further[attempt - rounds])
        overflowed |= bool(np.isnan(points.height).any())
        found.append(points.take(np.isfinite(points.log_density(1))))
        if sum(len(each.z) for each in found) >= CHAINS:
            break
    live = Points.joined(found)
    if len(live.z):
        return live.take(np.arange(CHAINS) % len(live.z))
    if overflowed:
        raise NoStart(NoStart.OVERFLOW)
    state = {"both": "0", "right": "at most 0", "left": "at least 0"}[unit.side]
    raise NoStart(
        f"The unit was {state} at all {2 * rounds * CHAINS:,} points tried, so it has no tail "
        "there or a very rare one. Check that the input is not all zeros."
    )
