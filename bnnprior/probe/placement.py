"""A site's latent variables, laid out as one vector of coordinates."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.primitives import Messenger

from bnnprior.graph.cautions import about, cautions_of
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.improper import stand_in
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import KEY, Node, ancestors, evaluate, sources_behind
from bnnprior.graph.trace import ModelGraph, Site, trace_model
from bnnprior.nn.shortcut import GaussianShortcut
from bnnprior.priors.anatomy import (
    half_overridden,
    laws_in,
    parameters_of,
    replace_parameters,
    unwrap,
)
from bnnprior.priors.coordinates import Coordinates, gaussian_coordinates
from bnnprior.priors.limits import is_censored, leaves_its_support

_MOST_COORDINATES = 20_000_000


class CannotProbe(ValueError):
    """The site is outside the probe's scope."""


class Placement:
    """Only the latent sites that `site` depends on get coordinates.

    Attributes:
        blocks: Each such site's share of the coordinates.
        gaussian: Whether all of them are standard normal under the prior. A site without Gaussian
            coordinates has its unconstrained value instead.
    """

    def __init__(self, call: ModelCall, site: str) -> None:
        self.call, self.site = call, site
        self.graph = trace_model(call, GaussianShortcut(keep=[site]))
        self.graph.require_proper(chosen := self.graph.select([site]))
        self.node, self.cautions = chosen[0].node, about(chosen, cautions_of(self.graph))
        self.nodes = [self.node]  # all that one evaluation computes
        self._lay_out(latent_sites(self.graph, site, self.node.sources))

    def _lay_out(self, latent: Mapping[str, Site]) -> None:
        site = self.site
        with jax.enable_x64(True):
            self._coordinates = {name: _coordinates_of(source) for name, source in latent.items()}
            self._shapes = {
                name: known.shape if known else _unconstrained_shape(latent[name])
                for name, known in self._coordinates.items()
            }
        ends = list(accumulate(map(math.prod, self._shapes.values()), initial=0))
        self.size, self._slices = ends[-1], list(map(slice, ends, ends[1:]))
        self.blocks = [block for block in self._slices if block.stop > block.start]
        self.gaussian = all(self._coordinates.values())
        if self.size > _MOST_COORDINATES:
            raise CannotProbe(
                f"Site {site!r} depends on {self.size:,} weights, and the probe takes up to "
                f"{_MOST_COORDINATES:,}. Probe an earlier site, or a narrower network."
            )
        if not self.size:
            raise CannotProbe(f"Site {site!r} is a constant, so it has no tail. Choose another.")

    def run(self, z: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        """Every site's value at these coordinates, and their energy: the prior's −log density."""
        placed = Placed(self._coordinates, self._parts(z), draws=False)
        values = {
            name: msg["value"] for name, msg in self._trace(placed, jax.random.key(0)).items()
        }
        if self.site not in values:
            (values[self.site],) = evaluate([self.node], values)
        return values, placed.energy

    @cached_property
    def steps(self) -> list[Node]:
        """All that leads from the coordinates to the site, through the priors' parameters too."""
        return _steps(self.graph, self.site)

    @cached_property
    def steps_as_written(self) -> list[Node]:
        """The same without the Gaussian shortcut, which has no pole or gate of its own."""
        return _steps(trace_model(self.call), self.site)

    def replay(
        self, z: jax.Array, apply: Callable[[Node, Sequence[Any]], Any]
    ) -> tuple[jax.Array, jax.Array]:
        """The site's value and the energy, with each operation done by `apply`."""
        placed, values = Placed(self._coordinates, self._parts(z), draws=False), dict[Node, Any]()
        for node in self.steps:
            if node.op == "sample":
                site = self.graph.sites[node.params["site"]]
                prior = replace_parameters(site.distribution, Node, values.__getitem__)
                values[node] = placed.value(site.name, prior)
            else:
                values[node] = apply(node, [values[operand] for operand in node.inputs])
        return values[self.node], placed.energy

    def with_drawn_values(self, z: jax.Array, words: jax.Array) -> jax.Array:
        """Standard normals made into a draw from the prior, where they are not one already."""
        placed = Placed(self._coordinates, self._parts(z), draws=True)
        self._trace(placed, jax.random.wrap_key_data(words, impl="threefry2x32"))
        return jnp.concatenate([part.ravel() for part in placed.parts.values()])

    def coordinates_behind(self, node: Node) -> np.ndarray:
        sizes = [block.stop - block.start for block in self._slices]
        return np.repeat([name in node.sources for name in self._shapes], sizes)

    def _parts(self, z: jax.Array) -> dict[str, jax.Array]:
        layout = zip(self._shapes.items(), self._slices, strict=True)
        return {name: z[block].reshape(shape) for (name, shape), block in layout}

    def _trace(self, placed: "Placed", key: jax.Array) -> dict[str, Any]:
        shortcut = GaussianShortcut(keep=[self.site])
        with handled_by(tracer := handlers.trace(), placed, handlers.seed(rng_seed=key), shortcut):
            self.call()
        return tracer.trace


def _steps(graph: ModelGraph, site: str) -> list[Node]:
    node = graph.select([site])[0].node
    latent = [graph.sites[name] for name in sorted(node.sources)]
    parameters = parameters_of([each.distribution for each in latent], Node)
    return ancestors([node, *parameters])


class Placed(Messenger):
    """Sets each site from its coordinates, and adds up their energy."""

    def __init__(
        self, coordinates: Mapping[str, Coordinates | None], parts: dict[str, Any], draws: bool
    ) -> None:
        super().__init__()
        self.coordinates, self.parts, self.draws = coordinates, parts, draws
        self.energy = jnp.zeros(())

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self.parts:
            msg["value"] = self.value(msg["name"], msg["fn"], **msg["kwargs"])
        stand_in(msg)

    def value(self, name: str, prior: Any, **how_to_draw: Any) -> jax.Array:
        z, known = self.parts[name], self.coordinates[name]
        if known:
            self.energy += jnp.sum(z**2) / 2
            return known.value(prior, z)
        constrain = biject_to(prior.support)
        if self.draws:
            z = self.parts[name] = constrain.inv(prior(**how_to_draw))
        value = constrain(z)
        self.energy -= unwrap(prior).log_prob(value).sum()
        self.energy -= constrain.log_abs_det_jacobian(z, value).sum()
        return value


def _coordinates_of(site: Site) -> Coordinates | None:
    prior = site.fixed_distribution()
    for part in laws_in(prior):
        if half_overridden(part) == "sample" or is_censored(part) or leaves_its_support(part):
            raise CannotProbe(
                f"The probe reads the density of site {site.name!r}, and that of this "
                f"{type(part).__name__} is not the density of its draws. Give a mixture a support= "
                "that holds all its components, and a subclass its own log_prob."
            )
    try:
        coordinates = gaussian_coordinates(prior, site.node.shape)
        if coordinates is None:
            biject_to(prior.support)
            jax.eval_shape(prior.log_prob, jax.ShapeDtypeStruct(site.node.shape, float))
    except NotImplementedError:
        raise CannotProbe(
            f"The probe needs what NUTS needs of the prior of site {site.name!r}: a log_prob, and "
            f"a support that can be unconstrained. This {type(unwrap(prior)).__name__} lacks one."
        ) from None
    return coordinates


def _unconstrained_shape(site: Site) -> tuple[int, ...]:
    return biject_to(site.fixed_distribution().support).inverse_shape(site.node.shape)


def latent_sites(graph: ModelGraph, site: str, sources: frozenset[str]) -> dict[str, Site]:
    """Those among the sources, in model order."""
    latent = {name: source for name, source in graph.sites.items() if name in sources}
    parameters = parameters_of([source.distribution for source in latent.values()], Node)
    if KEY in sources | sources_behind(parameters):
        raise CannotProbe(
            f"Site {site!r} depends on randomness that the probe cannot steer: a prng_key, a "
            "subsample, or a site sampled inside cond or a long scan. Switch it off, as for "
            "prediction, or sample it at the model's top level."
        )
    for name, source in latent.items():
        if getattr(source.fixed_distribution().support, "is_discrete", False):
            raise CannotProbe(
                f"Site {site!r} depends on the discrete site {name!r}, and the probe needs "
                "continuous ones. Fix its value with numpyro.handlers.condition."
            )
    return latent
