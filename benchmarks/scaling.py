"""Time and memory at ten times the draws, the depth or the rows. Each run is a new process."""

import time
from typing import Any

import numpy as np
import numpyro.distributions as dist
from laws import print_header, print_row
from timing import in_new_process, peak_gigabytes

import bnnprior as bp

SAMPLE = {"call": "sample_units", "draws": 10**5, "depth": 4, "rows": 10}
CASES = [
    (SAMPLE | {"rows": 2, "draws": 2 * 10**5}, "draws"),
    (SAMPLE | {"rows": 2}, "depth"),
    (SAMPLE | {"draws": 20_000}, "rows"),
    (SAMPLE | {"draws": 1000, "rows": 1, "depth": 12}, "depth"),
    (SAMPLE | {"call": "probe_tail", "rows": 1, "depth": 12}, "depth"),
]


def run(call: str, draws: int | None, depth: int, rows: int) -> tuple[float, float, float]:
    """Seconds, and gigabytes at the peak and in the result."""
    is_probe = call == "probe_tail"
    model = bp.MLP([16] * depth, prior=dist.Normal() if is_probe else dist.Laplace(), scaling="he")
    options = {"site": f"layer{depth}"} if is_probe else {"draws": draws}
    x = np.random.default_rng(0).standard_normal((rows, 64))
    function, start = getattr(bp, call), time.perf_counter()
    result = function(model, x, progress=False, **options)
    seconds = time.perf_counter() - start
    size = 0 if is_probe else result["prior"].nbytes
    return seconds, peak_gigabytes(), size / 1e9


def compare(case: dict[str, Any], grown: str) -> list[str]:
    small, large = (
        in_new_process(run, *(case | {grown: factor * case[grown]}).values()) for factor in (1, 10)
    )
    return [
        f"`{case['call']}`",
        f"{case[grown]:,} {grown.replace('depth', 'layers')}",
        f"{small[0]:.1f} to {large[0]:.1f} s",
        f"{large[0] / small[0]:.1f}",
        *(f"{small[i]:.2f} to {large[i]:.2f} GB" for i in (1, 2)),
    ]


if __name__ == "__main__":
    print_header(["Call", "Ten times", "Time", "Ratio", "Peak memory", "Result"])
    for case in CASES:
        print_row(compare(*case))
