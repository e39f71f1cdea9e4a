"""What the examples on posteriors share: two data sets, and a network for each."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale

import bnnprior as bp

TRAINING_ROWS = 100


@dataclass(frozen=True)
class Task:
    x: np.ndarray
    y: np.ndarray
    widths: list[int]
    likelihood: dict[str, Any]
    factors: dict[str, float] = field(default_factory=dict)  # on He's scales

    @property
    def train(self) -> tuple[np.ndarray, np.ndarray]:
        return self.x[:TRAINING_ROWS], self.y[:TRAINING_ROWS]

    @property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        return self.x[TRAINING_ROWS:], self.y[TRAINING_ROWS:]

    def network(self, beta: float = 2) -> Callable[..., Any]:
        """Every β gets the same variance."""
        prior = {1: dist.Laplace(), 2: dist.Normal()}.get(beta) or bp.GeneralizedNormal(beta)
        mlp = bp.MLP(self.widths, prior=prior, scaling="he", **self.likelihood)
        return bp.rescaled(mlp, self.factors)

    def tuned(self) -> "Task":
        """The evidence sees variances only, so the Gaussian network's scales serve every β."""
        return replace(self, factors=bp.tune(self.network(), *self.train, progress=False).values)


def tasks() -> dict[str, Task]:
    rng = np.random.default_rng(0)
    diabetes, digits = load_diabetes(), load_digits()
    patients, images = rng.permutation(len(diabetes.data)), rng.permutation(len(digits.data))
    x, y = scale(diabetes.data)[patients], scale(diabetes.target)[patients]
    # A linear fit leaves about half of the target's variance.
    regression = Task(x, y, [8, 8, 1], {"likelihood": "regression", "noise": 0.7})
    x, y = scale(digits.data)[images], digits.target[images]
    return {
        "diabetes": regression,
        "digits": Task(x, y, [16, 10], {"likelihood": "classification"}),
    }


def run_nuts(model: Any, task: Task, draws: int, warmup: int = 300) -> MCMC:
    """Four chains of `draws` each."""
    model = numpyro.handlers.reparam(model, lambda site: bp.GaussianReparam())
    kernel = NUTS(model, init_strategy=bp.init_to_bulk, max_tree_depth=8)
    options = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    mcmc = MCMC(kernel, num_warmup=warmup, num_samples=draws, **options)
    mcmc.run(jax.random.key(0), *task.train)
    return mcmc
