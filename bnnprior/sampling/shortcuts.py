"""Shortcuts that serve draws alone. The probe goes where they no longer hold."""

import math
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.nn.layers import LayerInput
from bnnprior.nn.shortcut import Shortcut
from bnnprior.priors.parameters import parameters_of
from bnnprior.priors.weighted_sum import WeightedSum

_FEWEST_WEIGHTS, _FEWEST_TERMS = 256, 16  # fewer are drawn sooner than the table is made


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
        return _Sum(law).expand((1, width))


class _Sum(dist.Distribution):
    support = dist.constraints.real

    def __init__(self, law: WeightedSum) -> None:
        self.law = law
        super().__init__()

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.law(jax.random.normal(key, sample_shape))


class UnkeptShortcut(Shortcut):
    """Draws only the first `units` columns of the weights `sites`. Nothing may read the others."""

    def __init__(self, sites: Collection[str], units: int | None) -> None:
        super().__init__()
        self.sites, self.units = sites, units or math.inf

    def exchange(
        self, site: str, prior: dist.Distribution, layer_input: LayerInput, width: int
    ) -> dist.Distribution | None:
        if site not in self.sites or width <= self.units or prior.shape():
            return None
        return prior.expand((layer_input.value.shape[-1], self.units))
