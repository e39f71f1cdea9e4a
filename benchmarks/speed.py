"""Time and memory of the paper's 10^6 draws against jitted `Predictive`. Under a minute.

Our time includes tracing and compilation; the baseline's does not, and it runs in float32 at the
faster of its two settings. Neither includes imports. Targets: 200 times faster, under 1.5 GB.
"""

import resource
import sys
import time
from collections.abc import Callable

import arviz  # noqa: F401
import jax
import jax.numpy as jnp
import numpy as np
from laws import print_header, print_row
from numpyro.infer import Predictive

from bnnprior import MLP, estimate_tail, sample_units

DRAWS, BASELINE_DRAWS = 10**6, 4000
model, x = MLP([4] * 4), np.random.default_rng(0).standard_normal(10_000)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def baseline_seconds(*, parallel: bool) -> float:
    sites = [f"layer{i}" for i in range(1, 5)]
    draw = jax.jit(
        Predictive(model, num_samples=BASELINE_DRAWS, parallel=parallel, return_sites=sites)
    )
    times = [seconds(lambda: draw(jax.random.key(0), jnp.asarray(x))) for _ in range(3)]
    return min(times[1:]) * DRAWS / BASELINE_DRAWS


device = jax.devices()[0].device_kind  # also starts the backend, which both sides need
ours = seconds(lambda: sample_units(model, x, draws=DRAWS, progress=False))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
    1 if sys.platform == "darwin" else 1024
)
baseline = min(baseline_seconds(parallel=False), baseline_seconds(parallel=True))
values = np.random.default_rng(0).laplace(size=5 * 10**6)
fit, sort = seconds(lambda: estimate_tail(values)), seconds(lambda: np.sort(values))

print(f"JAX {jax.__version__} on {device}\n")
print_header(["Work", "Time", "Baseline", "Ratio"])
speed_up = f"{baseline / ours:.0f} times faster"
print_row(["`sample_units`", f"{ours:.2f} s", f"`Predictive`, {baseline:.3g} s", speed_up])
print_row(["`estimate_tail`", f"{fit:.2f} s", f"one sort, {sort:.2f} s", f"{fit / sort:.1f} sorts"])
print(f"\nPeak memory while drawing, imports included: {peak / 1e9:.2f} GB")
