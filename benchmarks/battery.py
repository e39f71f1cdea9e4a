"""Every NumPyro distribution, as a prior and as a likelihood, through the public functions.

Each call must give an answer, `unknown` or an error of our own. Usage: battery.py [NAME ...].
All of them take over half an hour.
"""

import multiprocessing
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from catalogue import LAWS

import bnnprior as bp
from bnnprior.analysis.results import judge

X, QUIET = np.array([[1.0, -2.0, 0.5]]), {"progress": False}
PACKAGE = Path(bp.__file__).parent


def as_prior(name: str, learned: bool = False) -> Callable[[], None]:
    def model() -> None:
        law = LAWS[name](numpyro.sample("m", dist.Normal()) if learned else 0.3)
        w = jnp.ravel(numpyro.sample("w", law))
        numpyro.deterministic("unit", w[:1].sum() * numpyro.sample("v", dist.Normal()))

    return model


def as_likelihood(name: str) -> Callable[[], None]:
    law = LAWS[name](0.3)
    y = 0.5 if name == "ImproperUniform" else law.sample(jax.random.key(0))
    y = np.array([y, y + 1] if name == "IntervalCensoredDistribution" else y)

    def model() -> None:
        unit = numpyro.sample("w", dist.Laplace()) * numpyro.sample("v", dist.Normal())
        numpyro.sample("y", LAWS[name](numpyro.deterministic("unit", unit)), obs=y)

    return model


def network(name: str, centre: float = 0.3, **options: Any) -> bp.MLP:
    return bp.MLP([3, 3], prior=LAWS[name](centre), **options)


def compared(model: Callable[[], None], group: Any) -> str:
    tail = bp.predict_tails(model, group=group)["unit"]
    return judge(tail, bp.probe_tail(model, site="unit", group=group, **QUIET))[0]


QUICK: dict[str, Callable[[str], Any]] = {
    "tail_of": lambda name: bp.tail_of(LAWS[name](0.3)),
    "predict_tails": lambda name: bp.predict_tails(as_prior(name), side="left"),
    "with a learned parameter": lambda name: bp.predict_tails(as_prior(name, learned=True)),
    "as a likelihood": lambda name: bp.predict_tails(as_likelihood(name), group="posterior"),
    "MLP": lambda name: bp.predict_tails(network(name), X),
    "MLP, scaled": lambda name: bp.predict_tails(network(name, scaling="he"), X),
}
SLOW: dict[str, Callable[[str], Any]] = {
    # Exact results refuse every prior that is not centred on 0.
    "exact_law": lambda name: bp.exact_law(network(name, 0.0), X[0], site="layer2"),
    "unit_moments": lambda name: bp.unit_moments(network(name, 0.0), X[0]),
    "check": lambda name: bp.check(as_prior(name, learned=True), draws=2000, probe=False, **QUIET),
    "check of an MLP": lambda name: bp.check(network(name), X, draws=2000, probe=False, **QUIET),
    "check of a likelihood": lambda name: bp.check(
        as_likelihood(name), draws=1000, probe=False, **QUIET
    ),
    "probe_tail": lambda name: compared(as_prior(name), "prior"),
    "probe_tail of a posterior": lambda name: compared(as_likelihood(name), "posterior"),
}


def outcome(way: str, name: str) -> str:
    """One of `answer`, a verdict, `clear error` and `crash: ...`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = (QUICK | SLOW)[way](name)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = PACKAGE in Path(last.filename).parents and (last.line or "").startswith("raise")
        place = f"{Path(last.filename).name}:{last.lineno}"
        return "clear error" if is_ours else f"crash: {error!r:.200} at {place}"
    return result if isinstance(result, str) else "answer"


def run(name: str) -> dict[str, str]:
    outcomes = {way: outcome(way, name) for way in QUICK | SLOW}
    for way, result in outcomes.items():
        if result.startswith(("crash", "disagrees")):
            print(name, "|", way, "|", result, flush=True)
    return {way: result.split(":")[0] for way, result in outcomes.items()}


def main(names: list[str]) -> None:
    # Fresh processes now and then, because JAX keeps what it has compiled.
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=8) as pool:
        results = pd.DataFrame(pool.map(run, names, 1)).melt(var_name="way", value_name="outcome")
    print(len(names), "distributions")
    print(pd.crosstab(results["way"], results["outcome"]).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or list(LAWS))
