"""`tail_of`, and the tails of NumPyro's distributions and ours."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch, wraps
from typing import Any, TypeVar, cast

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import transforms

from bnnprior.arguments import Side
from bnnprior.priors.anatomy import WRAPPERS, class_of, overridden
from bnnprior.priors.family import FAMILIES, Family
from bnnprior.priors.limits import Limits, limits_after, steps_of, support_bounds
from bnnprior.priors.tail import Tail, one_number, power_law, tail_from_parameter

_BOUNDED = Tail(math.inf, reason="bounded")
_MIRRORED: dict[Side, Side] = {"left": "right", "right": "left", "both": "both"}

Dispatcher = TypeVar("Dispatcher")


def _unless_overridden(dispatcher: Dispatcher) -> Dispatcher:
    """A subclass that changes its parent's law does not inherit that one's registration."""
    rules: Any = dispatcher

    @wraps(rules)
    def dispatch(distribution: Any) -> Tail:
        parent = next(kind for kind in type(distribution).__mro__ if kind in rules.registry)
        return rules.dispatch(object if overridden(distribution, parent) else parent)(distribution)

    return cast(Dispatcher, dispatch)


@_unless_overridden
@singledispatch
def tail_of(distribution: Any) -> Tail:
    """The tail of a distribution. For a batch with several β, the heaviest, as a bound.

    To add a prior, register a function that returns its `Tail`:

        @tail_of.register
        def _(prior: MyPrior) -> Tail:
            return Tail(prior.beta)
    """
    if not isinstance(distribution, dist.Distribution):
        raise TypeError(
            f"tail_of needs a NumPyro distribution, such as dist.Normal(); got {distribution!r}."
        )
    if _is_bounded(distribution):
        return _BOUNDED
    name = type(distribution).__name__
    return Tail.unknown(f"no tail is registered for {name}; add one with tail_of.register")


def index_at_zero(prior: dist.Distribution) -> float | None:
    """The tail index of a positive value's reciprocal; ∞ if that has all its moments."""
    family, at_centre = class_of(prior), Family.of(prior).at_centre
    if np.any(support_bounds(prior)[0]):
        return None
    if family in (dist.LogNormal, dist.InverseGamma):
        return math.inf
    if family in (dist.HalfNormal, dist.HalfCauchy, dist.Exponential):
        return 1.0
    return one_number(at_centre(prior) + 1) if at_centre else None


def _is_bounded(distribution: dist.Distribution) -> bool:
    return all(np.isfinite(limit).all() for limit in support_bounds(distribution))


def _register(rule: Tail | Callable[[Any], Tail], *kinds: type | str) -> None:
    # Some by name, because older NumPyro releases lack them.
    for kind in kinds:
        for each in [kind] if isinstance(kind, type) else map(vars(dist).get, kind.split()):
            if each is not None:
                tail_of.register(each, rule if callable(rule) else lambda _: rule)


for _kind, _family in FAMILIES.items():
    if _family.tail is not None:
        _register(_family.tail, _kind)
# Of these, the tail is all that is known.
_register(Tail(2, reason="Gaussian"), "GaussianStateSpace")
_register(
    Tail(1, reason="exponential tail"),
    "AsymmetricLaplace AsymmetricLaplaceQuantile LeftTruncatedGamma",
)
_register(Tail(0, reason="power-law tail"), "Dagum LowerTruncatedPowerLaw")
_register(lambda prior: power_law(prior.alpha), "Pareto")
_register(power_law(0.5), "Levy")
_register(Tail(math.inf, reason="doubly exponential tail"), "Gompertz")
_register(Tail(1, reason="exponential tail on the diagonal", side="right"), "Wishart")
_register(Tail(0, reason="power-law tail on the diagonal", side="right"), "InverseWishart")
_register(
    lambda prior: Tail(2, "bound" if 1 in prior.event_shape else "exact", "Gaussian"),
    "ZeroSumNormal",
)
_register(Tail(2, "bound", "Gaussian tails, or 0 above the diagonal"), "WishartCholesky")
_register(Tail(0, "bound", "power-law tails, or 0 above the diagonal"), "InverseWishartCholesky")
_register(Tail(math.inf, reason="a constant"), "Delta")
_register(Tail.unknown("an improper prior has no tail"), "ImproperUniform")
_register(lambda copula: tail_of(copula.marginal_dist), "GaussianCopula")
_register(lambda mixture: tail_of(mixture.component_distribution), "MixtureSameFamily")
# Censoring changes the likelihood, not the draws.
_register(
    lambda outer: tail_of(outer.base_dist),
    "LeftCensoredDistribution RightCensoredDistribution IntervalCensoredDistribution",
)
_register(lambda outer: tail_of(outer.base_dist), *WRAPPERS)


