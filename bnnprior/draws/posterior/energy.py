"""A fit's potential energy, recomputed: another prior or noise than its own gives another."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import compute_log_probs, potential_energy, unconstrain_fn

from bnnprior.draws.posterior.reading import Reading
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.fitting.reparam import SUFFIX, GaussianReparam, as_written
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference_data import storable_name

_DRAWS, _FEWEST_FOR_A_TEMPERATURE = 12, 6
_ROUNDING = 1e-4  # of the terms' magnitudes: long sums in float32
_NUDGE = 2**-11  # a GPU multiplies float32 matrices with ten bits
_MOST_DRIFT = 0.01  # of a site's largest value
_CHECK = "Check that the priors, the noise and the training data are those of the fit."


def other_density(fit: ModelCall, reading: Reading) -> str:
    """A warning if the model's energy at the draws is not the fit's. What cannot be told passes."""
    stored = reading.stored
    places, recorded = _recorded(stored)
    if not places or reading.has_reverse_scan:
        return ""
    try:
        with handled_by(reading.trained.handler()):
            ours, tolerance, drift, *directions = _recomputed(fit, stored, places)
    except Exception:  # a model that needs a key, or a site that the sampler did not store
        return ""
    if drift.max() > _MOST_DRIFT:  # the normals' own density is the same under every prior
        return f"Under this model's priors, the fit's normals do not give its weights. {_CHECK}"
    if not np.isfinite([ours, tolerance, recorded, *directions]).all():
        return ""
    # Another temperature moves the energy along the likelihood, or along the whole density.
    spans: list[list[np.ndarray]] = [[]]
    if (own := reading.own_graph) is None or any(s is not None for s in own.scales.values()):
        if len(places) < _FEWEST_FOR_A_TEMPERATURE:
            return ""
        spans += [directions[:1], [directions[1], ours]]
    # Some releases of ArviZ store the energy itself as "lp".
    gaps = (_outside(sign * recorded - ours, span) for sign in (1, -1) for span in spans)
    if any(np.abs(gap).max() <= tolerance.max() for gap in gaps):
        return ""
    worst = np.abs(recorded - ours).argmax()
    return (
        f"At one of the posterior's draws the model has a potential energy of {ours[worst]:.6g}, "
        f"but the fit stored {recorded[worst]:.6g}. {_CHECK}"
    )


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
    fit: ModelCall, stored: StoredDraws, places: list[tuple[int, int]]
) -> list[np.ndarray]:
    """By draw: energy, tolerance, drift of reparameterised sites, log likelihood, log density."""
    fit = fit.with_numpy_floats()
    names, rng = {storable_name(name): name for name in stored.arrays}, np.random.default_rng(0)

    def has_normals(site: str) -> bool:
        ending = storable_name(f".{site}{SUFFIX}")  # within a scope, they get its prefix twice
        return any(f".{name}".endswith(ending) for name in names)

    def config(site: dict[str, Any]) -> Any:
        return GaussianReparam() if has_normals(site["name"]) else None

    model = handlers.reparam(fit.model, config=config)

    @jax.jit
    def terms(draw: dict[str, Any]) -> tuple[Any, ...]:
        trace = handlers.trace(_given(model, draw)).get_trace(*fit.args, **fit.kwargs)
        if draw.keys() - {storable_name(name) for name in trace}:
            raise ValueError("The fit has other sites, as a reparameteriser of its own gives.")
        latent = {name: site["value"] for name, site in trace.items() if _is_latent(site)}
        free = unconstrain_fn(model, fit.args, fit.kwargs, latent)
        pairs = [
            (site["value"], draw[storable_name(name)])
            for name, site in trace.items()
            if name in stored and has_normals(name)
        ]
        drift = jnp.max(jnp.array([0, *(abs(a - b).max() / abs(b).max() for a, b in pairs)]))
        with as_written():
            parts, trace = compute_log_probs(_given(fit.model, draw), fit.args, fit.kwargs, {})
        likelihood = sum(part for name, part in parts.items() if trace[name]["is_observed"])
        energy = potential_energy(model, fit.args, fit.kwargs, free)
        return energy, drift, likelihood, sum(parts.values()), sum(map(abs, parts.values()))

    def nudged(value: np.ndarray) -> np.ndarray:
        factors = 1 - _NUDGE * rng.random(value.shape)  # towards 0, and so within most supports
        return (value * factors).astype(value.dtype) if value.dtype.kind == "f" else value

    draws = [{k: np.asarray(stored.arrays[v][at]) for k, v in names.items()} for at in places]
    energy, drift, likelihood, density, size = np.array([*map(terms, draws)], float).T
    moved = np.array([terms(jax.tree.map(nudged, draw))[0] for draw in draws], float)
    tolerance = _ROUNDING * (1 + size) + 2 * np.nan_to_num(np.abs(moved - energy), posinf=0)
    return [energy, tolerance, drift, likelihood, density]


def _given(model: Callable[..., Any], draw: dict[str, Any]) -> Callable[..., Any]:
    def value(site: dict[str, Any]) -> Any:
        return draw.get(storable_name(site["name"])) if _is_latent(site) else None

    return handlers.substitute(model, substitute_fn=value)


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _outside(vector: np.ndarray, span: list[np.ndarray]) -> np.ndarray:
    basis = np.reshape(span, (len(span), len(vector))).T
    return vector - basis @ np.linalg.lstsq(basis, vector)[0] if span else vector
