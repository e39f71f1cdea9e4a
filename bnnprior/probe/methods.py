"""The two probes together: growth first, and chains where they can add something."""

from dataclasses import replace
from typing import Literal, get_args

from bnnprior.arguments import check_choice
from bnnprior.probe.growth.reading import Growth
from bnnprior.probe.tail import TailProbe

Method = Literal["auto", "growth", "chains"]
_ERRORS, _SLACK = 4, 0.02  # how far chains may lie outside what growth has shown


def check_method(method: str) -> None:
    check_choice("method", method, get_args(Method))


def combined(growth: Growth, chains: TailProbe) -> TailProbe:
    """Growth's answer if it has one; else that of the chains, if growth allows it."""
    if growth.probe.resolved:
        is_bound = growth.probe.theta == 0 and chains.resolved and chains.theta == 0
        return chains if is_bound else growth.probe
    if not chains.resolved:
        reason = f"{growth.probe.reason} Chains do not settle it either. {chains.reason}"
        return replace(chains, reason=reason)
    slack = 1 + _SLACK + (_ERRORS * chains.se * chains.theta if chains.se else 0)
    if growth.least / slack <= chains.theta <= growth.most * slack:
        return chains
    reason = f"{growth.probe.reason} Chains give β = {chains.beta:.3g}, which lies outside that."
    return TailProbe.unresolved(reason, path=chains.path)
