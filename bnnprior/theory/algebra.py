"""The laws of sums, products and maxima of single elements. θ is 1/β."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from bnnprior.theory.law import ZERO, Half, Law

_DEPENDENT = "the factors of a product depend on each other"
_MAY_CANCEL = "the terms of a sum may cancel"


class Term(NamedTuple):
    """One of two terms of a sum, and what randomness it has that the other lacks.

    Attributes:
        balanced: Whatever the other term is, this one stays moderate on either side with a
            probability that is bounded below.
        unbounded: Whatever the other term is, an unbounded weight of its own can outdo it.
    """

    law: Law
    balanced: bool
    unbounded: bool


def _both_sides(right_half: Callable[..., Half], *laws: Law) -> tuple[Half, Half]:
    return right_half(*(law.mirrored for law in laws)), right_half(*laws)


def doubt_of(laws: Sequence[Law], otherwise: str) -> str:
    """The first doubt that there was, which is the one to act on."""
    return next((law.doubt for law in laws if law.doubt and not law.is_exact), otherwise)


def _heaviest(laws: Sequence[Law]) -> Law:
    return max(laws, key=lambda law: (law.at_most, law.at_least, bool(law.reason)))


def _listed(word: str, laws: Sequence[Law]) -> str:
    """Constants need no mention."""
    distinct = list({law.reason: law for law in laws if law.reason}.values())
    if len(distinct) < 2:
        return "".join(law.reason for law in distinct)
    return f"{word} {' and '.join(law.quoted for law in distinct)}"


def add(first: Term, second: Term, independent: bool) -> Law:
    """The heavier term wins, unless the terms may cancel."""
    if first.law.is_zero or second.law.is_zero:
        return second.law if first.law.is_zero else first.law

    def right_half(x: Law, y: Law) -> Half:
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

    laws = first.law, second.law
    return Law(
        *_both_sides(right_half, *laws),
        _listed("the heavier of", laws),
        doubt_of([_heaviest(laws)], _MAY_CANCEL),
        any(term.law.fills_line and (independent or term.balanced) for term in (first, second)),
    )


def total(terms: Sequence[Law], count: int, independent: bool = False) -> Law:
    """A sum of up to `count` terms, among which each of these laws occurs."""
    terms = [term for term in terms if not term.is_zero]
    if not terms:
        return ZERO

    def right_half(*laws: Law) -> Half:
        limit, theta = max(x.right.limit for x in laws), max(x.right.at_least for x in laws)
        wins = independent or count == 1 or theta > max(x.left.at_most for x in laws)
        unopposed = count == 1 or all(x.left.limit <= 0 for x in laws)
        reached = (wins and theta > 0) or (unopposed and any(x.right.reached for x in laws))
        at_most = max(x.right.at_most for x in laws)
        return Half(max(count * limit, limit), at_most, theta if wins else 0.0, reached)

    heaviest = _heaviest(terms)
    return Law(*_both_sides(right_half, *terms), heaviest.reason, doubt_of([heaviest], _MAY_CANCEL))


def multiply(first: Law, second: Law, independent: bool) -> Law:
    """θ adds, and exactly so for independent factors (Theorem 2.2 of the paper)."""
    if first.is_zero or second.is_zero:
        return ZERO

    def right_half(x: Law) -> Half:
        alike = [(x.right, second.right), (x.left, second.left)]
        possible = [(a, b) for a, b in alike if a.limit > 0 and b.limit > 0]
        proved = [(a, b) for a, b in alike if independent and a.reached and b.reached]
        return Half(
            max((a.limit * b.limit for a, b in possible), default=0.0),
            max((a.at_most + b.at_most for a, b in possible), default=0.0),
            max((a.at_least + b.at_least for a, b in proved), default=0.0),
            bool(proved),
        )

    laws = first, second
    random = [law for law in laws if law.reason]
    return Law(
        *_both_sides(right_half, first),
        " × ".join(law.quoted if len(random) > 1 else law.reason for law in random),
        doubt_of(laws, "a factor may be 0" if independent else _DEPENDENT),
        independent and any(a.fills_line and b.reached for a, b in (laws, laws[::-1])),
    )


def largest(laws: Sequence[Law]) -> Law:
    """The maximum has the heaviest right tail, and at most the lightest left one."""
    rights, lefts = [law.right for law in laws], [law.left for law in laws]
    return Law(
        Half(min(half.limit for half in lefts), min(half.at_most for half in lefts)),
        Half(*map(max, zip(*(vars(half).values() for half in rights), strict=True))),
        _listed("the larger of", laws),
        doubt_of(laws, "a maximum may cut off the left tail"),
    )


def smallest(laws: Sequence[Law]) -> Law:
    return largest([law.mirrored for law in laws]).mirrored


def any_of(laws: Sequence[Law], doubt: str, *, blindly: bool) -> Law:
    """One of these. If it is chosen `blindly`, what holds for all of them holds for it."""

    def right_half(*options: Law) -> Half:
        halves = [law.right for law in options]
        return Half(
            max(half.limit for half in halves),
            max(half.at_most for half in halves),
            min(half.at_least for half in halves) if blindly else 0.0,
            blindly and all(half.reached for half in halves),
        )

    if blindly and len(laws) == 1:
        return laws[0]
    heaviest = _heaviest(laws)
    left, right = _both_sides(right_half, *laws)
    return replace(
        ZERO, left=left, right=right, reason=heaviest.reason, doubt=doubt_of([heaviest], doubt)
    )
