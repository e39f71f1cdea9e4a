"""Cold and warm posteriors."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, Literal

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import _PYRO_STACK, Messenger

from bnnprior.arguments import check_choice
from bnnprior.fitting.hierarchy import divergences
from bnnprior.fitting.reparam import (
    IN_CONTROL_FLOW,
    SUFFIX,
    Normals,
    as_written,
    outside,
    site_being_reparameterised,
)
from bnnprior.precision import float64
from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.family import Family


def tempered(
    model: Callable[..., Any],
    temperature: float,
    *,
    part: Literal["posterior", "likelihood"] = "posterior",
) -> Callable[..., Any]:
    """The model with its whole density, or its likelihood alone, raised to 1 / `temperature`.

    A temperature below 1 is cold. It acts on fits: prior draws stay those of `model`. The
    likelihood is every factor and observed site, also one that a `condition` around this observes.
    """
    if not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf):
        raise ValueError(f"temperature must be a finite number above 0, got {temperature!r}.")
    check_choice("part", part, ["posterior", "likelihood"])
    return Tempered(model, float(temperature), part)


class Tempered(Messenger):
    """Acts on a message's way back, when all handlers have had their say on what is observed."""

    def __init__(self, model: Callable[..., Any], temperature: float, part: str) -> None:
        super().__init__(model)
        self.temperature, self.part = temperature, part
        self._met: dict[str, tuple[dict[str, Any], float]] = {}
        self._passed: set[object] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self:
            try:
                result = self.fn(*args, **kwargs)
                if _on_priors()[:1] == [self]:  # the outermost sees the most
                    self._require_proper_scales(partial(self.fn, *args, **kwargs))
            finally:
                self._met = {}
        return result

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] in ("sample", "deterministic"):  # a reparameterised site is the latter
            self._met[msg["name"]] = msg, 1 / _prior_temperature()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or is_jacobian(msg["name"]):
            return
        law = unwrap(msg["fn"])
        if self.part == "likelihood" and (not msg["is_observed"] or _is_moved_prior(law)):
            return
        if isinstance(law, Normals):  # it is the weight's density that is tempered
            if not hasattr(law, "prior"):
                raise ValueError(IN_CONTROL_FLOW)
            self._require_proper(msg["name"].removesuffix(SUFFIX), unwrap(law.prior))
            law.surplus = (1 + law.surplus) / self.temperature - 1
            return
        if not msg["is_observed"]:
            self._require_proper(msg["name"], law)
        self._rescale(msg)

    def _rescale(self, msg: dict[str, Any]) -> None:
        msg["scale"] = (1 if msg["scale"] is None else msg["scale"]) / self.temperature
        for handler in outside(self):
            copied = handler.trace.get(msg["name"]) if isinstance(handler, handlers.trace) else None
            if copied and copied.get("kwargs") is msg["kwargs"]:  # a trace has it already
                copied["scale"] = msg["scale"]

    def _require_proper(self, site: str, prior: dist.Distribution) -> None:
        family, temperature = Family.of(prior), _prior_temperature()
        for power, side in [(family.at_centre, 1), (family.in_tail, -1)]:
            with jax.ensure_compile_time_eval():
                exponent = power(prior) if power else np.nan
            if isinstance(exponent, jax.core.Tracer):
                continue
            limit = side * np.max(-side * np.asarray(exponent, float))
            if side * (temperature - limit) <= 1e-7:
                raise ValueError(
                    f"At temperature {temperature:g} the {type(prior).__name__} prior of site "
                    f"{site!r} is improper. Choose one {'above' if side > 0 else 'below'} "
                    f'{limit:g}, or part="likelihood".'
                )

    def _require_proper_scales(self, model: Callable[[], Any]) -> None:
        powers = {
            name: power
            for name, (msg, power) in self._met.items()
            if (msg["type"] == "sample" and not msg["is_observed"]) or name + SUFFIX in self._met
        }
        if len(powers) < 2 or (case := (*powers.items(),)) in self._passed:
            return
        found = None
        # What cannot be told passes, as for a model whose arguments are being traced.
        concrete, x64 = jax.core.eval_context(), float64()
        with suppress(Exception), handlers.block(), as_written(), concrete, x64:
            found = next(divergences(model, powers), None)
        if found:
            temperature = 1 / powers[found.site]
            raise ValueError(
                f"At temperature {temperature:g} the prior of site {found.site!r} is improper at "
                f"{'0' if found.at_zero else 'infinity'}, as it scales {found.scaled[0]!r}. Choose "
                f"one {'above' if temperature < 1 else 'below'} "
                f'{temperature * found.limit:g}, or part="likelihood".'
            )
        self._passed.add(case)


def _on_priors() -> list[Tempered]:
    return [each for each in _PYRO_STACK if isinstance(each, Tempered) and each.part == "posterior"]


def _prior_temperature() -> float:
    """The prior's temperature under all the handlers around the current site."""
    return math.prod(each.temperature for each in _on_priors())


def _is_moved_prior(law: dist.Distribution) -> bool:
    """Some reparameterisers turn a latent site's density into a factor."""
    site = site_being_reparameterised() if isinstance(law, dist.Unit) else None
    return site is not None and not site[0]["is_observed"]


def is_jacobian(name: str) -> bool:
    """NumPyro adds these factors for constrained sites. They are no part of the model's density."""
    return name.startswith("_") and name.endswith("_log_det")
