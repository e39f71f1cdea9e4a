"""Sampling heavy priors: through the normal at the same quantile, and from their bulk."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import init_to_median
from numpyro.infer.reparam import Reparam
from numpyro.primitives import _PYRO_STACK, Messenger

from bnnprior.fitting.rescaling import PriorChanger
from bnnprior.precision import float64
from bnnprior.priors.anatomy import is_masked, replace_parameters, unwrap
from bnnprior.priors.coordinates import Coordinates, gaussian_coordinates


def outside(handler: Messenger) -> list[Messenger]:
    """The handlers around this one, in the order in which a message meets them."""
    return _PYRO_STACK[: _PYRO_STACK.index(handler)][::-1]


def site_being_reparameterised() -> tuple[dict[str, Any], Messenger] | None:
    """The site's message and its `reparam` handler, which passes on only name, law and value."""
    for variables in _callers_variables():
        if isinstance(variables.get("self"), handlers.reparam) and "msg" in variables:
            return variables["msg"], variables["self"]
    return None


def is_fixed_later(msg: dict[str, Any], handler: Messenger) -> bool:
    """Whether a `condition` or a `do` around this handler is going to set the site."""
    trial = dict(msg)
    for later in outside(handler):
        if isinstance(later, handlers.scope | handlers.condition):
            later.process_message(trial)
        elif isinstance(later, handlers.do) and trial["name"] in (later.data or {}):
            return True
    return bool(trial["is_observed"])


def rescaled_later(msg: dict[str, Any], handler: Messenger, prior: Any) -> Any:
    """The prior as the handlers around this one would leave it, were the site to get that far."""
    trial = dict(msg)
    for later in outside(handler):
        if isinstance(later, handlers.scope):
            later.process_message(trial)
        elif isinstance(later, PriorChanger):
            prior = later.applied(trial["name"], prior)
    return prior


def _callers_variables() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        if frame.f_code.co_name == "process_message":
            yield frame.f_locals


SUFFIX = "_normal"
IN_CONTROL_FLOW = (
    "A prior cannot be tempered through GaussianReparam inside scan or cond. Sample the weights "
    'before the loop, or temper with part="likelihood".'
)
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

    def tree_flatten(self) -> Any:
        if self.surplus:  # it would be lost, with the prior
            raise ValueError(IN_CONTROL_FLOW)
        return super().tree_flatten()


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
        if unfit or not _active.get():
            return fn, obs
        whole = fn
        if site := site_being_reparameterised():
            if is_fixed_later(*site):  # as a deterministic site it would ignore its data
                return fn, obs
            whole = rescaled_later(*site, fn).expand_by(site[0]["kwargs"]["sample_shape"])
        coordinates = coordinates_of(whole)
        if coordinates is None or coordinates.shape != whole.shape():
            return fn, obs
        normals = Normals(jnp.zeros(whole.shape()), 1.0)
        normals.prior, normals.value = whole, lambda z: coordinates.value(whole, z)
        return None, normals.value(numpyro.sample(name + SUFFIX, normals.to_event(fn.event_dim)))


def coordinates_of(prior: dist.Distribution) -> Coordinates | None:
    """The Gaussian coordinates of a running model's prior, whose parameters may be tracers."""
    if isinstance(unwrap(prior), dist.ImproperUniform):
        return None
    fixed = replace_parameters(prior, jax.core.Tracer, lambda tracer: np.full(tracer.shape, np.nan))
    with jax.ensure_compile_time_eval(), float64():
        return gaussian_coordinates(fixed, prior.shape(), smoothed=False)


def init_to_bulk(site: dict[str, Any] | None = None) -> Any:
    """An `init_strategy` or `init_loc_fn` that starts each weight at a moderate value of its prior.

    It is the median of three prior draws: that keeps two thirds of a Gaussian's spread, so signals
    pass through a deep network, and squares the chance of an outlier.
    """
    return init_to_median(site, num_samples=3)
