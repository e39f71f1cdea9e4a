"""A model from the text of its file, so that a tuned file needs no other."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any


def model_from_source(
    source: str,
    name: str = "model",
    *,
    path: str = "model.py",
    folder: str = ".",
    defaults: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Run Python code as a module of its own, and return its model. `bnnprior tune` writes this.

    Args:
        name: The model's name in that code.
        path: Where the code was saved. It can import the modules beside that file, if they exist.
        folder: Its working folder while it is run, if that exists.
        defaults: Values for the model's parameters, which a call may still give itself.
    """
    module = ModuleType(f"_source_of_{Path(path).stem}")
    module.__file__ = path
    with _importing(module, Path(path).parent), contextlib.ExitStack() as stack:
        if Path(folder).is_dir():
            stack.enter_context(contextlib.chdir(folder))
        exec(compile(source, path, "exec"), vars(module))
    model = getattr(module, name)
    return _with_defaults(model, defaults) if defaults else model


@contextlib.contextmanager
def _importing(module: ModuleType, neighbours: Path) -> Iterator[None]:
    """A dataclass, and so any Flax module, looks its own module up while it is defined."""
    sys.modules[module.__name__], search_path = module, list(sys.path)
    sys.path.insert(0, str(neighbours))
    try:
        yield
    finally:
        sys.path[:] = search_path
        sys.modules.pop(module.__name__, None)


def _with_defaults(model: Callable[..., Any], defaults: Mapping[str, Any]) -> Callable[..., Any]:
    signature = inspect.signature(model)

    @functools.wraps(model, updated=())
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        positional = signature.bind_partial(*args).arguments
        unset = {name: value for name, value in defaults.items() if name not in positional}
        return model(*args, **(unset | kwargs))

    return with_defaults
