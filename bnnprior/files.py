"""Writing files so that a failure destroys nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    with tempfile.TemporaryDirectory(prefix=".bnnprior-", dir=target.parent) as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def writable_folder(path: StrPath) -> Path:
    """Create the folder if need be, and prove that files can be written in it."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(
            f"Cannot write to the output folder {folder}: {error.strerror}. Choose another folder."
        ) from error
    return folder
