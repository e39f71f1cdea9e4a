"""A fit's potential energy, recomputed: another prior or noise than its own gives another."""

import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import biject_to
from numpyro.infer.hmc import HMCState

from bnnprior.draws.posterior.mismatch import stored_name
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.findings import Finding
from bnnprior.fitting.reparam import SUFFIX, coordinates_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, evaluate
from bnnprior.graph.rewrites.loops import rolled
from bnnprior.graph.scans import without_steps
from bnnprior.inference_data import storable_name
from bnnprior.precision import float64
from bnnprior.priors.anatomy import parameters_of, replace_parameters

_DRAWS, _FEWEST_FOR_A_TEMPERATURE = 12, 6
_ROUNDING = 1e-4  # of the terms' magnitudes: long sums in float32
_NUDGE = 2**-11  # a GPU multiplies float32 matrices with ten bits
_MOST_DRIFT = 0.01  # of a site's largest value


def other_density(fit: ModelCall, source: StoredSource) -> Finding | None:
    """A warning if the model's energy at the draws is not the fit's. What cannot be told passes."""
    graph, (places, recorded) = source.graph(fit), _recorded(source.stored)
    if not places or source.has_reverse_scan or not source.keeps_the_prior:
        return None
    try:
        terms, tolerance = _recomputed(graph, source, places)
    except Exception:  # a model that needs a key, or a site that the sampler did not store
        return None
    if terms.drift.max() > _MOST_DRIFT:  # the normals' own density is the same under every prior
        return Finding("fit.other_weights")
    if not np.isfinite([*terms, tolerance, recorded]).all():
        return None
    # Another temperature moves the energy along the likelihood, or along the whole density.
    spans: list[list[np.ndarray]] = [[]]
    if (own := source.own_graph) is None or any(s is not None for s in own.scales.values()):
        if len(places) < _FEWEST_FOR_A_TEMPERATURE:
            return None
        spans += [[terms.likelihood], [terms.density, terms.energy]]
    # Some releases of ArviZ store the energy itself as "lp".
    energies = terms.energy, -terms.density - terms.scaled_jacobian
    for sign, ours, span in itertools.product((1, -1), energies, spans):
        if np.abs(_outside(sign * recorded - ours, span)).max() <= tolerance.max():
            return None
    worst = np.abs(recorded - terms.energy).argmax()
    return Finding("fit.other_energy", ours=terms.energy[worst], stored=recorded[worst])


class _Terms(NamedTuple):
    """The parts of the energy, for each of some draws.

    Attributes:
        density: The log of the model's whole density, of which `likelihood` is the observed part.
        jacobian: What the sampler's coordinates add to that. `handlers.scale` scales it with its
            site, and `tempered` does not.
        size: The sum of the terms' magnitudes.
        drift: How far a site is from the value that its stored normals give.
    """

    likelihood: Any
    density: Any
    jacobian: Any
    scaled_jacobian: Any
    size: Any
    drift: Any

    @property
    def energy(self) -> Any:
        return -self.density - self.jacobian


def _recorded(stored: StoredDraws) -> tuple[list[tuple[int, int]], np.ndarray]:
    """Some draws, as `(chain, draw)`, and their energies. HMC always keeps its last."""
    if (lp := stored.stats.get("lp")) is not None and lp.ndim == 2:
        flat = np.unique(np.linspace(0, lp.size - 1, min(_DRAWS, lp.size)).astype(int))
        return [divmod(i, lp.shape[1]) for i in flat.tolist()], -lp.ravel()[flat].astype(float)
    if stored.mcmc and isinstance(last := stored.mcmc.last_state, HMCState):
        energies = np.ravel(last.potential_energy).astype(float)[:_DRAWS]
        return [(chain, -1) for chain in range(len(energies))], energies
    return [], np.empty(0)


