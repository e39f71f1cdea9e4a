"""ArviZ's containers and files. Only this module knows that ArviZ has two major versions."""

import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from bnnprior.arguments import check_choice
from bnnprior.files import StrPath, write_files

FORMAT_VERSION = 1
OF_A_REPORT = "report"  # for `is_fit`, where `fit` made the draws
_ATTRIBUTE = "bnnprior"
_LARGEST_K = 0.7
_FEWEST_KEPT = 1000
_ROOT = "."
_UNREADABLE = (OSError, KeyError, RuntimeError)


def _arviz() -> ModuleType:
    # Imported late: it is slow, and version 0 changes Matplotlib's registries and warns daily.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        import arviz
    return arviz


def container(groups: Mapping[str, xr.Dataset]) -> Any:
    """`InferenceData` under ArviZ 0, `xarray.DataTree` from ArviZ 1 on."""
    groups = {name: _storable(group) for name, group in groups.items()}
    if version("arviz").startswith("0."):
        return _arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def labelled(
    arrays: Mapping[str, np.ndarray], lead: Sequence[str] = ("chain", "draw")
) -> xr.Dataset:
    """A group with ArviZ's own names for the axes after `lead`, each numbered from 0."""
    dataset = xr.Dataset(
        {
            name: ([*lead, *(f"{name}_dim_{i}" for i in range(array.ndim - len(lead)))], array)
            for name, array in arrays.items()
        }
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def is_container(value: Any) -> bool:
    return isinstance(value, xr.DataTree) or callable(getattr(value, "groups", None))


def rank_rhat(chains: np.ndarray) -> float:
    """The rank-normalised R-hat of `(chain, draw)` values. One chain is split in halves."""
    if len(chains) == 1:
        chains = chains[0, : chains.size // 2 * 2].reshape(2, -1)
    return float(_arviz().rhat(chains, method="rank"))


def effective_draws(chains: np.ndarray, method: str) -> float:
    return float(_arviz().ess(chains.astype(float), method=method, prob=None))


def psis_loo(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Of `(chain, draw, observation)` values: each observation's leave-one-out log density, its
    Pareto k, and the largest k that these many draws allow."""
    total = log_likelihood.sum(-1)
    # ArviZ would take this from all the weights, which is slow, and which swaps of units distort.
    efficiency = min(effective_draws(total, "mean") / total.size, 1)
    # ArviZ 1 refuses an observation whose largest weights are all equal. It needs no smoothing.
    flat = log_likelihood.reshape(total.size, -1)
    tail = int(min(total.size / 5, 3 * (total.size / efficiency) ** 0.5))
    is_smoothed = np.count_nonzero(flat == flat.min(0), 0) < tail
    densities = np.log(total.size) - special.logsumexp(-flat, 0)
    pareto_k = np.where(np.ptp(flat, 0) > 0, np.inf, 0)
    if not is_smoothed.any():
        return densities, pareto_k, _LARGEST_K
    group = labelled({"y": log_likelihood[..., is_smoothed]})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", UserWarning)  # on a high k, which the caller reports
        idata = container({"posterior": group, "log_likelihood": group})
        loo = _arviz().loo(idata, pointwise=True, reff=efficiency)
    densities[is_smoothed] = loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i
    pareto_k[is_smoothed] = loo.pareto_k
    return densities, pareto_k, float(loo.good_k)


def _parts(idata: Any) -> dict[str, xr.Dataset]:
    """The groups by path, under their own names: a DataTree refuses those with a "/"."""
    if isinstance(idata, str | os.PathLike):
        idata = _read(Path(idata))
    if isinstance(idata, xr.DataTree):
        return {path: node.to_dataset() for path, node in idata.subtree_with_keys}
    if not is_container(idata):
        raise TypeError(
            f"Expected an InferenceData, a DataTree or a path, got {type(idata).__name__}. "
            "For a plain array, use estimate_tail."
        )
    return {_ROOT: xr.Dataset(attrs=idata.attrs), **{name: idata[name] for name in idata.groups()}}


def _groups(idata: Any) -> dict[str, xr.Dataset]:
    return {path: part for path, part in _parts(idata).items() if path != _ROOT}


def group_names(idata: Any) -> list[str]:
    return list(_groups(idata))


def get_group(idata: Any, group: str) -> xr.Dataset:
    """One group of a container of either version, or of the file at a path."""
    groups = _groups(idata)
    if not groups:
        raise ValueError("These draws have no groups, such as prior: they are not in ArviZ's form.")
    check_choice("group", group, groups)
    return groups[group]


def with_group(idata: Any, name: str, group: xr.Dataset) -> Any:
    return container(_groups(idata) | {name: group})


def first_draws(idata: Any, most_bytes: float) -> Any:
    """The container with its prior draws cut to a round number that fits, of at least 1,000."""
    groups = _groups(idata)
    for name in groups.keys() & {"prior", "prior_predictive"}:
        group = groups[name]
        fitting = max(int(group.sizes["draw"] * most_bytes / group.nbytes), _FEWEST_KEPT)
        if fitting < group.sizes["draw"]:
            count = fitting - fitting % 10 ** (len(str(fitting)) - 1)
            group, record = group.isel(draw=slice(count)), provenance(group)
            groups[name] = with_provenance(group, record | {"draws": count}) if record else group
    return container(groups)


def storable_name(name: str) -> str:
    """The name with "." for "/", as netCDF and DataTree need it."""
    return name.replace("/", ".")


def _storable(dataset: xr.Dataset) -> xr.Dataset:
    """Under storable names. The sites' own names go on record."""
    owners: dict[str, str] = {}
    for name in map(str, [*dataset.variables, *dataset.dims]):
        stored = storable_name(name)
        if owners.setdefault(stored, name) != name:
            raise ValueError(
                f"{owners[stored]!r} and {name!r} would both be stored as {stored!r}, because "
                "netCDF forbids '/' in names. Rename one of them."
            )
    renamed = {name: stored for stored, name in owners.items() if name != stored}
    if not renamed:
        return dataset
    record = provenance(dataset)
    sites = {
        stored: {"site": name} for name, stored in renamed.items() if name in dataset.data_vars
    }
    record["variables"] = record.get("variables", {}) | sites
    return with_provenance(dataset.rename(renamed), record)


def with_provenance(dataset: xr.Dataset, record: Mapping[str, Any]) -> xr.Dataset:
    # One JSON string: netCDF attributes cannot hold dicts, None or booleans.
    text = json.dumps({"format_version": FORMAT_VERSION, **record})
    return dataset.assign_attrs({_ATTRIBUTE: text})


def provenance(dataset: xr.Dataset | xr.DataTree) -> dict[str, Any]:
    """How a group was made; empty if another program made it."""
    record = json.loads(dataset.attrs.get(_ATTRIBUTE, "{}"))
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise ValueError(
            f"These draws have format version {record['format_version']}, and this bnnprior reads "
            f"up to {FORMAT_VERSION}. Upgrade bnnprior."
        )
    return record


def save_draws(idata: Any, path: StrPath) -> None:
    """Write draws as netCDF, readable under any ArviZ. If that fails, an old file stays whole."""
    write_files({Path(path): as_netcdf(idata)})


def as_netcdf(idata: Any) -> bytes:
    # Built in memory: HDF5 crashes the process after a write of its own fails, as on a full disk.
    tree = xr.DataTree.from_dict({key: _storable(part) for key, part in _parts(idata).items()})
    # Our own buffer: Python 3.13 can free xarray's before the view of it, and prints an error.
    tree.to_netcdf(buffer := io.BytesIO(), engine="h5netcdf")
    return buffer.getvalue()


def holds_a_fit(path: Path, for_a_fit: bool = False) -> bool:
    """Whether the file has a posterior, other than the one that `check` saves beside a prior.

    Args:
        for_a_fit: One that `fit` saved does not count either, since a new fit may replace it.
    """
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            records = {name: provenance(group) for name, group in tree.children.items()}
    except (*_UNREADABLE, ValueError):
        return False
    if for_a_fit and records.get("posterior", {}).get("is_fit") == OF_A_REPORT:
        return False
    drawn = {name for name, at in records.items() if "model" in at and "is_fit" not in at}
    return "posterior" in records and not drawn >= {"prior", "posterior"}


def load_draws(path: StrPath) -> Any:
    """Read a netCDF file of draws into the installed ArviZ's container, and close the file."""
    tree = _read(Path(path))
    idata = container({name: group.to_dataset() for name, group in tree.children.items()})
    idata.attrs = tree.attrs
    return idata


def _read(path: Path) -> xr.DataTree:
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="access")
    except _UNREADABLE as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, damaged or not a netCDF-4 file ({error}). "
            "Copy or save it again."
        ) from error
    for group in tree.children.values():
        provenance(group)
    return tree
