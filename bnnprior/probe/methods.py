"""The two probes together: growth first, and chains where they can add something."""

from dataclasses import replace
from typing import Literal, get_args

from bnnprior.arguments import check_choice
from bnnprior.probe.tail import TailProbe

Method = Literal["auto", "growth", "chains"]
_ERRORS, _SLACK = 4, 0.02  # how far chains may lie outside what growth has shown


def check_method(method: str) -> None:
    check_choice("method", method, get_args(Method))


def combined(growth: TailProbe, chains: TailProbe) -> TailProbe:
    """The answer of either, unless the other rules it out."""
    if not chains.resolved:
        reason = f"{growth.reason} Chains do not settle it either. {chains.reason}"
        return growth if growth.resolved else replace(chains, reason=reason, limits=growth.limits)
    slack = _SLACK + _ERRORS * (growth.relative_error + chains.relative_error)
    if growth.claim.widened(slack) & chains.claim:
        # Only chains find the bound of a bounded unit.
        return growth if growth.resolved and growth.theta else chains
    found = f"Growth gives β = {growth.beta:.3g}." if growth.resolved else growth.reason
    reason = f"{found} Chains give β = {chains.beta:.3g}, which lies outside that."
    return TailProbe.unresolved(reason, path=chains.path)
