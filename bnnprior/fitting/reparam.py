"""Sampling a weight through the standard normal at the same quantile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.reparam import Reparam

from bnnprior.priors.coordinates import Coordinates, gaussian_coordinates
from bnnprior.priors.parameters import replace_parameters
from bnnprior.priors.support import is_masked, unwrap

SUFFIX = "_normal"
_active = ContextVar("reparameterising", default=True)


@contextmanager
def as_written() -> Iterator[None]:
    """Leave every site as the model declares it, so that its prior can be read."""
    token = _active.set(False)
    try:
        yield
    finally:
        _active.reset(token)


class Normals(dist.Normal):
    """Standard normals that stand for a value of `prior`, which tempering needs to know."""

    prior: dist.Distribution
    value: Callable[[jax.Array], jax.Array]
    surplus = 0.0  # this many times the value's log density is added

    def log_prob(self, value: jax.Array) -> jax.Array:
        own = super().log_prob(value)
        if not self.surplus:
            return own
        added = self.prior.log_prob(self.value(value))
        return own + self.surplus * jnp.sum(added) / own.size


class GaussianReparam(Reparam):
    """A NumPyro reparameteriser: the site `w` becomes a function of the standard normal `w_normal`.

    That removes a heavy prior's cusp and its long tails from the sampler's view. `w` stays in the
    samples, as a deterministic site. Observed sites, and priors that are no such function here,
    are left as they are, so one instance can serve all sites:

        numpyro.handlers.reparam(model, config=lambda site: GaussianReparam())
    """

    def __call__(self, name: str, fn: dist.Distribution, obs: Any) -> tuple[Any, Any]:
        prior = unwrap(fn)
        unfit = obs is not None or isinstance(prior, Normals) or is_masked(fn) or fn.is_discrete
        coordinates = None if unfit or not _active.get() else coordinates_of(fn)
        if coordinates is None or coordinates.shape != fn.shape():
            return fn, obs
        normals = Normals(jnp.zeros(fn.shape()), 1.0)
        normals.prior, normals.value = fn, lambda z: coordinates.value(fn, z)
        return None, normals.value(numpyro.sample(name + SUFFIX, normals.to_event(fn.event_dim)))


def coordinates_of(prior: dist.Distribution) -> Coordinates | None:
    """For a prior as a running model makes it, with tracers for some of its parameters."""
    if isinstance(unwrap(prior), dist.ImproperUniform):
        return None
    fixed = replace_parameters(prior, jax.core.Tracer, lambda tracer: np.full(tracer.shape, np.nan))
    with jax.ensure_compile_time_eval(), jax.enable_x64(True):
        return gaussian_coordinates(fixed, prior.shape(), smoothed=False)