def _recomputed(
    graph: Graph, source: StoredSource, places: list[tuple[int, int]]
) -> tuple[_Terms, np.ndarray]:
    """The terms at these draws, and how far rounding in the fit may have moved each energy."""
    stored, rng = source.stored, np.random.default_rng(0)
    shapes = {name: site.node.shape for name, site in graph.latent.items()}
    normals = _normals_in(stored, shapes)
    known = [*graph.sites, *graph.observed, *normals.values(), *source.trained.used]
    if {*map(stored_name, stored.arrays)} - {*map(stored_name, known)}:
        raise ValueError("The fit has other sites, as a reparameteriser of its own gives.")
    arrays = stored.of_sites(shapes | {normals[name]: shapes[name] for name in normals})
    dtypes = {name: site.node.dtype for name, site in graph.latent.items()}
    draws = [{n: a[at].astype(dtypes.get(n, float)) for n, a in arrays.items()} for at in places]

    def nudged(value: np.ndarray) -> np.ndarray:
        factors = 1 - _NUDGE * rng.random(value.shape)  # towards 0, and so within most supports
        return value * factors if value.dtype.kind == "f" else value

    with float64():
        at = jax.jit(partial(_terms_at, graph, normals))
        terms, moved = (
            _Terms(*np.array([*map(at, each)], float).T)
            for each in (draws, jax.tree.map(nudged, draws))
        )
    moves = np.nan_to_num(np.abs(moved.energy - terms.energy), posinf=0)
    return terms, _ROUNDING * (1 + terms.size) + 2 * moves


def _normals_in(stored: StoredDraws, sites: Iterable[str]) -> dict[str, str]:
    """For each site that was fitted through `GaussianReparam`, the name of its normals."""
    found = {}
    for site, name in itertools.product(sites, stored.arrays):
        series = without_steps(site)
        # Within a scope, they get its prefix twice.
        if storable_name(f".{name}").endswith(storable_name(f".{series}{SUFFIX}")):
            found[site] = name + site.removeprefix(series)
    return found


def _terms_at(graph: Graph, normals: Mapping[str, str], draw: Mapping[str, Any]) -> _Terms:
    laws = {name: site.distribution for name, site in graph.latent.items()} | graph.observed
    parts = [laws, graph.values, graph.scales]
    nodes = [*dict.fromkeys(parameters_of(parts, Node))]
    outputs = rolled(graph.only({str(i): node for i, node in enumerate(nodes)})).outputs
    known = dict(zip(nodes, evaluate([*outputs.values()], draw), strict=True))
    laws, observed, scales = replace_parameters(parts, Node, known.__getitem__)
    rows = []
    for name, law in laws.items():
        value = observed[name] if name in observed else draw[name]
        power = 1.0 if scales.get(name) is None else scales[name]
        own, jacobian, drift = law.log_prob(value), 0.0, 0.0
        if name in normals and (coordinates := coordinates_of(law.expand(jnp.shape(own)))):
            z = draw[normals[name]]
            of_normals = dist.Normal().log_prob(z)
            jacobian = of_normals.reshape(*jnp.shape(own), -1).sum(-1) - own
            drift = abs(coordinates.value(law, z) - value).max() / abs(value).max()
        elif name not in observed and not law.is_discrete:
            constrain = biject_to(law.support)
            change = constrain.log_abs_det_jacobian(constrain.inv(value), value)
            jacobian = change.reshape(*jnp.shape(own), -1).sum(-1)
        density = jnp.sum(power * own)
        likelihood = density if name in observed else 0.0
        rows.append(
            [likelihood, density, jnp.sum(jacobian), jnp.sum(power * jacobian), abs(density), drift]
        )
    return _Terms(*jnp.array(rows, float).sum(0))


def _outside(vector: np.ndarray, span: list[np.ndarray]) -> np.ndarray:
    basis = np.reshape(span, (len(span), len(vector))).T
    return vector - basis @ np.linalg.lstsq(basis, vector)[0] if span else vector
