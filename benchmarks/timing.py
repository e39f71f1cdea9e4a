"""Time and memory, each measured in a process of its own."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import jax


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def device_name() -> str:
    return f"{jax.devices()[0].device_kind}, with JAX {jax.__version__}"


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)
