"""The tables over all inputs at ten times the rows, and `tune` against `check` and against a fit.

Each run is a new process, compilation included. About five minutes.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from fit_scores import sampler
from flax import linen
from laws import print_header, print_row
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale
from timing import in_new_process, peak_gigabytes

import bnnprior as bp
from bnnprior.analysis.analysis import Analysis
from bnnprior.analysis.job import Request
from bnnprior.graph.inputs import ModelCall


def classifier(x: Any, y: Any = None) -> None:
    for depth, width in enumerate([256, 256, 10], 1):
        w = numpyro.sample(f"w{depth}", dist.Normal().expand([x.shape[1], width]).to_event())
        units = x @ w + numpyro.sample(f"b{depth}", dist.Normal().expand([width]).to_event())
        x = jax.nn.relu(units)
    numpyro.sample("y", dist.Categorical(logits=units), obs=y)


def regression(x: Any, y: Any = None) -> None:
    for depth, width in enumerate([32, 32, 1], 1):
        w = numpyro.sample(f"w{depth}", dist.Normal().expand([x.shape[1], width]).to_event())
        x = jax.nn.tanh(units := x @ w)
    noise = numpyro.sample("precision", dist.Gamma(3, 1)) ** -0.5
    numpyro.sample("y", dist.Normal(units[:, 0], noise), obs=y)


class Convolutional(linen.Module):
    @linen.compact
    def __call__(self, h: Any) -> Any:
        for channels in (8, 16):
            h = linen.avg_pool(linen.relu(linen.Conv(channels, (3, 3))(h)), (2, 2), (2, 2))
        return linen.Dense(10)(linen.relu(linen.Dense(32)(h.reshape(len(h), -1))))


def convolutional(x: Any, y: Any = None) -> None:
    logits = bp.apply_module("nn", Convolutional(), x, prior=dist.Normal())
    numpyro.sample("y", dist.Categorical(logits=logits), obs=y)


def arguments(case: str | int) -> tuple[Any, ...]:
    if case == "diabetes":
        return regression, *map(scale, load_diabetes(return_X_y=True))
    if case == "digits":
        return convolutional, load_digits().images[..., None] / 16, load_digits().target
    rng = np.random.default_rng(0)
    return classifier, rng.random((int(case), 784), np.float32), rng.integers(10, size=int(case))


def tables(model: Any, *args: Any) -> None:
    request = Request(with_new_inputs=False, with_evidence=False)
    analysis = Analysis(ModelCall.of(model, args, None), request)
    analysis.surveyor.survey(analysis.tallies)


def check(*args: Any) -> None:
    bp.check(*args, probe=False, progress=False)


def tune(*args: Any) -> None:
    bp.tune(*args, progress=False)


def fit(model: Any, *args: Any) -> None:
    mcmc = sampler(model)
    mcmc.run(jax.random.key(0), *args)
    jax.block_until_ready(mcmc.get_samples())


def run(work: Callable[..., None], case: str | int) -> tuple[float, float]:
    args, start = arguments(case), time.perf_counter()
    work(*args)
    return time.perf_counter() - start, peak_gigabytes()


if __name__ == "__main__":
    print_header(["Work", "6,000 rows", "60,000 rows", "Ratio", "Peak memory"])
    works = {"`layers` and `predictive`": tables, "`check`, no probe": check, "`tune`": tune}
    for name, work in works.items():
        (few, _), (many, peak) = (in_new_process(run, work, rows) for rows in (6000, 60_000))
        print_row([name, f"{few:.1f} s", f"{many:.1f} s", f"{many / few:.2f}", f"{peak:.2f} GB"])
    print()
    print_header(["Model", "`check`, no probe", "`tune`", "Ratio"])
    for name, case in {
        "tanh 10-32-32-1 by hand, on diabetes": "diabetes",
        "a Flax CNN, on digits": "digits",
        "784-256-256-10, on 60,000 rows": 60_000,
    }.items():
        checking, tuning = (in_new_process(run, work, case)[0] for work in (check, tune))
        print_row([name, f"{checking:.1f} s", f"{tuning:.1f} s", f"{tuning / checking:.2f}"])
    fitting, tuning = (in_new_process(run, work, "diabetes")[0] for work in (fit, tune))
    print(f"\nOn diabetes a fit takes {fitting:.0f} s, and `tune` {tuning / fitting:.2f} of that.")
