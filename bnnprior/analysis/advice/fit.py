"""What is wrong with a fit: its chains, or how its prior meets its data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Advice, listed
from bnnprior.analysis.survey.movement import Run
from bnnprior.inference_data import effective_draws, rank_rhat

# docs/advice.md gives the reason for each.
LARGEST_RHAT, SHORTEST_CHAIN, _FEWEST_EFFECTIVE, _DIVERGED = 1.05, 8, 100, 0.01
_RARE, _OTHER_SIZE, _UNMOVED = 0.005, 1.5, 0.1
ENOUGH_DRAWS = 400  # to judge thinned chains by, or to find the prior's central 99%


def mixing_table(after: Run, chains: int) -> pd.DataFrame:
    """The worst R-hat and effective draws of each site, among figures that no swap of units
    changes: its size, and for an output or a scalar its values."""
    series = {name: np.c_[each.sizes, each.followed] for name, each in after.profiles.items()}
    series |= {name: values[:, None] for name, values in after.scalars.items()}
    rows = {
        name: _mixing(values.T.reshape(-1, chains, len(values) // chains))
        for name, values in series.items()
    }
    index = pd.Index(list(rows), name="site")
    return pd.DataFrame(rows.values(), index, ["rhat", "ess"], dtype=float)


def _mixing(series: np.ndarray) -> tuple[float, float]:
    """The mixing diagnostics of `(figure, chain, draw)` values."""
    varying = [each for each in series if np.isfinite(each).all() and np.ptp(each)]
    if not varying or series.shape[2] < SHORTEST_CHAIN:
        return np.nan, np.nan
    with np.errstate(all="ignore"):  # a chain that is stuck has no variance of its own
        rhat = np.nan_to_num([*map(rank_rhat, varying)], nan=np.inf, posinf=np.inf).max()
        return rhat, min(series[0].size, *(effective_draws(each, "bulk") for each in varying))


def on_chains(mixing: pd.DataFrame, draws: int) -> Iterator[Advice]:
    rhat, ess = mixing["rhat"], mixing["ess"]
    rough = "Every figure of the posterior is then rough."
    if rhat.max() > LARGEST_RHAT:
        site = str(rhat.idxmax())
        yield Advice(
            "not_mixed",
            site,
            f"The chains, or the halves of one, disagree on {site}: R-hat is {rhat[site]:.2f}, "
            f"above {LARGEST_RHAT}, and no swap of hidden units explains it. The figures of the "
            "posterior may be wrong. Warm up and sample for longer, in several chains.",
        )
    elif ess.min() < _FEWEST_EFFECTIVE:
        site = str(ess.idxmin())
        yield Advice(
            "not_mixed",
            site,
            f"For {site}, {draws:,} draws are worth {ess[site]:.0f} independent ones, under "
            f"{_FEWEST_EFFECTIVE}. {rough} Sample at least "
            f"{np.ceil(2 * _FEWEST_EFFECTIVE / ess[site]):.0f} times as long.",
        )
    elif ess.isna().all():
        message = (
            f"The {draws:,} draws are too few, or too alike, to tell whether the chains mixed."
        )
        yield Advice("not_mixed", str(ess.index[0]), f"{message} {rough} Sample for longer.")


def on_divergences(diverging: np.ndarray, site: str) -> Iterator[Advice]:
    if np.mean(diverging) > _DIVERGED:
        yield Advice(
            "diverged",
            site,
            f"{np.mean(diverging):.1%} of the transitions diverged, so the draws may miss a part "
            "of the posterior. Raise target_accept_prob, and use GaussianReparam on a heavy prior.",
        )


def on_conflict(before: Run, after: Run) -> Iterator[Advice]:
    """One finding for the layers' sizes, and one for each scalar."""
    pulled = {}
    for name, own in after.profiles.items():
        prior = before.profiles[name].sizes
        if where := _beyond(prior, own.sizes):
            with np.errstate(all="ignore"):
                factor = abs(np.log(np.median(own.sizes) / np.median(prior)))
            pulled[name] = factor, where, np.median(own.sizes) > np.median(prior)
    if pulled := {name: each for name, each in pulled.items() if each[0] > np.log(_OTHER_SIZE)}:
        site = max(pulled, key=lambda name: pulled[name][0])
        (_, where, is_larger), rest = pulled[site], [name for name in pulled if name != site]
        others = f" (also {listed(rest)})" if rest else ""
        mend = "holds the fit back: widen it" if is_larger else "is far too wide: narrow it"
        yield Advice(
            "conflict",
            site,
            f"The data pull the root mean square of {site} {where}{others}. The prior {mend}, as "
            "with bp.rescaled, and see whether the new fit predicts better.",
        )
    for name, values in after.scalars.items():
        if name not in after.profiles and (where := _beyond(before.scalars[name], values)):
            yield Advice(
                "conflict",
                name,
                f"The data pull {name} {where}. Its prior holds it back, so the data alone would "
                "take it further still. Move or widen that prior, and fit again.",
            )


def _beyond(prior: np.ndarray, posterior: np.ndarray) -> str:
    """A description of the posterior's median, if it lies outside the prior's central 99%."""
    ordered, median = np.sort(prior), np.median(posterior)  # NaN, from overflow, sorts last
    rank = int(_RARE * len(prior))
    low, high = ordered[rank], ordered[-1 - rank]
    if not (median < low * (1 - 1e-6 * np.sign(low)) or median > high * (1 + 1e-6 * np.sign(high))):
        return ""
    return f"to {median:.3g}, where 99% of the prior lies from {low:.3g} to {high:.3g}"


def on_untouched(moved: pd.Series, hidden: set[str]) -> Iterator[Advice]:
    if not len(still := moved[moved < _UNMOVED]):
        return
    outputs = [name for name in still.index if name not in hidden]
    meaning = (
        "The predictions are still the prior's: check that y reached the likelihood, and that the "
        "noise is not far too wide."
        if outputs
        else "The prior alone sets their size, so choose it with care. That is usual in "
        "a wide layer, and does not mean that the fit makes no use of it."
    )
    yield Advice(
        "untouched",
        str(outputs[-1] if outputs else still.idxmin()),
        f"The data moved the units of {listed([*still.index])} by at most {still.max():.2f} of "
        f"the prior's standard deviation. {meaning}",
    )
