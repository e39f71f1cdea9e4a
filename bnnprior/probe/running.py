"""What both probes do with their shared keywords."""

from numbers import Real
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from bnnprior.graph.keys import seed_entropy

_MOST_EFFORT = 1000


def generator(seed: Any) -> np.random.Generator:
    return np.random.default_rng(seed_entropy(seed))


def check_effort(effort: Any) -> float:
    if not (isinstance(effort, Real) and 1 <= float(effort) <= _MOST_EFFORT):
        raise ValueError(f"effort must be a number from 1 to {_MOST_EFFORT}, got {effort!r}.")
    return float(effort)


def progress_bar(site: str, rungs: int | None, shown: bool) -> tqdm:
    label = f"probing {site!r}"
    return tqdm(desc=label, total=rungs, unit="rung", leave=False, delay=0.5, disable=not shown)
