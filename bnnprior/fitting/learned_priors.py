"""A model in which some layers' weights have a learned scale and tail parameter."""

import math
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers

from bnnprior.arguments import check_choice
from bnnprior.fitting.reparam import GaussianReparam
from bnnprior.fitting.rescaling import PriorChanger
from bnnprior.precision import float64
from bnnprior.priors.scaling import RESCALED
from bnnprior.priors.sinh_arcsinh import SinhArcsinh

BETA, LOG_SCALE = "_beta", "_log_scale"  # the endings of the new sites' names
# β has the density β³ between its limits. A flat one predicted no better, and let NUTS spend much
# of its time, and most of its divergences, on heavy tails that the data had not asked for.
_TOWARDS_GAUSSIAN = 3.0
_DEGREE = 8


class StartingPrior(NamedTuple):
    """The centre and the standard deviation of a site's weights, before anything is learned."""

    centre: Any
    sd: Any


class Latitude(NamedTuple):
    """What a fit may learn.

    Attributes:
        factor: A layer's scale stays within this factor of its start.
        spread: The standard deviation of that scale's logarithm.
    """

    beta: tuple[float, float]
    factor: float
    spread: float


class WithLearnedPriors:
    """A class, so that it can be pickled."""

    def __init__(
        self, model: Callable[..., Any], starts: Mapping[str, StartingPrior], latitude: Latitude
    ) -> None:
        self.__wrapped__, self.starts, self.latitude = model, dict(starts), latitude

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Drawn first, so that none of the model's own plates or scopes takes them in.
        priors = {site: self._prior(site, start) for site, start in self.starts.items()}
        replacer = _Replacer(priors)
        with handlers.reparam(config=dict.fromkeys(priors, GaussianReparam())), replacer:
            result = self.__wrapped__(*args, **kwargs)
        for site in priors:
            check_choice("sample site to adapt,", site, replacer.reached)
        return result

    def _prior(self, site: str, start: StartingPrior) -> SinhArcsinh:
        (low, high), reach = self.latitude.beta, math.log(self.latitude.factor)
        beta: Any = low
        if low < high:
            law = dist.DoublyTruncatedPowerLaw(_TOWARDS_GAUSSIAN, low, high)
            beta = numpyro.sample(site + BETA, law)
        # The standard member's own sd is divided out, so that scale and shape are learned apart.
        log_scale = -_log_sd(low, high)(beta)
        if reach:
            law = dist.TruncatedNormal(0.0, self.latitude.spread, low=-reach, high=reach)
            log_scale += numpyro.sample(site + LOG_SCALE, law)
        return SinhArcsinh(beta, start.sd * jnp.exp(log_scale), loc=start.centre)


@cache
def _log_sd(low: float, high: float) -> Callable[[Any], Any]:
    """A polynomial in 1/β, since the integral itself would slow every step of a fit."""
    middle, half = (1 / low + 1 / high) / 2, (1 / low - 1 / high) / 2
    at = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    with jax.ensure_compile_time_eval(), float64():
        values = np.log(np.asarray(SinhArcsinh(1 / (middle + half * at)).variance)) / 2
    coefficients = np.polyfit(at, values, _DEGREE).tolist()

    def log_sd(beta: Any) -> Any:
        x = (1 / beta - middle) / (half or 1)
        return reduce(lambda total, coefficient: total * x + coefficient, coefficients)

    return log_sd


class _Replacer(PriorChanger):
    def __init__(self, priors: Mapping[str, SinhArcsinh]) -> None:
        super().__init__()
        self.priors = priors

    def process_message(self, msg: dict[str, Any]) -> None:
        super().process_message(msg)
        if msg["type"] == "sample" and msg["name"] in self.priors:
            msg["infer"] = {**msg["infer"], RESCALED: False}

    def applied(self, name: str, prior: Any) -> Any:
        self.reached.append(name)
        if name not in self.priors:
            return prior
        return self.priors[name].expand(prior.shape()).to_event(prior.event_dim)
