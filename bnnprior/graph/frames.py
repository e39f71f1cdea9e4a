"""Whether a model takes a DataFrame as it is, to pick its columns by name, or as an array."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd
from numpyro import handlers
from numpyro.infer import init_to_feasible

from bnnprior.graph.handlers import handled_by


def needs_the_frame(run: Callable[[Any], Any], frame: pd.DataFrame) -> bool:
    """Whether `run` takes the frame, and fails on its array or makes other sites of it."""
    try:
        own = _shapes(run, frame)
    except Exception as error:
        return isinstance(error, KeyError)  # it asked for a column, and that error says which
    try:
        return own != _shapes(run, frame.to_numpy(float))
    except Exception:
        return True


def _shapes(run: Callable[[Any], Any], x: Any) -> dict[str, Any]:
    shapes = {}

    def traced() -> None:
        seeded, trace = handlers.seed(rng_seed=0), handlers.trace()
        start = handlers.substitute(substitute_fn=init_to_feasible)  # a prior may be improper
        with handled_by(handlers.block(), trace, start, seeded):
            run(x)
        for name, site in trace.trace.items():
            law = site["fn"] if site["type"] == "sample" else None
            shapes[name] = law.shape() if law else jax.tree.map(jnp.shape, site["value"])

    jax.eval_shape(traced)
    return shapes
