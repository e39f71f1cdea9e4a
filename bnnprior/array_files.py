"""Named arrays from .npz and .safetensors files, one at a time."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from bnnprior.arguments import check_choice

SUFFIXES = (".npz", ".safetensors")
_LARGEST_ARRAY = 8e9  # bytes
_UNREADABLE = (
    SafetensorError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    TypeError,
    AttributeError,
)


def read_arrays(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    suffix = path.suffix.lower()
    check_choice("file type", suffix, SUFFIXES)
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        yield from _of_npz(path) if suffix == ".npz" else _of_safetensors(path)
    except _UNREADABLE as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, or not a {suffix} file of plain arrays "
            f"({error}). Save it again, with one array of 16 to 64-bit numbers for each name."
        ) from error


def _of_safetensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with safe_open(path, framework="np") as file:
        for name in file.offset_keys():
            yield name, file.get_tensor(name)


def _of_npz(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size > _LARGEST_ARRAY:
                raise MemoryError(
                    f"An array may have {_LARGEST_ARRAY / 1e9:g} GB, and {member.filename} in "
                    f"{path} has {member.file_size / 1e9:,.1f}. Save a part of it."
                )
            with archive.open(member) as file:
                yield member.filename.removesuffix(".npy"), np.lib.format.read_array(file)
