"""The model to check: a user's, from a Python file, or an MLP from options."""

import ast
import functools
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpyro.distributions as dist

from bnnprior.arguments import check_choice
from bnnprior.cli.lists import whole_numbers
from bnnprior.cli.observed import Observed
from bnnprior.nn.mlp import MLP
from bnnprior.priors.named import NamedPrior

_HIDDEN, _joined = "32,32", ", ".join
_EXTRAS = {"equinox": "equinox", "flax": "flax", "sklearn": "examples"}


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
        raise ValueError(f"{path}{place} {event}: {cause}") from error


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(str(error.name))):
        return f'. It comes with the extra: pip install "bnnprior[{extra}]"'
    if isinstance(error, TypeError) and "required positional argument" in str(error):
        return ". Give the model's other arguments with --arg NAME=VALUE."
    return ""


@dataclass(frozen=True)
class NetworkOptions:
    widths: str | None = None
    prior: str | None = None
    activation: str | None = None
    bias: str | None = None
    scaling: str | None = None
    post: bool = False
    likelihood: str | None = None
    noise: float | None = None

    def suiting(self, observed: Observed | None) -> "NetworkOptions":
        """With the likelihood and the output that y calls for, where none was given."""
        if observed is None:
            return self
        widths = whole_numbers("--widths", self.widths)
        is_classes = self.noise is None and observed.looks_like_classes(widths and widths[-1])
        kind = (self.likelihood or ("classification" if is_classes else "regression")).lower()
        outputs = observed.outputs(kind == "classification")
        return replace(self, likelihood=kind, widths=self.widths or f"{_HIDDEN},{outputs}")

    @property
    def code(self) -> str:
        network, priors = self.build(), {"prior": self.prior or "normal", "bias": self.bias}
        parts = [str(list(network.widths))]
        for name, text in priors.items():
            if codes := text and _one_or_many(text, _code):
                parts.append(f"{name}={codes if isinstance(codes, str) else f'[{_joined(codes)}]'}")
        options = ("activation", "scaling", "post", "likelihood", "noise")
        parts += [f"{name}={value!r}" for name in options if (value := getattr(network, name))]
        return f"bp.MLP({_joined(parts)})"

    def build(self) -> MLP:
        scaling: Any = (self.scaling or "none").lower()
        likelihood: Any = self.likelihood and self.likelihood.lower()
        return MLP(
            whole_numbers("--widths", self.widths) or [4, 4, 4, 4],
            prior=_one_or_many(self.prior or "normal", _prior),
            activation=(self.activation or "relu").lower(),
            bias=_one_or_many(self.bias or "none", _bias),
            scaling=None if scaling == "none" else scaling,
            post=self.post,
            likelihood=likelihood,
            noise=self.noise,
        )


def _one_or_many(text: str, parse: Callable[[str], Any]) -> Any:
    parsed = [parse(item.strip().lower()) for item in text.split(",")]
    return parsed[0] if len(parsed) == 1 else parsed


def _bias(text: str) -> dist.Distribution | None:
    return None if text == "none" else _prior(text)


def _prior(text: str) -> dist.Distribution:
    return NamedPrior.parse(text).distribution


def _code(text: str) -> str:
    return "None" if text == "none" else NamedPrior.parse(text).code


def loading_code(reference: str) -> str:
    path, name = _file_and_name(reference)
    return f"runpy.run_path({str(path)!a})[{name!a}]"
