"""Arrays from .npy, .npz and .safetensors files, one at a time."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import ml_dtypes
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
Readers = dict[str, Callable[[], np.ndarray]]


def read_array(path: Path) -> np.ndarray:
    """The array of a .npy file."""
    try:
        # Mapped, so that a header that promises more than the file holds allocates nothing.
        array = _with_bfloat16(np.asarray(np.lib.format.open_memmap(path, mode="r")))
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, or not a .npy file of numbers ({error}). "
            "Save it again with numpy.save."
        ) from error
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise ValueError(
            f"{path} must hold an array of real numbers, not {array.dtype} of shape {array.shape}."
        )
    return array


def _with_bfloat16(array: np.ndarray) -> np.ndarray:
    """NumPy saves it as two bytes of no type, as it saves no other number. float32 holds it all."""
    return array.view(ml_dtypes.bfloat16).astype(np.float32) if array.dtype == "V2" else array


def read_arrays(
    path: Path, names: Collection[str] | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """All the file's arrays, or only those named, in its own order."""
    with ExitStack() as stack:
        readers = _readers(path, stack)
        for name in names or []:
            check_choice("array", name, readers)
        for name in (name for name in readers if names is None or name in names):
            try:
                yield name, readers[name]()
            except _UNREADABLE as error:
                raise ValueError(
                    f"Cannot read the array {name!r} in {path}: it is damaged, or does not hold "
                    f"plain 16 to 64-bit numbers ({error}). Save it again as such, or leave it out."
                ) from error


def names_in(path: Path) -> list[str]:
    with ExitStack() as stack:
        return list(_readers(path, stack))


def _readers(path: Path, stack: ExitStack) -> Readers:
    suffix = path.suffix.lower()
    check_choice("file type", suffix, SUFFIXES)
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        return (_of_npz if suffix == ".npz" else _of_safetensors)(path, stack)
    except _UNREADABLE as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, or not a {suffix} file ({error}). Save it again."
        ) from error


def _of_safetensors(path: Path, stack: ExitStack) -> Readers:
    file = stack.enter_context(safe_open(path, framework="np"))
    return {name: partial(file.get_tensor, name) for name in file.offset_keys()}


def _of_npz(path: Path, stack: ExitStack) -> Readers:
    archive = stack.enter_context(zipfile.ZipFile(path))

    def read(member: zipfile.ZipInfo) -> np.ndarray:
        if member.file_size > _LARGEST_ARRAY:
            raise MemoryError(
                f"An array may have {_LARGEST_ARRAY / 1e9:g} GB, and {member.filename} in "
                f"{path} has {member.file_size / 1e9:,.1f}. Save a part of it."
            )
        with archive.open(member) as file:
            return _with_bfloat16(np.lib.format.read_array(file))

    return {item.filename.removesuffix(".npy"): partial(read, item) for item in archive.infolist()}
