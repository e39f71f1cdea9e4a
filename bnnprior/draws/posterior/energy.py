"""A fit's potential energy, recomputed: another prior or noise than its own gives another."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import compute_log_probs

from bnnprior.draws.posterior.mismatch import stored_name
from bnnprior.draws.posterior.reading import StoredSource
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.findings import Finding
from bnnprior.fitting.reparam import SUFFIX, GaussianReparam, Normals
from bnnprior.fitting.tempering import is_jacobian
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference_data import storable_name
from bnnprior.priors.anatomy import unwrap

_DRAWS, _FEWEST_FOR_A_TEMPERATURE = 12, 6
_ROUNDING = 1e-4  # of the terms' magnitudes: long sums in float32
_NUDGE = 2**-11  # a GPU multiplies float32 matrices with ten bits
_MOST_DRIFT = 0.01  # of a site's largest value


def other_density(fit: ModelCall, source: StoredSource) -> Finding | None:
    """A warning if the model's energy at the draws is not the fit's. What cannot be told passes."""
    stored = source.stored
    places, recorded = _recorded(stored)
    if not places or source.has_reverse_scan:
        return None
    try:
        with handled_by(source.trained.handler()):
            ours, tolerance, drift, *directions = _recomputed(fit, source, places)
    except Exception:  # a model that needs a key, or a site that the sampler did not store
        return None
    if drift.max() > _MOST_DRIFT:  # the normals' own density is the same under every prior
        return Finding("fit.other_weights")
    if not np.isfinite([ours, tolerance, recorded, *directions]).all():
        return None
    # Another temperature moves the energy along the likelihood, or along the whole density.
    spans: list[list[np.ndarray]] = [[]]
    if (own := source.own_graph) is None or any(s is not None for s in own.scales.values()):
        if len(places) < _FEWEST_FOR_A_TEMPERATURE:
            return None
        spans += [directions[:1], [directions[1], ours]]
    # Some releases of ArviZ store the energy itself as "lp".
    gaps = (_outside(sign * recorded - ours, span) for sign in (1, -1) for span in spans)
    if any(np.abs(gap).max() <= tolerance.max() for gap in gaps):
        return None
    worst = np.abs(recorded - ours).argmax()
    return Finding("fit.other_energy", ours=ours[worst], stored=recorded[worst])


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
    fit: ModelCall, source: StoredSource, places: list[tuple[int, int]]
) -> list[np.ndarray]:
    """By draw: energy, tolerance, drift of reparameterised sites, log likelihood, log density."""
    stored, latent, fit = source.stored, source.graph(fit).latent, fit.with_numpy_floats()
    own = {*map(stored_name, latent)}
    names, rng = {storable_name(name): name for name in stored.arrays}, np.random.default_rng(0)

    def has_normals(site: str) -> bool:
        ending = storable_name(f".{site}{SUFFIX}")  # within a scope, they get its prefix twice
        return any(f".{name}".endswith(ending) for name in names.keys() - own)

    def config(site: dict[str, Any]) -> Any:
        return GaussianReparam() if has_normals(site["name"]) else None

    model = handlers.reparam(fit.model, config=config)

    @jax.jit
    def terms(draw: dict[str, Any]) -> tuple[Any, ...]:
        given = handlers.substitute(model, substitute_fn=partial(_with_jacobian, draw))
        log_probs, trace = compute_log_probs(given, fit.args, fit.kwargs, {})
        if draw.keys() - {storable_name(name) for name in trace}:
            raise ValueError("The fit has other sites, as a reparameteriser of its own gives.")
        pairs = [
            (site["value"], draw[storable_name(name)])
            for name, site in trace.items()
            if name in stored and has_normals(name)
        ]
        drift = jnp.max(jnp.array([0, *(abs(a - b).max() / abs(b).max() for a, b in pairs)]))
        parts = {
            name: _of_the_weights(trace[name], log_prob)
            for name, log_prob in log_probs.items()
            if not is_jacobian(name)
        }
        likelihood = sum(part for name, part in parts.items() if trace[name]["is_observed"])
        energy = -sum(log_probs.values())
        return energy, drift, likelihood, sum(parts.values()), sum(map(abs, parts.values()))

    def nudged(value: np.ndarray) -> np.ndarray:
        factors = 1 - _NUDGE * rng.random(value.shape)  # towards 0, and so within most supports
        return (value * factors).astype(value.dtype) if value.dtype.kind == "f" else value

    draws = [{k: np.asarray(stored.arrays[v][at]) for k, v in names.items()} for at in places]
    energy, drift, likelihood, density, size = np.array([*map(terms, draws)], float).T
    moved = np.array([terms(jax.tree.map(nudged, draw))[0] for draw in draws], float)
    tolerance = _ROUNDING * (1 + size) + 2 * np.nan_to_num(np.abs(moved - energy), posinf=0)
    return [energy, tolerance, drift, likelihood, density]


def _with_jacobian(draw: Mapping[str, Any], site: dict[str, Any]) -> Any:
    """A latent site's value. As in a fit, the Jacobian of its support is added as a factor."""
    is_latent = site["type"] == "sample" and not site["is_observed"]
    if not is_latent or (value := draw.get(storable_name(site["name"]))) is None:
        return None
    law, step = site["fn"], site["infer"].get("_scan_current_index")
    if step is not None and jnp.ndim(value) > len(law.shape()):
        value = value[step]
    constrain = biject_to(law.support)
    change = constrain.log_abs_det_jacobian(constrain.inv(value), value)
    batch = jnp.shape(value)[: jnp.ndim(value) - law.event_dim]
    numpyro.factor(f"_{site['name']}_log_det", jnp.reshape(change, (*batch, -1)).sum(-1))
    return value


def _of_the_weights(site: dict[str, Any], log_prob: Any) -> Any:
    """A site's log density, or for `GaussianReparam`'s normals that of the weights they give."""
    law = unwrap(site["fn"])
    if isinstance(law, Normals) and hasattr(law, "prior"):
        return law.prior.log_prob(law.value(site["value"])).sum()
    return log_prob


def _outside(vector: np.ndarray, span: list[np.ndarray]) -> np.ndarray:
    basis = np.reshape(span, (len(span), len(vector))).T
    return vector - basis @ np.linalg.lstsq(basis, vector)[0] if span else vector
