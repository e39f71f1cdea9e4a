"""Latent sites whose prior has no density to draw from."""

from collections.abc import Container
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.nodes import Node
from bnnprior.priors.anatomy import laws_in, masks_of, parameters_of


def is_improper(site: str, prior: dist.Distribution, observed: Container[str]) -> bool:
    """Whether it is flat, or masked anywhere: a fit then gives it no density."""
    # `obs_mask` masks this site just where the observations take its place.
    if site.endswith("_unobserved") and site.removesuffix("unobserved") + "observed" in observed:
        return False
    masks = (mask for part in laws_in(prior) for mask in masks_of(part))
    return _is_flat(prior) or not all(map(_keeps_all, masks))


def stand_in(msg: dict[str, Any]) -> None:
    """Give a flat site a value, so that the rest of the model can run."""
    if msg["type"] == "sample" and msg["value"] is None and _is_flat(prior := msg["fn"]):
        zeros = jnp.zeros(prior.shape(msg["kwargs"]["sample_shape"]))
        msg["value"] = prior.support.feasible_like(zeros)


def _is_flat(prior: dist.Distribution) -> bool:
    return bool(parameters_of([prior], dist.ImproperUniform))


def _keeps_all(mask: Any) -> bool:
    if isinstance(mask, Node):
        return not mask.is_random and bool(mask.compact.all())
    return isinstance(mask, jax.core.Tracer) or bool(np.all(mask))  # a long scan's is not known
