"""Writing files so that a failure destroys nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

StrPath = str | os.PathLike[str]


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write all the files or, if that fails or is interrupted, leave all as they were."""
    require_replaceable(contents)
    with ExitStack() as stack:
        stages: dict[Path, Path] = {}
        try:
            for path, content in contents.items():
                target = path.resolve()  # a link stays, and leads to the new file
                folder = tempfile.TemporaryDirectory(prefix=".bnnprior-", dir=target.parent)
                stages[target] = Path(stack.enter_context(folder))
                _stage(target, content, stages[target])
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}, so no file was changed. Make room or save elsewhere",
                str(path),
            ) from error
        _swap(stages)


def _stage(target: Path, content: bytes, folder: Path) -> None:
    with (folder / "new").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a network disk may only now say that it is full
    if target.exists():
        shutil.copymode(target, folder / "new")
        try:
            os.link(target, folder / "old")
        except OSError:  # some file systems have no hard links
            shutil.copy2(target, folder / "old")


def _swap(stages: Mapping[Path, Path]) -> None:
    try:
        for target, folder in stages.items():
            (folder / "new").replace(target)
    except BaseException:
        for target, folder in stages.items():
            if (folder / "new").exists():
                break
            if (folder / "old").exists():
                (folder / "old").replace(target)
            else:
                target.unlink()
        raise


def require_replaceable(paths: Iterable[Path], inputs: Iterable[StrPath] = ()) -> None:
    """Raise unless each path is free or a plain file, and none is an input under any name."""
    inputs = [source for source in inputs if os.path.exists(source)]
    for path in paths:
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise FileNotFoundError(
                f"Cannot write {path}: its folder does not exist. Create it first."
            )
        if os.path.lexists(target) and not target.is_file():
            raise OSError(f"Cannot write {path}: it exists and is no plain file. Save elsewhere.")
        for source in inputs:
            if target.exists() and target.samefile(source):
                raise ValueError(
                    f"Writing {path} would overwrite the input {source}. Choose another output "
                    "folder, or move the input."
                )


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
