"""Facts about sums, products and maxima of single elements. θ is 1/β."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from bnnprior.findings import Finding
from bnnprior.tails.rules.fact import ZERO, Derivation, Fact, Half

_MAY_CANCEL = Finding("bound.cancelling")


class Summand(NamedTuple):
    """One of two terms of a sum, and what randomness it has that the other lacks.

    Attributes:
        balanced: Whatever the other term is, this one stays moderate on either side with a
            probability that is bounded below.
        unbounded: Whatever the other term is, an unbounded weight of its own can outdo it.
    """

    fact: Fact
    balanced: bool
    unbounded: bool


def _both_sides(right_half: Callable[..., Half], *facts: Fact) -> tuple[Half, Half]:
    return right_half(*(fact.mirrored for fact in facts)), right_half(*facts)


def doubt_of(facts: Sequence[Fact], otherwise: Finding) -> Finding:
    """The first doubt that there was, which is the one to act on."""
    return next((fact.doubt for fact in facts if fact.doubt and not fact.is_exact), otherwise)


def _heaviest(facts: Sequence[Fact]) -> Fact:
    return max(facts, key=lambda fact: (fact.at_most, fact.at_least, bool(fact.derivation)))


def _listed(word: str, facts: Sequence[Fact]) -> Derivation | None:
    """Constants need no mention."""
    distinct = list({fact.derivation: fact for fact in facts if fact.derivation}.values())
    if len(distinct) < 2:
        return distinct[0].derivation if distinct else None
    return Derivation(f"{word} {' and '.join(fact.quoted for fact in distinct)}")


def add(first: Summand, second: Summand, independent: bool) -> Fact:
    """The heavier term wins, unless the terms may cancel."""
    if first.fact.is_zero or second.fact.is_zero:
        return second.fact if first.fact.is_zero else first.fact

    def right_half(x: Fact, y: Fact) -> Half:
        at_least, reached = 0.0, False
        for one, own, other, theirs in [(x, first, y, second), (y, second, x, first)]:
            theta, against = one.right.at_least, other.left.at_most
            outdoes = own.unbounded and against <= theta < math.inf
            if independent or theirs.balanced or outdoes or theta > against:
                at_least = max(at_least, theta)
            helps = other.left.limit <= 0 or (independent and other.right.reached)
            reached |= one.right.reached and helps
        at_most = max(x.right.at_most, y.right.at_most)
        return Half(x.right.limit + y.right.limit, at_most, at_least, reached or at_least > 0)

    facts = first.fact, second.fact
    return Fact(
        *_both_sides(right_half, *facts),
        _listed("the heavier of", facts),
        doubt_of([_heaviest(facts)], _MAY_CANCEL),
        any(term.fact.fills_line and (independent or term.balanced) for term in (first, second)),
    )


def total(terms: Sequence[Fact], count: int, independent: bool = False) -> Fact:
    """A sum of up to `count` terms, among which each of these facts occurs."""
    terms = [term for term in terms if not term.is_zero]
    if not terms:
        return ZERO

    def right_half(*facts: Fact) -> Half:
        limit, theta = max(x.right.limit for x in facts), max(x.right.at_least for x in facts)
        wins = independent or count == 1 or theta > max(x.left.at_most for x in facts)
        unopposed = count == 1 or all(x.left.limit <= 0 for x in facts)
        reached = (wins and theta > 0) or (unopposed and any(x.right.reached for x in facts))
        at_most = max(x.right.at_most for x in facts)
        return Half(max(count * limit, limit), at_most, theta if wins else 0.0, reached)

    heaviest = _heaviest(terms)
    return Fact(
        *_both_sides(right_half, *terms), heaviest.derivation, doubt_of([heaviest], _MAY_CANCEL)
    )


def is_steady(factor: Fact) -> bool:
    """Whether it lies between two positive numbers, and so changes no tail that it multiplies."""
    return factor.left.limit < 0 and factor.right.limit < math.inf


def multiply(first: Fact, second: Fact, independent: bool) -> Fact:
    """θ adds, and exactly so for independent factors (Theorem 2.2 of the paper)."""
    if first.is_zero or second.is_zero:
        return ZERO
    facts = first, second
    is_free = independent or any(map(is_steady, facts))

    def right_half(x: Fact) -> Half:
        alike = [(x.right, second.right), (x.left, second.left)]
        possible = [(a, b) for a, b in alike if a.limit > 0 and b.limit > 0]
        proved = [(a, b) for a, b in alike if is_free and a.reached and b.reached]
        return Half(
            max((a.limit * b.limit for a, b in possible), default=0.0),
            max((a.at_most + b.at_most for a, b in possible), default=0.0),
            max((a.at_least + b.at_least for a, b in proved), default=0.0),
            bool(proved),
        )

    derivation = first.derivation or second.derivation
    if first.derivation and second.derivation:
        derivation = Derivation(f"{first.quoted} × {second.quoted}")
    return Fact(
        *_both_sides(right_half, first),
        derivation,
        doubt_of(facts, Finding("bound.zero_factor" if is_free else "bound.dependent_factors")),
        independent and any(a.fills_line and b.reached for a, b in (facts, facts[::-1])),
    )


def largest(facts: Sequence[Fact]) -> Fact:
    """The maximum has the heaviest right tail, and at most the lightest left one."""
    rights, lefts = [fact.right for fact in facts], [fact.left for fact in facts]
    return Fact(
        Half(min(half.limit for half in lefts), min(half.at_most for half in lefts)),
        Half(*map(max, zip(*(vars(half).values() for half in rights), strict=True))),
        _listed("the larger of", facts),
        doubt_of(facts, Finding("bound.maximum")),
    )


def smallest(facts: Sequence[Fact]) -> Fact:
    return replace(
        largest([fact.mirrored for fact in facts]).mirrored,
        derivation=_listed("the smaller of", facts),
        doubt=doubt_of(facts, Finding("bound.minimum")),
    )


def any_of(facts: Sequence[Fact], doubt: Finding, *, blindly: bool) -> Fact:
    """One of these. If it is chosen `blindly`, what holds for all of them holds for it."""

    def right_half(*options: Fact) -> Half:
        halves = [fact.right for fact in options]
        return Half(
            max(half.limit for half in halves),
            max(half.at_most for half in halves),
            min(half.at_least for half in halves) if blindly else 0.0,
            blindly and all(half.reached for half in halves),
        )

    if blindly and len(facts) == 1:
        return facts[0]
    heaviest = _heaviest(facts)
    left, right = _both_sides(right_half, *facts)
    return Fact(left, right, heaviest.derivation, doubt_of([heaviest], doubt))
