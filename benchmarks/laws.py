"""Laws with a known β, drawn with NumPy alone, and a way to print results as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

Generator = np.random.Generator


class Law(NamedTuple):
    name: str
    beta: float
    draw: Callable[[Generator, int], np.ndarray]


def generalized_normal(beta: float) -> Law:
    return Law(
        f"generalized normal {beta:g}",
        beta,
        lambda rng, n: stats.gennorm(beta).rvs(n, random_state=rng),
    )


def network_unit(width: int, layer: int) -> Law:
    """A unit of a Gaussian ReLU network: a normal times the norms of the earlier layers."""

    def draw(rng: Generator, n: int) -> np.ndarray:
        live = rng.binomial(width, 0.5, (layer - 1, n))
        return rng.standard_normal(n) * np.sqrt(rng.gamma(live / 2, 2)).prod(axis=0)

    return Law(f"width {width}, layer {layer}", 2 / layer, draw)


GAUSSIAN = Law("Gaussian", 2, lambda rng, n: rng.standard_normal(n))
LAPLACE = Law("Laplace", 1, lambda rng, n: rng.laplace(size=n))
LOGISTIC = Law("logistic", 1, lambda rng, n: rng.logistic(size=n))


def gamma(shape: float) -> Law:
    return Law(f"gamma {shape:g}", 1, lambda rng, n: rng.gamma(shape, size=n))


def weibull(beta: float) -> Law:
    return Law(f"Weibull {beta:g}", beta, lambda rng, n: rng.weibull(beta, n))


def student_t(df: float) -> Law:
    return Law(f"Student-t {df:g}", 0, lambda rng, n: rng.standard_t(df, n))


def print_header(columns: Sequence[str]) -> None:
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
