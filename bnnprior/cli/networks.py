"""An MLP from command-line options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpyro.distributions as dist

from bnnprior.arguments import check_choice
from bnnprior.cli.lists import whole_numbers
from bnnprior.nn.mlp import MLP
from bnnprior.priors.double_gamma import DoubleGamma
from bnnprior.priors.double_weibull import DoubleWeibull
from bnnprior.priors.generalized_normal import GeneralizedNormal

# By name: what the required number means, if there is one, and a maker from it, loc and scale.
_PRIORS: dict[str, tuple[str | None, Callable[..., dist.Distribution]]] = {
    "normal": (None, dist.Normal),
    "laplace": (None, dist.Laplace),
    "logistic": (None, dist.Logistic),
    "cauchy": (None, dist.Cauchy),
    "uniform": (None, lambda loc, scale: dist.Uniform(loc - scale, loc + scale)),
    "gennorm": ("beta", GeneralizedNormal),
    "dweibull": ("beta", DoubleWeibull),
    "dgamma": ("shape", DoubleGamma),
    "student-t": ("df", dist.StudentT),
}
_ALIASES = {
    "gaussian": "normal",
    "studentt": "student-t",
    "student_t": "student-t",
    "t": "student-t",
}


@dataclass(frozen=True)
class NetworkOptions:
    widths: str | None = None
    prior: str | None = None
    activation: str | None = None
    bias: str | None = None
    scaling: str | None = None
    post: bool = False

    def build(self) -> MLP:
        scaling: Any = (self.scaling or "none").lower()
        return MLP(
            whole_numbers("--widths", self.widths) or [4, 4, 4, 4],
            prior=_one_or_many(self.prior or "normal", _prior),
            activation=(self.activation or "relu").lower(),
            bias=_one_or_many(self.bias or "none", _bias),
            scaling=None if scaling == "none" else scaling,
            post=self.post,
        )


def _one_or_many(text: str, parse: Callable[[str], Any]) -> Any:
    parsed = [parse(item.strip().lower()) for item in text.split(",")]
    return parsed[0] if len(parsed) == 1 else parsed


def _bias(text: str) -> dist.Distribution | None:
    return None if text == "none" else _prior(text)


def _prior(text: str) -> dist.Distribution:
    name, *given = text.split(":")
    name = _ALIASES.get(name, name)
    check_choice("prior", name, _PRIORS)
    shape, make = _PRIORS[name]
    meanings = [shape, "scale"] if shape else ["scale"]
    if not len(meanings) - 1 <= len(given) <= len(meanings):
        form = f"{name}:{shape.upper()}" if shape else name
        raise ValueError(f"Write this prior as {form} or {form}:SCALE; got {text!r}.")
    *shapes, scale = map(_positive, [name] * 2, meanings, [*given, "1"])
    return make(*shapes, 0.0, scale)


def _positive(prior: str, meaning: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(f"The {meaning} of {prior} must be a positive number, got {text!r}.")
    return value
