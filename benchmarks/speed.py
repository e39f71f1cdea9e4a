"""Our time against jitted `Predictive` on the plain model. About ten minutes on two cores.

Our time includes tracing and compilation, each case in a new process. The baseline's does not, and
it runs in float32 at the faster of its two settings. Neither includes imports.
Give parts of the cases' names to run only those.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import arviz  # noqa: F401
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from laws import print_header, print_row
from numpyro.infer import Predictive

import bnnprior as bp

BASELINE_DRAWS = 4000


def by_hand(x: jax.Array) -> None:
    for depth in range(1, 5):
        weight = numpyro.sample(f"w{depth}", dist.Normal().expand([x.shape[-1], 4]).to_event())
        x = jax.nn.relu(numpyro.deterministic(f"layer{depth}", x @ weight))


def paper(prior: Callable[[], dist.Distribution]) -> dict[str, Any]:
    return {"model": lambda: bp.MLP([4] * 4, prior=prior()), "features": 10_000}


def wide(prior: Callable[[], dist.Distribution]) -> dict[str, Any]:
    return {"model": lambda: bp.MLP([100] * 4, prior=prior()), "features": 100, "units": 8}


CASES = {
    "the paper's network, Gaussian": paper(dist.Normal),
    "the paper's network, Laplace": paper(dist.Laplace),
    **{
        f"the paper's network, generalized normal {beta}": paper(
            partial(bp.GeneralizedNormal, beta)
        )
        for beta in (0.5, 1.5, 4)
    },
    "width 100, Gaussian": wide(dist.Normal),
    "width 100, Laplace, 10⁵ draws": wide(dist.Laplace) | {"draws": 10**5},
    "by hand, 10⁵ draws": {"model": lambda: by_hand, "features": 10_000, "draws": 10**5},
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def once_compiled(function: Callable[..., Any], *args: Any) -> float:
    compiled = jax.jit(function)
    return min([seconds(lambda: compiled(jax.random.key(0), *args)) for _ in range(3)][1:])


def baseline_seconds(model: Any, x: np.ndarray, draws: int) -> float:
    sites = [f"layer{i}" for i in range(1, 5)]
    settings = (
        Predictive(model, num_samples=BASELINE_DRAWS, parallel=parallel, return_sites=sites)
        for parallel in (False, True)
    )
    return min(once_compiled(each, jnp.asarray(x)) for each in settings) * draws / BASELINE_DRAWS


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def run_case(name: str) -> list[str]:
    case = {"draws": 10**6} | CASES[name]
    jax.devices()  # starts the backend, which both sides need
    model, x = case.pop("model")(), np.random.default_rng(0).standard_normal(case.pop("features"))
    draw = partial(bp.sample_units, model, x, progress=False, **case)
    first, peak = seconds(draw), peak_gigabytes()
    second = min(seconds(partial(draw, seed=seed)) for seed in (1, 2))
    baseline = baseline_seconds(model, x, case["draws"])
    normals = 2**22 / once_compiled(lambda key: jax.random.normal(key, (2**22,)))
    return [
        name,
        f"{baseline:.3g} s",
        *(
            f"{ours:.2g} s, **{baseline / ours:,.{baseline / ours < 10:d}f}**"
            for ours in (first, second)
        ),
        f"{random_values(model, x, case.get('units')) * case['draws'] / second / normals:.0%}",
        f"{peak:.2f} GB",
    ]


def random_values(model: Any, x: np.ndarray, units: int | None) -> int:
    """How many one draw takes, after the shortcuts."""
    from bnnprior.graph.inputs import ModelCall
    from bnnprior.sampling.sampler import Sampler

    sites = Sampler(ModelCall.of(model, [x], None), units=units).graph.sites.values()
    return sum(site.node.size for site in sites if site.distribution is not None)


def run_check() -> list[str]:
    model, x = bp.MLP([4] * 4), np.random.default_rng(0).standard_normal(10_000)
    ours = seconds(lambda: str(bp.check(model, x, progress=False)))
    baseline = baseline_seconds(model, x, 10**6)
    return [
        "`check`, with the probe",
        f"{ours:.3g} s",
        f"its draws, {baseline:.3g} s",
        f"{baseline / ours:.0f}",
    ]


def run_generalized_normal(beta: float) -> list[str]:
    shape = (10**6,)
    ours = once_compiled(lambda key: bp.GeneralizedNormal(beta).sample(key, shape))
    theirs = once_compiled(lambda key: jax.random.generalized_normal(key, beta, shape))
    name, other = f"`GeneralizedNormal({beta}).sample`", "`jax.random.generalized_normal`"
    return [name, f"{ours:.2g} s", f"{other}, {theirs:.2g} s", f"{theirs / ours:.0f}"]


def run_estimator() -> list[str]:
    values = np.random.default_rng(0).laplace(size=5 * 10**6)
    fit, sort = seconds(lambda: bp.estimate_tail(values)), seconds(lambda: np.sort(values))
    return [
        "`estimate_tail`, 5×10⁶ values",
        f"{fit:.2g} s",
        f"one sort, {sort:.2g} s",
        f"{sort / fit:.2g}",
    ]


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


if __name__ == "__main__":
    print_header(
        ["Work", "Baseline", "First call", "Second call", "Share of the raw rate", "Memory"]
    )
    for name in CASES:
        if any(part in name for part in sys.argv[1:] or [""]):
            print_row(in_new_process(run_case, name))
    if not sys.argv[1:]:
        print()
        print_header(["Work", "Time", "Baseline", "Ratio"])
        print_row(in_new_process(run_check))
        for beta in (0.5, 4.0):
            print_row(in_new_process(run_generalized_normal, beta))
        print_row(in_new_process(run_estimator))
