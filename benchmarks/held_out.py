"""Does `tune` improve the fit, and is the advice given where it does?

pip install ".[benchmarks]" && python benchmarks/held_out.py [seen | unseen | TASK ...]

Every task is fitted with each prior on each split. The prior as written is also tuned and fitted on
each split, and the others on the first. It takes about two hours on two cores.
The fits are kept in results/, so a second run repeats only those whose prior has changed.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from fit_scores import scores, studied
from fit_tasks import TASKS
from laws import print_header, print_row
from scipy import stats

import bnnprior as bp

SPLITS, PRIORS = range(3), ["as written", "He", "LeCun", "scale 1"]
WORTH_ADVICE, ALLOWED_LOSS = 0.1, 0.05
OF_SCALE = set(
    "too_wide overconfident too_narrow off_centre too_smooth too_rough saturated exploding "
    "vanishing dead collapsed".split()
)


def has_advice(model: Callable[..., Any], x: np.ndarray, y: np.ndarray) -> bool:
    report = bp.check(model, x, y, draws=1000, probe=False, progress=False)
    return any(advice.code in OF_SCALE for advice in report.advice)


def cases(name: str) -> Iterator[dict[str, Any]]:
    """A row for each split and prior. `tune` and `check` see the training rows only."""
    task = TASKS[name]
    for split in SPLITS:
        x, y = task.split(split).train
        scale_one = bp.tune(task.model(), x, y, targets={}, progress=False).model
        models = task.model(), task.model("he"), task.model("lecun"), scale_one
        for prior, model in zip(PRIORS, models, strict=True):
            score = scores(name, split, model).mean()
            row = {"task": name, "split": split, "prior": prior, "score": score}
            yield row | (of_tuning(name, split, model) if prior == PRIORS[0] or not split else {})


def of_tuning(name: str, split: int, model: Callable[..., Any]) -> dict[str, Any]:
    x, y = TASKS[name].split(split).train
    tuned, advised = bp.tune(model, x, y, progress=False), has_advice(model, x, y)
    before, after = (scores(name, split, each) for each in (model, tuned.model))
    return {
        "tuned": after.mean(),
        "gain": np.mean(after - before),
        "error": stats.sem(after - before),
        "evidence_gain": tuned.gain,
        "advised": advised,
        "advised_after": has_advice(tuned.model, x, y) if tuned.gain else advised,
    }


def study(name: str) -> pd.DataFrame:
    table = pd.DataFrame(cases(name))
    print(table.round(3).to_string(header=False, index=False), file=sys.stderr, flush=True)
    return table


def print_scores(table: pd.DataFrame) -> None:
    written = table[table["prior"] == PRIORS[0]].groupby("task", sort=False)
    means = table.pivot_table("score", "task", "prior", sort=False)[PRIORS]
    means["tuned"] = written["tuned"].mean()
    errors = written["error"].apply(lambda each: np.sqrt(np.sum(each**2)) / len(each))
    print_header(["Task", "Kind", "Rows", *means, "Gain"])
    for name, row in means.iterrows():
        gain = f"{row['tuned'] - row[PRIORS[0]]:+.3f} ± {errors[name]:.3f}"
        print_row([name, TASKS[name].kind, TASKS[name].rows, *row.map("{:.3f}".format), gain])
    print_row(["mean", "", "", *means.mean().map("{:.3f}".format), ""])


def print_advice(table: pd.DataFrame) -> None:
    table = table.dropna(subset="gain")
    loses = table["gain"] < 0
    print_header(["Cases", "Count", "With advice on a scale"])
    for label, chosen in {
        f"tuning gains over {WORTH_ADVICE}": table["gain"] > WORTH_ADVICE,
        "it gains less": (table["gain"] > 0) & (table["gain"] <= WORTH_ADVICE),
        "it changes nothing": table["gain"] == 0,
        "it loses": loses,
        "it loses by over two errors": table["gain"] < -2 * table["error"],
        f"it loses {ALLOWED_LOSS} and two errors": table["gain"]
        < -ALLOWED_LOSS - 2 * table["error"],
    }.items():
        print_row([label, chosen.sum(), table["advised"][chosen].sum()])
    print_row(["after `tune`", len(table), table["advised_after"].sum()])


if __name__ == "__main__":
    for table in studied(study, sys.argv[1:]):
        print_scores(table)
        print()
        print_advice(table)
