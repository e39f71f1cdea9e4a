"""Shortcuts that serve draws alone. The probe goes where they no longer hold."""

import math
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from bnnprior.nn.layers import LayerInput
from bnnprior.nn.shortcut import Shortcut
from bnnprior.priors import generator
from bnnprior.priors.anatomy import class_of, parameters_of, unwrap
from bnnprior.priors.correlated_normal import CorrelatedNormal
from bnnprior.priors.gamma_power import DoubleGamma, DoubleWeibull, GeneralizedNormal
from bnnprior.priors.weighted_sum import WeightedSum

_FEWEST_WEIGHTS, _FEWEST_TERMS = 256, 16  # fewer are drawn sooner than the table is made


def _located(prior: Any, standard: jax.Array) -> jax.Array:
    return prior.loc + prior.scale * standard


_FAMILIES: dict[type, tuple[Callable[..., jax.Array], Callable[..., jax.Array]]] = {
    dist.Normal: (_located, generator.normal),
    dist.Laplace: (_located, generator.laplace),
    CorrelatedNormal: (CorrelatedNormal.from_normals, generator.normal),
    **{
        family: (family.from_uniform, generator.uniform)
        for family in (GeneralizedNormal, DoubleWeibull, DoubleGamma)
    },
}


class _Drawn(dist.Distribution):
    """Of the shape of `prior`: `place(prior, standard)` for values from a generator."""

    support = dist.constraints.real

    def __init__(
        self, prior: dist.Distribution, place: Callable[..., Any], standard: Callable[..., Any]
    ) -> None:
        self.prior, self.place, self.standard = unwrap(prior), place, standard
        super().__init__(prior.batch_shape, prior.event_shape)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Any:
        shape = self.shape(sample_shape)
        # Flat and behind a barrier, or XLA would loop over a short last axis, and draw each value
        # anew for everything that reads it.
        flat = jax.lax.optimization_barrier(self.standard(key, (math.prod(shape),)))
        return self.place(self.prior, flat.reshape(shape))


class FastGenerator(Messenger):
    """Draws the usual priors of any model from `generator`.

    Attributes:
        sites: Those that it drew.
    """

    def __init__(self) -> None:
        super().__init__()
        self.sites: list[str] = []

    def process_message(self, msg: dict[str, Any]) -> None:
        if (
            msg["type"] != "sample"
            or msg["value"] is not None
            or msg["kwargs"]["rng_key"] is not None
        ):
            return
        if family := _FAMILIES.get(class_of(unwrap(msg["fn"]))):
            msg["fn"] = _Drawn(msg["fn"], *family)
            self.sites.append(msg["name"])


class SumShortcut(Shortcut):
    """At one fixed input a layer's units are i.i.d., so each is drawn from their tabulated law."""

    def exchange(
        self, site: str, prior: dist.Distribution, layer_input: LayerInput, width: int
    ) -> dist.Distribution | None:
        *batch, fan_in = layer_input.value.shape
        is_fixed = not parameters_of([prior, layer_input.given], jax.core.Tracer)
        is_worth_it = fan_in >= _FEWEST_TERMS and fan_in * width >= _FEWEST_WEIGHTS
        if not (is_fixed and is_worth_it and math.prod(batch) == 1) or prior.shape():
            return None
        if prior.is_discrete:
            return None
        with jax.core.eval_context():
            law = WeightedSum.of(prior, np.asarray(layer_input.given, float).ravel())
        if law is None:
            return None
        layer_input.value = jnp.ones((*batch, 1))
        return _Drawn(dist.Normal().expand((1, width)), lambda _, z: law(z), generator.normal)


class UnkeptShortcut(Shortcut):
    """Draws only the first `units` columns of weights whose other columns are `unread`."""

    def __init__(self, unread: Collection[str], units: int | None) -> None:
        super().__init__()
        self.unread, self.units = unread, units or math.inf

    def exchange(
        self, site: str, prior: dist.Distribution, layer_input: LayerInput, width: int
    ) -> dist.Distribution | None:
        if site not in self.unread or width <= self.units or prior.shape():
            return None
        return prior.expand((layer_input.value.shape[-1], self.units))
