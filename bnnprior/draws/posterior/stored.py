"""Posterior draws that exist already: in an MCMC object, a dict, a container or a file."""

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr
from numpyro.infer import MCMC

from bnnprior.array_files import read_arrays
from bnnprior.draws.posterior.mismatch import missing_site
from bnnprior.inference_data import (
    get_group,
    group_names,
    is_container,
    load_draws,
    provenance,
    storable_name,
)

_MOST_CHAINS = 64  # unless they are longer than they are many
_ARVIZ_NAMES = {
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
    "num_steps": "n_steps",
}


@dataclass(frozen=True)
class StoredDraws:
    """A fit's draws, by site.

    Attributes:
        has_chains: Whether every array is known to start with `(chain, draw)`.
        stats: The sampler's record by chain and draw, under ArviZ's names, if it came along.
        constants: A container's variables that have no draws, as a trained parameter has none.
        mcmc: The run that made them, if that is known.
        observed: The data that a container holds beside them.
    """

    arrays: Mapping[str, Any]
    has_chains: bool
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    mcmc: MCMC | None = None
    observed: Mapping[str, np.ndarray] = field(default_factory=dict)
    _checked: dict[Hashable, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, posterior: Any) -> "StoredDraws":
        if isinstance(posterior, StoredDraws):
            return posterior
        if isinstance(posterior, MCMC):
            if posterior.last_state is None or _has_only_warmed_up(posterior):
                raise ValueError(
                    "This MCMC object has no draws of the posterior yet. Call its run method "
                    "first: warmup alone gives none."
                )
            arrays = posterior.get_samples(group_by_chain=True)
            return cls(arrays, True, _stats_of(posterior), mcmc=posterior)
        if isinstance(posterior, str | os.PathLike):
            path = Path(posterior)
            is_dict = path.suffix.lower() == ".npz"
            return cls.of(dict(read_arrays(path)) if is_dict else load_draws(path))
        if is_container(posterior):
            stats, data = (
                get_group(posterior, name) if name in group_names(posterior) else xr.Dataset()
                for name in ("sample_stats", "observed_data")
            )
            observed = {str(name): array.to_numpy() for name, array in data.items()}
            draws = cls.of(get_group(posterior, "posterior"))
            return replace(draws, stats=_by_chain(stats), observed=observed)
        if isinstance(posterior, xr.Dataset):
            posterior = _without_our_units(posterior)
            arrays = _by_chain(posterior)
            constants = {str(k): v for k, v in posterior.data_vars.items() if k not in arrays}
            return cls(arrays, True, constants=constants)
        if isinstance(posterior, Mapping):
            return cls(posterior, False)
        raise TypeError(
            "posterior must be an MCMC object, a dict of draws, a pair (guide, params), an ArviZ "
            f"container or the path of a saved one; got {type(posterior).__name__}."
        )

    @property
    def model(self) -> Any:
        """The one that the sampler ran, if that is known."""
        return getattr(self.mcmc.sampler, "model", None) if self.mcmc else None

    def __contains__(self, site: str) -> bool:
        return self._find(site) is not None

    def of_sites(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
        """Each site's draws, as `(chain, draw, *shape)`."""
        for key in shapes.items():
            if key not in self._checked:
                self._checked[key] = self._of_site(*key)
        arrays = {site: self._checked[site, shape] for site, shape in shapes.items()}
        counts = {array.shape[:2]: site for site, array in arrays.items()}
        if len(counts) > 1:
            listed = " and ".join(f"{count} for {site!r}" for count, site in counts.items())
            raise ValueError(
                f"All sites need the same (chains, draws), but the posterior has {listed}. "
                "Check that it was fitted to this model."
            )
        return arrays

    def _of_site(self, site: str, shape: tuple[int, ...]) -> np.ndarray:
        found = self._find(site)
        if found is None:
            raise missing_site(site, self.arrays)
        array, steps = np.asarray(found[0]), found[1]
        for step in steps:
            if array.ndim <= len(shape) + 1 or step >= array.shape[-len(shape) - 1]:
                raise ValueError(
                    f"Site {site!r} is a step of a scan with shape {shape}, but the posterior's "
                    f"series has shape {np.shape(found[0])}, which has no such step. Steps are "
                    "never filled in from the prior: scan no further than the fit did."
                )
            array = array.take(step, -len(shape) - 1)
        lead = array.shape[: array.ndim - len(shape)]
        by_chain = len(lead) == 2 and (self.has_chains or lead[0] <= max(lead[1], _MOST_CHAINS))
        single = len(lead) == 1 and not self.has_chains
        if not (by_chain or single) or array.shape != lead + shape or not all(lead):
            raise ValueError(
                f"Site {site!r} has shape {shape} in the model, but its posterior draws have shape "
                f"{array.shape}. They need (chain, draw) or, in a dict, (draw,) before that shape, "
                f"and a dict may have {_MOST_CHAINS} chains, or as many as it has draws in each. "
                "Check that the model and the input's features are those of the fit."
            )
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"The posterior draws of site {site!r} must all be finite numbers.")
        return array if by_chain else array[None]

    def _find(self, site: str) -> tuple[Any, list[int]] | None:
        """The array that holds a site, and its steps in it, those of the innermost scan first."""
        steps: list[int] = []
        while True:
            for name in (site, storable_name(site)):
                if name in self.arrays:
                    return self.arrays[name], steps
            if not (in_scan := re.fullmatch(r"(.*)\[(\d+)\]", site)):
                return None
            site, steps = in_scan[1], [int(in_scan[2]), *steps]


def _has_only_warmed_up(mcmc: MCMC) -> bool:
    """Each kernel counts its steps in a field `i`, of its own state or of one that it holds."""
    leaves = jax.tree.leaves_with_path(mcmc.last_state)
    counts = [leaf for path, leaf in leaves if getattr(path[-1], "name", None) == "i"]
    has_sampled = not counts or any(np.max(count) > mcmc.num_warmup for count in counts)
    return mcmc.last_state is mcmc.post_warmup_state and not has_sampled


def _stats_of(mcmc: MCMC) -> dict[str, np.ndarray]:
    fields = mcmc.get_extra_fields(group_by_chain=True)
    stats = {
        _ARVIZ_NAMES.get(name, name): np.asarray(value)
        for name, value in fields.items()
        if isinstance(value, jax.Array | np.ndarray) and value.ndim == 2
    }
    if "potential_energy" in stats:
        stats["lp"] = -stats.pop("potential_energy")
    if "n_steps" in stats:
        stats["tree_depth"] = np.log2(stats["n_steps"].clip(1)).astype(int) + 1
    return stats


def _without_our_units(dataset: xr.Dataset) -> xr.Dataset:
    """Beside a fit's latent sites they are no record of the fit: they may be at other inputs."""
    record = provenance(dataset)
    if "latent" not in record:
        return dataset
    return dataset.drop_vars(record["variables"].keys() - record["latent"], errors="ignore")


def _by_chain(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    if "sample" in dataset.dims and "draw" not in dataset.dims:  # as az.extract stacks them
        dataset = dataset.drop_vars(dataset["sample"].coords).rename(sample="draw")
    if "chain" not in dataset.dims:
        dataset = dataset.expand_dims("chain")
    return {
        str(name): array.transpose("chain", "draw", ...).to_numpy()
        for name, array in dataset.data_vars.items()
        if "draw" in array.dims
    }
