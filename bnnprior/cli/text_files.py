"""The text of a file, which may be compressed."""

import lzma
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from pandas.io.common import get_handle

from bnnprior.arguments import check_choice

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_LARGEST = 2_000_000_000  # bytes


def file_type(path: Path, choices: Iterable[str]) -> str:
    """Its suffix, which for compressed text is the one before the last."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    if suffix in _COMPRESSED:
        suffix = inner if inner in TEXT_SUFFIXES else inner + suffix
    check_choice("file type", suffix, choices)
    return suffix


def read_text(path: Path) -> str:
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            opened.handle.seek(_LARGEST)  # this unpacks without keeping anything
            if opened.handle.read(1):
                raise MemoryError(
                    f"A text file may have {_LARGEST / 1e9:g} GB unpacked, and {path} has more. "
                    "Save it as .npy."
                )
            opened.handle.seek(0)
            return (
                opened.handle.read().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
            )
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"Cannot read {path}: it is truncated, or not one table in a {path.suffix} file "
            f"({error}). Unpack it, or save it again."
        ) from error
