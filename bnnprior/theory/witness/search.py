"""Proof that an upper bound on θ is attained.

A latent value of tail θ lies near t^θ with probability exp(−t^(1 + o(1))). It lies near an ordinary
value, or near a negative power of t, with a larger one. So if a unit grows like t^D wherever the
values are near such a path, its θ is at least D, however its parts depend on each other.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from bnnprior.arguments import Side
from bnnprior.graph.nodes import Node
from bnnprior.theory.arrays import ArrayFact
from bnnprior.theory.fact import Fact, Unknown
from bnnprior.theory.witness.paths import Paths, reached

_PATIENCE = 24  # paths in a row that prove nothing new
_GUESSES = 4  # at an element that matters, before it is searched for
_SLOWEST = 1e-3  # of the degrees that are told apart from 0


def is_attained(
    paths: Paths, unit: ArrayFact, theta: float, side: Side, wanted: np.ndarray
) -> bool:
    """Whether each wanted element has this θ, by the rules or by a path of its own."""
    for kind, mask in unit.elements.masks(wanted.ndim).items():
        if not math.isclose(kind.on(side).at_most, theta) and np.any(wanted & mask):
            return False
        if kind.tail(side).status == "exact":
            wanted = wanted & ~mask
    heavy, attempt, last_gain = _unbounded_draws(paths), 0, 0
    goal = theta if math.isfinite(theta) else _SLOWEST
    while goal >= _SLOWEST and wanted.any() and paths.left and attempt < last_gain + _PATIENCE:
        rng = np.random.default_rng(attempt)
        degrees = {
            draw: _degree(fact, theta, draw in heavy, attempt, rng)
            for draw, fact in paths.free.items()
        }
        attempt += 1
        with suppress(Unknown):
            proved = reached(paths.follow(degrees, attempt, attempt % 3 == 0), side, goal)
            if np.any(wanted & proved):
                wanted, last_gain = wanted & ~proved, attempt
    return not wanted.any()


def needs_one_element_each(
    paths: Paths, degrees: Mapping[Node, float], side: Side, wanted: np.ndarray
) -> bool:
    """Whether some wanted element reaches t when one element of each draw has that degree."""
    if not degrees.keys() <= paths.free.keys():
        return False

    def works(parts: Mapping[Node, np.ndarray], seed: int) -> bool:
        chosen = {draw: np.zeros(draw.shape) for draw in parts}
        for draw, part in parts.items():
            chosen[draw].flat[part] = degrees[draw]
        with suppress(Unknown):
            return bool(np.any(wanted & reached(paths.follow(chosen, seed), side, 1)))
        return False

    def narrowed(parts: dict[Node, np.ndarray], seed: int) -> bool:
        """Search by halving, since one weight of a wide layer reaches few of its units."""
        for draw in parts:
            while len(parts[draw]) > 1:
                halves = np.array_split(parts[draw], 2)
                half = next((h for h in halves if works(parts | {draw: h}, seed)), None)
                if half is None:
                    return False
                parts[draw] = half
        return True

    for seed in range(_PATIENCE):
        rng = np.random.default_rng(seed)
        parts = {draw: rng.permutation(draw.size) for draw in degrees}
        if works({draw: part[:1] for draw, part in parts.items()}, seed):
            return True
        if seed >= _GUESSES and works(parts, seed) and narrowed(parts, seed):
            return True
    return False


def _degree(fact: Fact, theta: float, heavy: bool, attempt: int, rng: np.random.Generator) -> float:
    """Any choice is sound. Draws behind gates stay put, shrink, grow, or do some of each."""
    can_shrink = fact.fills_line or fact.nears_zero
    grown, shrunk = (
        min(fact.at_least, theta) * (fact.at_least >= _SLOWEST),
        -(2 * theta + 1) if can_shrink else 0.0,
    )
    if math.isinf(theta):  # only what is heavier than every Weibull tail can show as much
        grown, shrunk = float(math.isinf(fact.at_least)), -float(can_shrink)
        if heavy and fact.nears_zero:  # it may be a divisor
            return [grown, grown or shrunk][attempt] if attempt < 2 else rng.choice([grown, shrunk])
    if heavy:
        return grown
    return rng.choice([0, shrunk, grown]) if attempt % 4 == 3 else [0, shrunk, grown][attempt % 4]


def _unbounded_draws(paths: Paths) -> set[Node]:
    """The draws that reach the unit through no bounded value."""
    found = {paths.unit}
    for node in reversed(paths.steps):
        if node in found and node.is_random and not _is_bounded(node, paths):
            found.update(paths.read.operands(node))
    return found


def _is_bounded(node: Node, paths: Paths) -> bool:
    with suppress(Unknown):
        return all(kind.at_most == 0 for kind in paths.read.derivation(node).elements.kinds)
    return False
