"""How often does `compare` name a winner between two candidates that are equally good?

python benchmarks/equal_candidates.py

The two are Gaussian processes on different columns, which matter equally. Their predictions have a
closed form, so thousands of data sets take a minute. The splits and the choice are `compare`'s own.
"""

from collections.abc import Callable

import numpy as np
from laws import print_header, print_row
from scipy import spatial, stats

from bnnprior.analysis.survey.held_out import Observed
from bnnprior.workflow.choice import choice_among
from bnnprior.workflow.fitting.splits import splitting
from bnnprior.workflow.scores import Score, Scorecard

TRIALS, ROWS = 500, (40, 120, 300)
Kernel = Callable[[np.ndarray], np.ndarray]


def linear(x: np.ndarray) -> np.ndarray:
    return x @ x.T


def wiggly(x: np.ndarray) -> np.ndarray:
    return np.exp(-4 * spatial.distance.cdist(x, x, "sqeuclidean"))


# A kernel, the columns of each candidate, and how much the first column of each matters.
CASES = {
    "lines, on a column that matters": (linear, 1, (0.7, 0.7)),
    "lines, on a column that does not": (linear, 1, (0, 0)),
    "lines, on 15 columns that do not": (linear, 15, (0, 0)),
    "curves that are far too wiggly": (wiggly, 2, (0.7, 0.7)),
    "unequal: only one has the column that matters": (linear, 1, (0.7, 0)),
}


def card(kernel: np.ndarray, y: np.ndarray, splits: list) -> Scorecard:
    covariance, densities = kernel + np.eye(len(y)), []
    for train, held_out in splits:
        across = covariance[np.ix_(train, held_out)]
        gain = np.linalg.solve(covariance[np.ix_(train, train)], across)
        sd = np.sqrt(np.diag(covariance)[held_out] - np.sum(gain * across, 0))
        densities.append(stats.norm.logpdf(y[held_out], y[train] @ gain, sd))
    return Scorecard(held_out=Score(np.concatenate(densities), Observed(y, 0)))


def has_winner(kernel: Kernel, columns: int, effects: tuple, rows: int, seed: int) -> bool:
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(2, rows, columns))
    y = np.array(effects) @ inputs[:, :, 0] + rng.normal(size=rows)
    splits = splitting(None, None, rows, None, seed).splits
    return (
        len(choice_among({i: card(kernel(x), y, splits) for i, x in enumerate(inputs)}).best) == 1
    )


if __name__ == "__main__":
    print_header(["Candidates", *(f"{rows} rows" for rows in ROWS)])
    for name, case in CASES.items():
        shares = (np.mean([has_winner(*case, n, seed) for seed in range(TRIALS)]) for n in ROWS)
        print_row([name, *(f"{share:.1%}" for share in shares)])
