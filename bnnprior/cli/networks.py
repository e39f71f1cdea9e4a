"""An MLP from command-line options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpyro.distributions as dist

from bnnprior.cli.lists import whole_numbers
from bnnprior.nn.mlp import MLP
from bnnprior.priors.named import NamedPrior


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
