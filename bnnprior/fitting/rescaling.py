"""A model with some of its priors made wider or narrower, or moved."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpyro.primitives import Messenger

from bnnprior.arguments import check_choice
from bnnprior.priors.stretching import stretched

About = Literal[0, "centre"]


def rescaled(
    model: Callable[..., Any],
    factors: Mapping[str, Any],
    about: About = 0,
    shifts: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """The same model with each named site's prior stretched by its factor, as `tune` returns it.

    `Normal(0, 2)` with the factor 0.1 becomes `Normal(0, 0.2)`. The sites and the signature stay.

    Args:
        factors: By site, a number above 0, or an array of them that broadcasts to the site's shape.
        about: 0 stretches a prior's location too, and `"centre"` keeps it. A prior on positive
            numbers is stretched about 0 either way, so that it stays positive.
        shifts: By site, a number or an array to add to the stretched value.
    """
    if about not in (0, "centre"):
        raise ValueError(f'about must be 0 or "centre", got {about!r}.')
    return _Rescaled(
        model,
        {site: _numbers("factor", site, each, 0) for site, each in factors.items()},
        about,
        {site: _numbers("shift", site, each, -np.inf) for site, each in (shifts or {}).items()},
    )


def _numbers(role: str, site: str, given: Any, above: float) -> Any:
    array = np.asarray(given)
    if array.dtype.kind not in "iuf" or not np.all((above < array) & (array < np.inf)):
        rule = "a number above 0" if above == 0 else "a finite number"
        raise ValueError(f"The {role} of {site!r} must be {rule}, got {given!r}.")
    return array.astype(float) if array.ndim else float(array)


class _Rescaled:
    """A class, so that it can be pickled."""

    def __init__(
        self,
        model: Callable[..., Any],
        factors: dict[str, Any],
        about: About,
        shifts: dict[str, Any],
    ) -> None:
        self.__wrapped__, self.factors, self.about, self.shifts = model, factors, about, shifts
        self.__name__ = f"{getattr(model, '__name__', None) or repr(model)}, rescaled"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Rescaler(self.factors, self.about, self.shifts) as handler:
            result = self.__wrapped__(*args, **kwargs)
        for site in self.factors | self.shifts:  # else a fit would use the old prior in silence
            check_choice("sample site to rescale,", site, handler.reached)
        return result

    def __repr__(self) -> str:
        options = {"about": self.about, "shifts": self.shifts}
        keywords = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"rescaled({self.__wrapped__!r}, {self.factors}{keywords})"


class PriorChanger(Messenger):
    """A handler that gives sites other priors, also where a `GaussianReparam` lies inside it.

    Attributes:
        reached: The sample sites that it has met.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reached = list[str]()

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and not msg.get("_control_flow_done"):
            msg["fn"] = self.applied(msg["name"], msg["fn"])

    def applied(self, name: str, prior: Any) -> Any:
        raise NotImplementedError


class Rescaler(PriorChanger):
    def __init__(self, factors: Mapping[str, Any], about: About, shifts: Mapping[str, Any]) -> None:
        super().__init__()
        self.factors, self.about, self.shifts = factors, about, shifts

    def applied(self, name: str, prior: Any) -> Any:
        self.reached.append(name)
        if name not in self.factors and name not in self.shifts:
            return prior
        factor, shift = self.factors.get(name, 1.0), self.shifts.get(name, 0.0)
        for shape in (np.shape(factor), np.shape(shift)):
            if not _fits(shape, prior.shape()):
                raise ValueError(
                    f"The prior of {name!r} has shape {prior.shape()}, and cannot be rescaled by "
                    f"an array of shape {shape}. Give one number, or an array that broadcasts."
                )
        return stretched(prior, factor, self.about == "centre", shift)


def _fits(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(size in (1, wanted) for size, wanted in pairs)
