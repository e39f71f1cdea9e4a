"""A user's model, from a Python file."""

import functools
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnnprior.arguments import check_choice
from bnnprior.nn.mlp import MLP


def load_model(reference: str) -> Callable[..., Any]:
    """Run `FILE` of `FILE:NAME` and return its `NAME`, which is `model` if left out."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        file, name = reference, "model"
    path = Path(file)
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Write --model FILE.py:NAME.")
    sys.path.insert(
        0, str(path.resolve().parent)
    )  # as for a script: its neighbours can be imported
    with _blaming(path, "failed to import"):
        namespace = runpy.run_path(str(path), run_name=path.stem)
    check_choice(f"function in {path}:", name, [k for k, v in namespace.items() if callable(v)])
    model = namespace[name]
    if isinstance(model, MLP):
        return model

    @functools.wraps(model, updated=())
    def guarded(*args: Any) -> Any:
        shapes = "".join(f" on an input of shape {x.shape}" for x in args)
        with _blaming(path, f"failed{shapes}"):
            return model(*args)

    guarded.__name__ = f"{path}:{name}"
    return guarded


def takes_no_input(model: Callable[..., Any]) -> bool:
    return not inspect.signature(model).parameters


@contextmanager
def _blaming(path: Path, event: str) -> Iterator[None]:
    """Turn any failure of the user's code into a message with its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f", line {lines[-1]}," if lines else ""
        raise ValueError(f"{path}{place} {event}: {type(error).__name__}: {error}") from error
