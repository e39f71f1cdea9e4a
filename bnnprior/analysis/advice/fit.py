"""What is wrong with a fit: its chains, or how its prior meets its data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Problem
from bnnprior.analysis.survey.movement import Run
from bnnprior.findings import Finding
from bnnprior.inference_data import effective_draws, rank_rhat

# docs/advice.md gives the reason for each.
LARGEST_RHAT, SHORTEST_CHAIN, _FEWEST_EFFECTIVE, _DIVERGED = 1.05, 8, 100, 0.01
_STUCK_RHAT = 1.2
_RARE, _OTHER_SIZE, _UNMOVED = 0.005, 1.5, 0.1


def mixing_table(after: Run, chains: int) -> pd.DataFrame:
    """The worst R-hat and effective draws of each site, among figures that no swap of units
    changes: its size, and for an output, a scalar or an outcome its values."""
    series = {name: np.c_[each.sizes, each.followed] for name, each in after.profiles.items()}
    series |= {name: values[:, None] for name, values in after.scalars.items()}
    series |= {name: values for name, values in after.predictions.items() if name not in series}
    rows = {
        name: mixing_of(values.T.reshape(-1, chains, len(values) // chains))
        for name, values in series.items()
    }
    index = pd.Index(list(rows), name="site")
    return pd.DataFrame(rows.values(), index, ["rhat", "ess"], dtype=float)


def mixing_of(series: np.ndarray) -> tuple[float, float]:
    """The mixing diagnostics of `(figure, chain, draw)` values."""
    varying = [each for each in series if np.isfinite(each).all() and np.ptp(each)]
    if not varying or series.shape[2] < SHORTEST_CHAIN:
        return np.nan, np.nan
    with np.errstate(all="ignore"):  # a chain that is stuck has no variance of its own
        rhat = np.nan_to_num([*map(rank_rhat, varying)], nan=np.inf, posinf=np.inf).max()
        return rhat, min(series[0].size, *(effective_draws(each, "bulk") for each in varying))


def have_mixed(mixing: pd.DataFrame) -> bool:
    """Whether `on_chains` has nothing to say of these sites."""
    return not any(on_chains(mixing, 0))


def are_stuck(mixing: pd.DataFrame) -> bool:
    """Whether the chains disagree on these sites so far that not even a rough figure holds."""
    return bool(mixing["rhat"].max() > _STUCK_RHAT)


def on_chains(mixing: pd.DataFrame, draws: int) -> Iterator[Problem]:
    rhat, ess = mixing["rhat"], mixing["ess"]
    if rhat.max() > LARGEST_RHAT:
        figure = Finding("fit.chains_disagree", rhat.idxmax(), rhat=rhat.max(), limit=LARGEST_RHAT)
        yield Problem("not_mixed", figure)
    elif (least := ess.min()) < _FEWEST_EFFECTIVE:
        limit, times = _FEWEST_EFFECTIVE, np.ceil(2 * _FEWEST_EFFECTIVE / least)
        figure = Finding(
            "fit.few_effective", ess.idxmin(), draws=draws, ess=least, limit=limit, times=times
        )
        yield Problem("not_mixed", figure)
    elif ess.isna().all():
        yield Problem("not_mixed", Finding("fit.cannot_tell", ess.index[0], draws=draws))


def on_divergences(diverging: np.ndarray, site: str) -> Iterator[Problem]:
    if (share := np.mean(diverging)) > _DIVERGED:
        yield Problem("diverged", Finding("fit.diverged", site, share=share))


def on_conflict(before: Run, after: Run) -> Iterator[Problem]:
    """One problem for the layers' sizes, and one for each scalar."""
    pulls, log_ratios = {}, {}
    for name, own in after.profiles.items():
        prior = before.profiles[name].sizes
        with np.errstate(all="ignore"):
            log_ratio = np.log(np.median(own.sizes) / np.median(prior))
        if abs(log_ratio) > np.log(_OTHER_SIZE) and (pull := _pull(prior, own.sizes)):
            pulls[name], log_ratios[name] = pull, log_ratio
    if pulls:
        site = max(pulls, key=lambda name: abs(log_ratios[name]))
        figure = Finding(
            "fit.held_back" if log_ratios[site] > 0 else "fit.far_too_wide",
            site,
            pull=pulls[site],
            others=[name for name in pulls if name != site],
        )
        yield Problem("conflict", figure)
    for name, values in after.scalars.items():
        if name not in after.profiles and (pull := _pull(before.scalars[name], values)):
            yield Problem("conflict", Finding("fit.scalar_held_back", name, pull=pull))


def _pull(prior: np.ndarray, posterior: np.ndarray) -> Finding | None:
    """Where the posterior's median lies, if that is outside the prior's central 99%."""
    ordered, median = np.sort(prior), np.median(posterior)  # NaN, from overflow, sorts last
    rank = int(_RARE * len(prior))
    low, high = ordered[rank], ordered[-1 - rank]
    if median < low * (1 - 1e-6 * np.sign(low)) or median > high * (1 + 1e-6 * np.sign(high)):
        return Finding("fit.pull", median=median, low=low, high=high)
    return None


def on_untouched(moved: pd.Series, hidden: set[str]) -> Iterator[Problem]:
    if len(still := moved[moved < _UNMOVED]):
        outputs = [name for name in still.index if name not in hidden]
        figure = Finding(
            "fit.output_untouched" if outputs else "fit.layer_untouched",
            outputs[-1] if outputs else still.idxmin(),
            layers=[*still.index],
            moved=still.max(),
        )
        yield Problem("untouched", figure)
