"""A user's own model, from a Python file."""

import ast
import functools
import inspect
import os
import runpy
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnnprior.arguments import check_choice
from bnnprior.nn.mlp import MLP

_EXTRAS = {"equinox": "equinox", "flax": "flax", "sklearn": "examples"}


class ModelFailure(ValueError):
    """The user's code raised."""


def _file_and_name(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file and name.isidentifier() else (Path(reference), "model")


def named_files(reference: str | None, assignments: Sequence[str]) -> list[Path]:
    """The model's file, and any that its keywords may name."""
    if reference is None:
        return []
    texts = [value for value in model_keywords(assignments).values() if isinstance(value, str)]
    return [_file_and_name(reference)[0], *map(Path, texts)]


def load_model(reference: str) -> Callable[..., Any]:
    """Run `FILE` of `FILE:NAME` and return its `NAME`, which is `model` if left out."""
    path, name = _file_and_name(reference)
    if not path.is_file():
        raise ValueError(f"There is no model file {path}. Write --model FILE.py:NAME.")
    # As for a script, its neighbours can be imported.
    sys.path.insert(0, str(path.resolve().parent))
    with _blaming(path, "failed to import"):
        namespace = runpy.run_path(str(path), run_name=path.stem)
    check_choice(f"function in {path}:", name, [k for k, v in namespace.items() if callable(v)])
    model = namespace[name]
    if isinstance(model, MLP):
        return model

    @functools.wraps(model, updated=())
    def guarded(*args: Any, **kwargs: Any) -> Any:
        shapes = "".join(f" on an input of shape {x.shape}" for x in args[:1])
        with _blaming(path, f"failed{shapes}"):
            return model(*args, **kwargs)

    guarded.__name__ = f"{path}:{name}"
    return guarded


def model_keywords(assignments: Sequence[str]) -> dict[str, Any]:
    keywords = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        try:
            keywords[name.strip()] = ast.literal_eval(text.strip())
        except (SyntaxError, ValueError):
            raise ValueError(
                "Write --arg NAME=VALUE with a Python value, such as width=8, y=None or "
                f"\"kind='relu'\"; got {assignment!r}."
            ) from None
    return keywords


def needs_input(model: Callable[..., Any], keywords: Mapping[str, Any]) -> bool:
    """Whether it has a first parameter that no keyword and no default of its own fills."""
    first = next(iter(inspect.signature(model).parameters.values()), None)
    if first is None or first.name in keywords:
        return False
    return first.default is None or first.default is first.empty


@contextmanager
def _blaming(path: Path, event: str) -> Iterator[None]:
    """Turn any failure of the user's code into a message with its line."""
    try:
        yield
    except (Exception, SystemExit) as error:  # a script's own status would pass for a verdict
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f", line {lines[-1]}," if lines else ""
        cause = f"{type(error).__name__}: {error}{_advice(error)}"
        raise ModelFailure(f"{path}{place} {event}: {cause}") from error


@contextmanager
def explaining(notes: Sequence[str]) -> Iterator[None]:
    """Say how the input was made if the model fails on it: it may expect other columns."""
    try:
        yield
    except ModelFailure as error:
        raise ValueError("\n".join([str(error), *notes])) from error


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(str(error.name))):
        return f'. It comes with the extra: pip install "bnnprior[{extra}]"'
    if isinstance(error, TypeError) and "required positional argument" in str(error):
        return ". Give the model's other arguments with --arg NAME=VALUE."
    return ""


def loading_code(reference: str, keywords: Mapping[str, Any]) -> str:
    """Python that makes the model from a copy of its file, with the keywords as its defaults."""
    path, name = _file_and_name(reference)
    with tokenize.open(path) as file:
        source = file.read().replace("\\", "\\\\").replace("'''", r"\'\'\'")
    parts = [f"'''\\\n{source.rstrip()}\n'''", repr(name), f"path={str(path.resolve())!r}"]
    parts.append(f"folder={str(Path.cwd())!r}")
    if keywords:
        parts.append(f"defaults={ {key: _anchored(value) for key, value in keywords.items()} }")
    return "\n".join(["bp.model_from_source(", *(f"    {part}," for part in parts), ")"])


def _anchored(value: Any) -> Any:
    """A file's name, made absolute."""
    is_file = isinstance(value, str) and Path(value).suffix and os.path.isfile(value)
    return os.path.abspath(value) if is_file else value
