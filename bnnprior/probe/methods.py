"""The two probes together: growth first, and chains where they can add something."""

from dataclasses import replace
from typing import Literal, get_args

from bnnprior.arguments import check_choice
from bnnprior.probe.growth.reading import GrowthReading
from bnnprior.probe.tail import TailProbe

Method = Literal["auto", "growth", "chains"]
_ERRORS, _SLACK = 4, 0.02  # how far chains may lie outside what growth has shown


def check_method(method: str) -> None:
    check_choice("method", method, get_args(Method))


def combined(growth: GrowthReading, chains: TailProbe) -> TailProbe:
    """The answer of either, unless the other rules it out."""
    own = growth.probe
    if not chains.resolved:
        reason = f"{own.reason} Chains do not settle it either. {chains.reason}"
        return own if own.resolved else replace(chains, reason=reason)
    least, most = (own.theta, own.theta) if own.resolved else (growth.least, growth.most)
    errors = (each.se * each.theta for each in (own, chains) if each.resolved and each.se)
    slack = 1 + _SLACK + _ERRORS * sum(errors)
    if least / slack <= chains.theta <= most * slack:
        # Only chains find the bound of a bounded unit.
        return own if own.resolved and own.theta else chains
    found = f"Growth gives β = {own.beta:.3g}." if own.resolved else own.reason
    reason = f"{found} Chains give β = {chains.beta:.3g}, which lies outside that."
    return TailProbe.unresolved(reason, path=chains.path)
