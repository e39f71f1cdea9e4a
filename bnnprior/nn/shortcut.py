"""Drawing a Gaussian layer's units without drawing its weights."""

import math
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core import get_opaque_trace_state
from numpyro.primitives import Messenger

from bnnprior.nn.layers import LAYER_INPUT, LayerInput
from bnnprior.priors.anatomy import class_of, is_masked, unwrap


class Shortcut(Messenger):
    """Exchanges the weights of `dense` layers for fewer. It must be outside any that fixes weights.

    Args:
        keep: Weight sites to leave whole.

    Attributes:
        sites: Those that it has exchanged.
    """

    def __init__(self, fn: Callable[..., Any] | None = None, keep: Collection[str] = ()) -> None:
        super().__init__(fn)
        self.keep = keep
        self.sites: list[str] = []

    def __enter__(self) -> None:
        self.trace_state = get_opaque_trace_state()
        super().__enter__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["value"] is not None or msg["name"] in self.keep:
            return
        # With a key of its own, or under the model's own vmap, one weight may serve several calls.
        if msg["kwargs"]["rng_key"] is not None or get_opaque_trace_state() != self.trace_state:
            return
        layer_input, whole = msg["infer"].get(LAYER_INPUT), msg["fn"]
        if layer_input is None or whole.batch_shape or is_masked(whole):
            return
        smaller = self.exchange(msg["name"], unwrap(whole), layer_input, whole.event_shape[1])
        if smaller is not None:
            msg["fn"] = smaller.to_event()
            self.sites.append(msg["name"])

    def exchange(
        self, site: str, prior: dist.Distribution, layer_input: LayerInput, width: int
    ) -> dist.Distribution | None:
        """The law of the smaller weight, with `layer_input` changed to suit it; or None."""
        raise NotImplementedError


class GaussianShortcut(Shortcut):
    """Shrinks each centred Gaussian weight to one row per input.

    With hᵀ = QR, h W = Rᵀ (Qᵀ W), and Qᵀ W is again a matrix of independent Gaussians, whatever
    h is. So the layer may use Rᵀ for h and draw that smaller matrix: the joint law of all units,
    layers and inputs is unchanged.
    """

    def exchange(
        self, site: str, prior: dist.Distribution, layer_input: LayerInput, width: int
    ) -> dist.Distribution | None:
        if not _same_down_columns(prior):
            return None
        *batch, fan_in = layer_input.value.shape
        inputs = math.prod(batch)
        if 2 * inputs > fan_in or inputs**2 > 16 * width:
            return None  # the factorisation would cost more than it saves
        root = _gram_root(layer_input.value.reshape(inputs, fan_in))
        layer_input.value = root.reshape(*batch, inputs)
        return dist.Normal(0.0, jnp.ravel(prior.scale)).expand((inputs, width))


def _same_down_columns(prior: dist.Distribution) -> bool:
    """Whether the weights into each unit are i.i.d. Gaussians of mean 0."""
    if class_of(prior) is not dist.Normal or isinstance(prior.loc, jax.core.Tracer):
        return False
    return not np.any(prior.loc) and jnp.shape(prior.scale)[:-1] in [(), (1,)]


def _gram_root(h: jax.Array) -> jax.Array:
    """A square L with L Lᵀ = h hᵀ, singular or not, by modified Gram-Schmidt.

    `jnp.linalg.qr` would do, but batched LAPACK calls can deadlock XLA's thread pool.
    """

    def project_out(rows: jax.Array, i: jax.Array) -> tuple[jax.Array, jax.Array]:
        direction = rows[i] / _one_if_zero(jnp.max(jnp.abs(rows[i])))
        direction /= _one_if_zero(jnp.linalg.norm(direction))
        along = rows @ direction
        return rows - jnp.outer(along, direction), along

    h = h.astype(float)
    if len(h) > 1:
        return jax.lax.scan(project_out, h, jnp.arange(len(h)))[1].T
    largest = jnp.max(jnp.abs(h))  # squares overflow long before the units do
    return largest * jnp.linalg.norm(h / _one_if_zero(largest), keepdims=True)


def _one_if_zero(value: jax.Array) -> jax.Array:
    return jnp.where(value > 0, value, 1)
