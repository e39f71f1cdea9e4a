"""Which candidate to take, from their scores."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from scipy import stats

from bnnprior.findings import Finding
from bnnprior.workflow.scores import KINDS, Score, Scorecard, of_kind, why_unlike

# One-sided. It is this small because fits on overlapping rows make the error come out too low.
_BY_CHANCE = 0.01
# In the log density of all rows together. Below it the error of a gap cannot be trusted (Sivula,
# Magnusson and Vehtari 2020).
_LEAST_GAP = 4
_WITHHELD = ("choice.all_failed", "choice.unlike", "choice.no_scores", "choice.not_mixed")


class Decision(NamedTuple):
    """The candidates that no other clearly beats, the one to take first; and the same in words."""

    best: list[Any]
    sentence: Finding | None = None

    @property
    def is_withheld(self) -> bool:
        return self.sentence is not None and self.sentence.code in _WITHHELD


def choice_among(cards: Mapping[Any, Scorecard]) -> Decision:
    running = {name: card for name, card in cards.items() if not card.failure}
    if not running:
        return Decision([], Finding("choice.all_failed"))
    if len(cards) == 1:
        return Decision([*running])
    found = _comparable(running)
    if found is None:
        held_out = of_kind(running, "held_out")
        if len(held_out) == len(running) and (
            cause := why_unlike([*held_out.values()], "held_out")
        ):
            return Decision([*running], Finding("choice.unlike", cause=cause))
        return Decision([*running], Finding("choice.no_scores"))
    ranked = sorted(found, key=lambda name: -_value(found[name]))
    best = [name for name in found if not any(beats(found[each], found[name]) for each in found)]
    best.sort(key=lambda name: (not cards[name].has_mixed, cards[name].complexity))
    if len(found) == 1:
        said = Finding("choice.only", name=best[0])
    elif len(best) == 1:
        second = next(name for name in ranked if name != best[0])
        gap, error, _ = found[best[0]].gap_to(found[second])
        said = Finding("choice.winner", name=best[0], other=second, gap=gap, error=error)
    else:
        top, last = ranked[0], next(name for name in ranked[::-1] if name in best)
        gap, error, _ = found[top].gap_to(found[last])
        is_alike = sum(cards[name].complexity == cards[best[0]].complexity for name in best) > 1
        take = Finding("choice.any" if is_alike else "choice.simplest", name=best[0])
        if cards[best[0]].complexity > min(cards[name].complexity for name in best):
            take = Finding("choice.mixed", name=best[0])
        said = Finding("choice.tie", names=best, gap=gap, error=error, take=take)
    if not cards[best[0]].has_mixed:
        said = Finding("choice.not_mixed", name=best[0])
    elif unmixed := [name for name in found if not cards[name].has_mixed]:
        said = Finding("choice.as_they_ran", said=said, names=unmixed)
    return Decision(best, said)


def beats(first: Score, second: Score) -> bool:
    """Whether the first predicts clearly better."""
    if not math.isfinite(_value(second)):  # it ruled out a row that was then observed
        return math.isfinite(_value(first))
    gap, error, freedom = first.gap_to(second)
    is_large = gap * len(first.densities) > _LEAST_GAP
    return bool(is_large and freedom and gap > stats.t.isf(_BY_CHANCE, freedom) * error)


def _value(score: Score) -> float:
    value = score.mean.value
    return -math.inf if math.isnan(value) else value


def _comparable(cards: Mapping[Any, Scorecard]) -> dict[Any, Score] | None:
    """The scores of the first kind that all have, on the same data, and that can be trusted."""
    for kind in KINDS:
        found = of_kind(cards, kind)
        is_reliable = kind != "loo" or not any(card.pareto[1] for card in cards.values())
        if len(found) == len(cards) and is_reliable and not why_unlike([*found.values()], kind):
            return found
    return None
