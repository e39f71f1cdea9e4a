"""A model with some of its priors made wider or narrower."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from numpyro.primitives import Messenger

from bnnprior.arguments import check_choice
from bnnprior.priors.scaling import times


def rescaled(model: Callable[..., Any], factors: Mapping[str, float]) -> Callable[..., Any]:
    """The same model with each named site's prior stretched by its factor, as `tune` returns it.

    `Normal(0, 2)` with the factor 0.1 becomes `Normal(0, 0.2)`. The sites and the signature stay.
    """
    for site, factor in factors.items():
        if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
            raise ValueError(f"The factor of {site!r} must be a number above 0, got {factor!r}.")
    return _Rescaled(model, {site: float(factor) for site, factor in factors.items()})


class _Rescaled:
    """A class, so that it can be pickled."""

    def __init__(self, model: Callable[..., Any], factors: dict[str, float]) -> None:
        self.__wrapped__, self.factors = model, factors
        self.__name__ = f"{getattr(model, '__name__', None) or repr(model)}, rescaled"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _Rescaler(self.factors) as handler:
            result = self.__wrapped__(*args, **kwargs)
        for site in self.factors:  # else a fit would use the old prior in silence
            check_choice("sample site to rescale,", site, handler.reached)
        return result

    def __repr__(self) -> str:
        return f"rescaled({self.__wrapped__!r}, {self.factors})"


class _Rescaler(Messenger):
    def __init__(self, factors: Mapping[str, float]) -> None:
        super().__init__()
        self.factors, self.reached = factors, list[str]()

    def __enter__(self) -> "_Rescaler":
        super().__enter__()
        return self

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and not msg.get("_control_flow_done"):
            self.reached.append(msg["name"])
            if msg["name"] in self.factors:
                msg["fn"] = times(msg["fn"], self.factors[msg["name"]])
