"""Checks on the parameters of our own distributions."""

from typing import Any

import jax
import numpy as np


def require_positive(law: Any, *names: str) -> None:
    """A traced parameter passes, since its value is not known."""
    for name in names:
        value = getattr(law, name)
        if isinstance(value, jax.core.Tracer):
            continue
        if not np.all((np.asarray(value) > 0) & np.isfinite(np.asarray(value))):
            hint = " A Gaussian tail has beta 2; smaller is heavier." if name == "beta" else ""
            raise ValueError(
                f"{type(law).__name__} needs a finite {name} above 0, got {value}.{hint}"
            )
