"""The priors that have a short name, such as `gennorm:0.8:2`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpyro.distributions as dist

from bnnprior.arguments import check_choice
from bnnprior.priors.gamma_power import DoubleGamma, DoubleWeibull, GeneralizedNormal
from bnnprior.priors.sinh_arcsinh import SinhArcsinh

# By name: the class, and what its first parameter means if that is a shape.
FAMILIES: dict[str, tuple[Callable[..., dist.Distribution], str | None]] = {
    "normal": (dist.Normal, None),
    "laplace": (dist.Laplace, None),
    "logistic": (dist.Logistic, None),
    "cauchy": (dist.Cauchy, None),
    "uniform": (dist.Uniform, None),
    "gennorm": (GeneralizedNormal, "beta"),
    "dweibull": (DoubleWeibull, "beta"),
    "dgamma": (DoubleGamma, "shape"),
    "sinh-arcsinh": (SinhArcsinh, "beta"),
    "student-t": (dist.StudentT, "df"),
}
_ALIASES = {"gaussian": "normal", **dict.fromkeys(["studentt", "student_t", "t"], "student-t")}
_ALIASES |= dict.fromkeys(["sinharcsinh", "sinh_arcsinh"], "sinh-arcsinh")
# By name: the class, and its first parameter for a given scale.
_NOISES: dict[str, tuple[Callable[..., dist.Distribution], Callable[[float], float]]] = {
    "half-normal": (dist.HalfNormal, float),
    "half-cauchy": (dist.HalfCauchy, float),
    "exponential": (dist.Exponential, lambda scale: 1 / scale),
    "log-normal": (dist.LogNormal, math.log),
}
_NOISE_ALIASES = {name.replace("-", ""): name for name in _NOISES}


@dataclass(frozen=True)
class NamedPrior:
    """A family's member, centred on 0. `numbers` are its shape, if it has one, and its scale."""

    family: str
    numbers: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> "NamedPrior":
        name, *given = text.split(":")
        name = _ALIASES.get(name, name)
        check_choice("prior", name, FAMILIES)
        shape = FAMILIES[name][1]
        meanings = [shape, "scale"] if shape else ["scale"]
        if not len(meanings) - 1 <= len(given) <= len(meanings):
            form = f"{name}:{shape.upper()}" if shape else name
            raise ValueError(f"Write this prior as {form} or {form}:SCALE; got {text!r}.")
        return cls(name, tuple(map(_positive, [name] * 2, meanings, [*given, "1"])))

    def __str__(self) -> str:
        return ":".join([self.family, *(f"{number:g}" for number in self.numbers)])

    @property
    def distribution(self) -> dist.Distribution:
        return FAMILIES[self.family][0](*self._arguments)

    @property
    def code(self) -> str:
        """The prior as Python, with `bp` for this package and `dist` for NumPyro's classes."""
        maker = FAMILIES[self.family][0]
        module = "dist" if maker.__module__.startswith("numpyro") else "bp"
        return f"{module}.{maker.__name__}({', '.join(f'{n:g}' for n in self._arguments)})"

    @property
    def _arguments(self) -> tuple[float, ...]:
        *shape, scale = self.numbers
        if self.family == "sinh-arcsinh":
            return self.numbers
        return (-scale, scale) if self.family == "uniform" else (*shape, 0.0, scale)


@dataclass(frozen=True)
class NoisePrior:
    """A prior on a standard deviation, such as `half-normal:0.5`."""

    family: str
    scale: float

    @classmethod
    def parse(cls, text: str) -> "NoisePrior":
        name, _, scale = text.partition(":")
        name = _NOISE_ALIASES.get(name.replace("-", "").replace("_", ""), name)
        check_choice("prior for the noise", name, _NOISES)
        return cls(name, _positive(name, "scale", scale or "1"))

    @property
    def distribution(self) -> dist.Distribution:
        maker, parameter = _NOISES[self.family]
        return maker(parameter(self.scale))

    @property
    def code(self) -> str:
        maker, parameter = _NOISES[self.family]
        return f"dist.{maker.__name__}({parameter(self.scale)!r})"


def _positive(prior: str, meaning: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(f"The {meaning} of {prior} must be a positive number, got {text!r}.")
    return value
