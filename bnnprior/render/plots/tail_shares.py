"""Which weights make a unit's tail."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bnnprior.arguments import check_choice
from bnnprior.render.plots.series import GREY, HasEstimates, as_label, axes_for, colours
from bnnprior.tails.measurement import TailProbe

_MOST_BARS = 20


def plot_tail_shares(result: Any, *, site: str | None = None, ax: Axes | None = None) -> Axes:
    """Each latent site's part of a unit's θ = 1/β. The longest bar is the prior to lighten first.

    Args:
        result: A `TailProbe`, or a `Report`.
        site: Of a report; by default the last one that has shares.
    """
    label, probe = _chosen(result, site)
    ax, shares = axes_for(ax), _fewer(probe.shares)
    is_power_law = np.isinf(shares).any()
    ax.set_xlabel("weights that no Weibull tail holds" if is_power_law else "part of θ = 1/β")
    if shares.empty:
        why = textwrap.fill(as_label(f"There are no shares to show. {_why_none(probe)}"), 55)
        ax.text(0.5, 0.5, why, color=GREY, ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax
    bars = ax.barh(range(len(shares)), 1 if is_power_law else shares, 0.7, color=colours(1)[0])
    ax.set_yticks(range(len(shares)), map(as_label, shares.index), fontsize="small")
    ax.set_ylabel("latent site")
    ax.set_ylim(max(len(shares), 6) - 0.5, -0.5)
    ax.margins(x=0.12)
    if is_power_law:
        ax.set_xticks([])
    else:
        ax.bar_label(bars, fmt="{:.2g}", padding=3, fontsize="small")
    total = "β = 0" if is_power_law else f"θ = {probe.theta:.3g}, β = {probe.beta:.3g}"
    ax.set_title(f"{label}: {total}" if label else total, fontsize="medium")
    return ax


def _why_none(probe: TailProbe) -> str:
    if probe.resolved and probe.method == "chains":
        return "Chains gave this β, and only growth finds shares."
    if probe.resolved and 0 < probe.beta < np.inf:
        return "probe_tail finds them for this site of the prior."
    return probe.reason


def _chosen(result: Any, site: str | None) -> tuple[str, TailProbe]:
    if isinstance(result, TailProbe):
        return "", result
    if not (isinstance(result, HasEstimates) and result.probes):
        raise TypeError(
            f"This plot needs a TailProbe, or a Report of a model; got {type(result).__name__}."
        )
    probes = result.probes
    with_shares = [name for name, probe in probes.items() if len(probe.shares)]
    site = (with_shares or list(probes))[-1] if site is None else site
    check_choice("site", site, probes)
    return as_label(site), probes[site]


def _fewer(shares: pd.Series) -> pd.Series:
    """The shares in model order, with the smallest as one bar if there are too many."""
    if len(shares) <= _MOST_BARS:
        return shares
    kept = shares.index.isin(shares.round(3).nlargest(_MOST_BARS - 1).index)
    return pd.concat([shares[kept], pd.Series({f"{sum(~kept)} others": shares[~kept].sum()})])
