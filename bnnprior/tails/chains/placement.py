"""A site's latent variables, laid out as one vector of coordinates."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from bnnprior.graph.keys import site_key
from bnnprior.graph.model import Graph, Site, Target
from bnnprior.graph.nodes import KEY, Node, ancestors, applying_once, sources_behind, walk
from bnnprior.graph.rewrites import in_law
from bnnprior.graph.rewrites.loops import unrolled
from bnnprior.precision import float64
from bnnprior.priors.anatomy import (
    parameters_of,
    replace_parameters,
    unwrap,
)
from bnnprior.priors.coordinates import Coordinates, gaussian_coordinates
from bnnprior.tails.measurement import CannotProbe, require_own_density

_MOST_COORDINATES = 20_000_000
Apply = Callable[[Node, Sequence[Any]], Any]


class Placement:
    """Only what the target depends on, after the rewrites, gets coordinates.

    Attributes:
        blocks: Each such site's share of the coordinates.
        gaussian: Whether all of them are standard normal under the prior. A site without Gaussian
            coordinates has its unconstrained value instead.
    """

    def __init__(self, target: Target) -> None:
        target.graph.require_proper([target.site])
        self.site, self.as_written = target.site.name, target.alone
        latent_sites(self.as_written, self.site, target.site.node.sources)
        self.graph = in_law(self.as_written, {self.site: target.window})
        self.node = self.graph.outputs[self.site]
        self.nodes = [self.node]  # all that one evaluation computes
        self._lay_out(self.graph.latent)

    def _lay_out(self, latent: Mapping[str, Site]) -> None:
        site = self.site
        with float64():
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

    def run(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The unit at these coordinates, and their energy: the prior's −log density."""
        values = self.values(self.graph, z)
        return values[self.node], values.energy

    @cached_property
    def opened(self) -> Graph:
        """The unit's graph with every operation in sight, also those of a loop."""
        return unrolled(self.graph)

    @cached_property
    def steps(self) -> list[Node]:
        """All that leads from the coordinates to the unit, through the priors' parameters too."""
        return _steps(self.opened)

    @cached_property
    def steps_as_written(self) -> list[Node]:
        """The unit's steps before the rewrites, which have no pole or gate of their own."""
        return _steps(self.as_written)

    def replay(self, z: jax.Array, apply: Apply) -> tuple[jax.Array, jax.Array]:
        """As `run`, with each of the `steps` done by `apply`."""
        values = self.values(self.opened, z, apply)
        return values[self.opened.outputs[self.site]], values.energy

    def with_drawn_values(self, z: jax.Array, words: jax.Array) -> jax.Array:
        """Standard normals made into a draw from the prior, where they are not one already."""
        values = self.values(self.graph, z, words=words)
        return jnp.concatenate([part.ravel() for part in values.parts.values()])

    def values(
        self, graph: Graph, z: jax.Array, apply: Apply | None = None, words: Any = None
    ) -> "Values":
        parts = _split(z, self._shapes)
        values = Values(graph, self._coordinates, parts, apply or applying_once(), words)
        for name in parts:  # in model order; a site counts in the energy even if nothing reads it
            values[graph.sites[name].node]
        return values

    def coordinates_behind(self, node: Node) -> np.ndarray:
        sizes = [block.stop - block.start for block in self._slices]
        return np.repeat([name in node.sources for name in self._shapes], sizes)


def _split(whole: jax.Array, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, jax.Array]:
    # The gradient of many slices is a sum of padded arrays, which takes quadratic time.
    pieces = zip(
        shapes.items(), jax.lax.split(whole, [*map(math.prod, shapes.values())]), strict=True
    )
    return {name: piece.reshape(shape) for (name, shape), piece in pieces}


def _steps(graph: Graph) -> list[Node]:
    parameters = (node for site in graph.sites.values() for node in site.parameters)
    return ancestors([*graph.outputs.values(), *parameters])


class Values(dict[Node, Any]):
    """Any node's value, computed on demand with each site set from its coordinates, its `parts`.

    With the `words` of a key, the parts that are not Gaussian are drawn from the prior first.
    """

    def __init__(
        self,
        graph: Graph,
        coordinates: Mapping[str, Coordinates | None],
        parts: dict[str, Any],
        apply: Apply,
        words: Any,
    ) -> None:
        self.graph, self.coordinates, self.parts = graph, coordinates, parts
        self.apply, self.words, self.energy = apply, words, jnp.zeros(())
        # The sites of one standard law go through it together, which compiles far sooner.
        self._standard: dict[str, jax.Array] = {}
        for standard, names in _by_standard(coordinates).items():
            z = jnp.concatenate([parts[name].ravel() for name in names])
            self._standard |= _split(
                standard(z).ravel(), {name: parts[name].shape for name in names}
            )
            self.energy += jnp.sum(z**2) / 2

    def __missing__(self, wanted: Node) -> Any:
        return walk([wanted], self._visit, self)[wanted]

    def _visit(self, node: Node, operands: list[Any]) -> Any:
        if node.op == "sample":
            return self._of_site(self.graph.sites[node.params["site"]])
        return self.apply(node, operands)

    def filled(self, law: Any) -> Any:
        return replace_parameters(law, Node, self.__getitem__)

    def _of_site(self, site: Site) -> jax.Array:
        prior, z = self.filled(site.distribution), self.parts[site.name]
        if known := self.coordinates[site.name]:
            return known.place(prior, self._standard[site.name])
        constrain, shape = biject_to(prior.support), site.node.shape
        if self.words is not None:
            key = site_key(self.words, [*self.parts].index(site.name))
            drawn = prior.sample(key, shape[: len(shape) - len(prior.shape())])
            z = self.parts[site.name] = constrain.inv(drawn)
        value = constrain(z)
        self.energy -= unwrap(prior).log_prob(value).sum()
        self.energy -= constrain.log_abs_det_jacobian(z, value).sum()
        return value


def _by_standard(coordinates: Mapping[str, Coordinates | None]) -> dict[Any, list[str]]:
    names = defaultdict[Any, list[str]](list)
    for name, known in coordinates.items():
        if known:
            names[known.standard].append(name)
    return names


def _coordinates_of(site: Site) -> Coordinates | None:
    require_own_density(site)
    prior = site.fixed_distribution()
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


def latent_sites(graph: Graph, site: str, sources: frozenset[str]) -> dict[str, Site]:
    """The latent sites among the sources, in model order."""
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
