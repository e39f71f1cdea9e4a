"""The MLP that a command's options declare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpyro.distributions as dist

from bnnprior.arguments import check_choice
from bnnprior.cli.lists import whole_numbers
from bnnprior.cli.tables.targets import TargetColumns
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.nn.mlp import LIKELIHOODS, MLP
from bnnprior.priors.named import NamedPrior, NoisePrior

_HIDDEN, _BIAS, _NOISE = "32,32", "normal", "half-normal"
_OTHER_NAMES = {"classes": "classification", "count": "counts", "poisson": "counts"}


@dataclass(frozen=True)
class NetworkOptions:
    widths: str | None = None
    prior: str | None = None
    activation: str | None = None
    bias: str | None = None
    scaling: str | None = None
    post: bool = False
    likelihood: str | None = None
    noise: str | None = None

    def suiting(self, target: TargetColumns, fit: StoredDraws | None) -> "NetworkOptions":
        """The options, with what y calls for where none was given. A fit shows what it had."""
        likelihood = self._likelihood or self._likelihood_for(target, fit)
        outputs, noise = len(target.columns), self.noise
        if likelihood == "classification":
            classes = len(target.classes())
            outputs = classes if classes > 2 else 1
        elif noise is None and (self.likelihood or "").lower() != "poisson":
            noise = _NOISE if fit is None or "noise" in fit else None
        return replace(
            self,
            widths=self.widths or f"{_HIDDEN},{outputs}",
            bias=self.bias or (_BIAS if fit is None or "layer1_bias" in fit else None),
            likelihood=likelihood,
            noise=noise,
        )

    def _likelihood_for(self, target: TargetColumns, fit: StoredDraws | None) -> str:
        if self.noise is not None and not target.words and not _is_prior(self.noise):
            return "regression"
        widths = whole_numbers("--widths", self.widths)
        likelihood = target.likelihood(widths[-1] if widths else None)
        if fit is None or likelihood == "regression" or target.words:
            return likelihood
        if likelihood == "counts" or target.classes()[0] != "0":
            raise ValueError(
                f"The target {target.name!r} could have been fitted in several ways, and a "
                f"posterior does not say which. Add --likelihood, one of {', '.join(LIKELIHOODS)}."
            )
        return likelihood

    @property
    def _likelihood(self) -> Any:
        if self.likelihood is None:
            return None
        name = _OTHER_NAMES.get(self.likelihood.lower(), self.likelihood.lower())
        check_choice("likelihood", name, LIKELIHOODS)
        return name

    def build(self) -> MLP:
        scaling: Any = (self.scaling or "none").lower()
        noise = _noise(self.noise)
        return MLP(
            whole_numbers("--widths", self.widths) or [4, 4, 4, 4],
            prior=_one_or_many(self.prior or "normal", _prior),
            activation=(self.activation or "relu").lower(),
            bias=_one_or_many(self.bias or "none", _bias),
            scaling=None if scaling == "none" else scaling,
            post=self.post,
            likelihood=self._likelihood,
            noise=noise.distribution if isinstance(noise, NoisePrior) else noise,
        )

    @property
    def code(self) -> str:
        network, noise = self.build(), _noise(self.noise)
        parts = [str(list(network.widths))]
        for name, text in {"prior": self.prior or "normal", "bias": self.bias}.items():
            if codes := text and _one_or_many(text, _code):
                listed = codes if isinstance(codes, str) else f"[{', '.join(codes)}]"
                parts.append(f"{name}={listed}")
        options = ("activation", "scaling", "post", "likelihood")
        parts += [f"{name}={value!r}" for name in options if (value := getattr(network, name))]
        if noise is not None:
            parts.append(f"noise={noise.code if isinstance(noise, NoisePrior) else noise}")
        return "\n".join(["bp.MLP(", *(f"    {part}," for part in parts), ")"])


def _one_or_many(text: str, parse: Callable[[str], Any]) -> Any:
    parsed = [parse(item.strip().lower()) for item in text.split(",")]
    return parsed[0] if len(parsed) == 1 else parsed


def _bias(text: str) -> dist.Distribution | None:
    return None if text == "none" else _prior(text)


def _prior(text: str) -> dist.Distribution:
    return NamedPrior.parse(text).distribution


def _code(text: str) -> str:
    return "None" if text == "none" else NamedPrior.parse(text).code


def _is_prior(noise: str) -> bool:
    return isinstance(_noise(noise), NoisePrior)


def _noise(text: str | None) -> float | NoisePrior | None:
    if text is None:
        return None
    try:
        return float(text)
    except ValueError:
        pass
    return NoisePrior.parse(text.strip().lower())