def _as_bound(tail: Tail, side: Side) -> Tail:
    return replace(tail, status="bound", side=side, tail_index=None)


def _gated(outer: Any) -> Tail:
    tail = tail_of(outer.base_dist)
    may_be_zero = tail.status == "exact" and tail.beta < math.inf and np.max(outer.gate) >= 1
    return _as_bound(tail, tail.side) if may_be_zero else tail


_register(_gated, "HurdleProbs ZeroInflatedProbs")


def _truncated(distribution: Any) -> Tail:
    return _BOUNDED if _is_bounded(distribution) else tail_of(distribution.base_dist)


_register(
    _truncated,
    "LeftTruncatedDistribution RightTruncatedDistribution TwoSidedTruncatedDistribution "
    "RightTruncatedGamma TwoSidedTruncatedGamma",
)


@tail_of.register(dist.MixtureGeneral)
def _mixture(mixture: Any) -> Tail:
    mixing = mixture.mixing_distribution
    in_logs = isinstance(mixing, dist.CategoricalLogits)  # its probabilities may underflow
    shares = np.asarray(mixing.logits) != -np.inf if in_logs else np.asarray(mixing.probs)
    shares = shares.reshape(-1, shares.shape[-1]).T
    present = [
        (tail_of(component), component, share)
        for component, share in zip(mixture.component_distributions, shares, strict=True)
        if share.any()
    ]
    for tail, _, _ in present:
        if tail.status == "unknown":
            return tail
    # A power law without an index may be the heaviest, so it comes first.
    tail, component, share = min(present, key=lambda each: (each[0].beta, each[0].tail_index or 0))
    return Tail(
        tail.beta,
        tail.status if share.all() else "bound",
        f"the heaviest component: {tail.reason}",
        side=_heavy_side(support_bounds(component), tail),
        tail_index=tail.tail_index if share.all() else None,
    )


def _heavy_side(limits: Limits, tail: Tail) -> Side:
    low, high = limits
    return "right" if np.isfinite(low).any() else "left" if np.isfinite(high).any() else tail.side


@tail_of.register(dist.TransformedDistribution)
def _transformed(distribution: Any) -> Tail:
    if _is_bounded(distribution):
        return _BOUNDED
    tail, limits = tail_of(distribution.base_dist), support_bounds(distribution.base_dist)
    for step in steps_of(distribution):
        if tail.status != "unknown":
            tail = _after(step, replace(tail, side=_heavy_side(limits, tail)), limits)
            limits = limits_after(limits, step)
    return tail


def _after(transform: Any, tail: Tail, limits: Limits) -> Tail:
    family = class_of(transform)
    if family is transforms.AffineTransform:
        signs = set(np.sign(np.asarray(transform.scale)).flat)
        if signs == {1} or (0 not in signs and tail.side == "both"):
            return tail
        if signs == {-1}:
            return replace(tail, side=_MIRRORED[tail.side])
        return _as_bound(tail, "both")
    if family in (transforms.IdentityTransform, transforms.ReshapeTransform):
        return tail
    if family is transforms.LowerCholeskyAffine:
        return _as_bound(tail, "both")
    if family is transforms.AbsTransform:
        return replace(tail, side="right")
    is_power = family is transforms.PowerTransform and np.all(limits[0] >= 0)
    if is_power and np.min(transform.exponent) > 0:
        power = tail_from_parameter(1 / np.asarray(transform.exponent), "")
        status = tail.status if power.status == "exact" else "bound"
        index = tail.tail_index * power.beta if tail.tail_index and status == "exact" else None
        return replace(tail, beta=tail.beta * power.beta, status=status, tail_index=index)
    exact_right = tail.status == "exact" and tail.side != "left" and tail.beta < math.inf
    if family is transforms.ExpTransform and exact_right:
        return Tail(0, reason="the exponential of a Weibull or heavier tail", side="right")
    return Tail.unknown(f"no rule for the tail after {type(transform).__name__}")
