"""The text of a file, which may be compressed."""

import io
import lzma
import zipfile
import zlib
from pathlib import Path

from pandas.io.common import get_handle

_LARGEST = 2_000_000_000  # bytes


def read_text(path: Path) -> str:
    path.open("rb").close()  # a missing or forbidden file has its own, clearer error
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            opened.handle.seek(_LARGEST)  # this unpacks without keeping anything
            if not opened.handle.read(1):
                opened.handle.seek(0)
                with io.TextIOWrapper(opened.handle, "utf-8-sig") as file:
                    return file.read()
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not UTF-8 text ({error}). Save it as CSV in UTF-8.") from error
    except (OSError, EOFError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is truncated, or not one table ({error}). Save it again.") from error
    raise ValueError(f"a text file may have {_LARGEST / 1e9:g} GB unpacked. Save it as .npy.")
