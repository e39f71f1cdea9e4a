"""The vector over which the evidence is maximised: the knobs, and the sites that all rows share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from bnnprior.analysis.evidence.terms import NoEvidence
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, evaluate
from bnnprior.graph.programs import compiled
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Knob
from bnnprior.priors.anatomy import parameters_of, replace_parameters
from bnnprior.priors.stretching import centre_of

VALUE, PER_INPUT = "value", "per input"  # two more kinds of `Knob`


class KnobSpace:
    """Factors are held as logarithms, shifts as they are, and a global site's value unconstrained.

    Attributes:
        places: Where each lies in the vector.
    """

    def __init__(
        self, graph: Graph, knobs: Mapping[Knob, tuple[int, ...]], globals_: Iterable[str]
    ) -> None:
        self._sites = {name: graph.sites[name] for name in globals_}
        self._maps, self.shapes = {}, dict(knobs)
        for name, site in self._sites.items():
            support = site.fixed_distribution().support
            if any(np.isnan(end).any() for end in parameters_of(support, np.ndarray)):
                raise NoEvidence(f"the range of {name!r} is random")
            self._maps[name] = biject_to(support)
            self.shapes[Knob(name, VALUE)] = self._maps[name].inverse_shape(site.node.shape)
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        self.places = dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))
        self.size = ends[-1]
        self._log_prior = compiled(jax.value_and_grad(self._density))

    def mask(self, knobs: Iterable[Knob]) -> np.ndarray:
        chosen = np.zeros(self.size, bool)
        for knob in knobs:
            chosen[self.places[knob]] = True
        return chosen

    def of_kind(self, *kinds: str) -> list[Knob]:
        return [knob for knob in self.places if knob.kind in kinds]

    def part(self, point: Any, knob: Knob) -> Any:
        return point[self.places[knob]].reshape(self.shapes[knob])

    def setting(self, point: Any, knob: Knob) -> Any:
        """A factor includes any for each input. `point` may be traced."""
        if knob.kind == SHIFT:
            return self.part(point, knob)
        own = (each for each in self.of_kind(FACTOR, PER_INPUT) if each.site == knob.site)
        exp = np.exp if isinstance(point, np.ndarray) else jnp.exp
        return exp(sum(self.part(point, each) for each in own))

    def values(self, point: jax.Array) -> dict[str, jax.Array]:
        """The global sites' values, by name."""
        return {name: to(self.part(point, Knob(name, VALUE))) for name, to in self._maps.items()}

    def at_rest(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The prior as it was written, with each global site at the median of these draws."""
        point = np.zeros(self.size)
        if self._maps:
            free = compiled(lambda of: {name: to.inv(of[name]) for name, to in self._maps.items()})
            for name, values in free(dict(draws)).items():
                point[self.places[Knob(name, VALUE)]] = np.median(values, 0).ravel()
        return point

    def log_prior(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The global sites' log density in these coordinates, and its gradient."""
        if not self._sites:
            return 0.0, np.zeros(self.size)
        value, gradient = self._log_prior(point)
        return float(value), np.asarray(gradient)

    def _density(self, point: jax.Array) -> jax.Array:
        values, total = self.values(point), jnp.zeros(())
        for name, site in self._sites.items():
            law = replace_parameters(
                site.distribution, Node, lambda node: evaluate([node], values)[0]
            )
            value = values[name]
            free = self.part(point, Knob(name, VALUE))
            total += jnp.sum(self._maps[name].log_abs_det_jacobian(free, value))
            if (knob := Knob(name)) in self.places:
                centre, factor = centre_of(law), self.setting(point, knob)
                value = centre + (value - centre) / factor
                total -= value.size * jnp.log(factor)
            total += jnp.sum(law.log_prob(value))
        return total
