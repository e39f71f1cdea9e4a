"""All that is known of each kind of prior. To add one, add a row to `FAMILIES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.priors import generator
from bnnprior.priors.anatomy import class_of, with_parameters
from bnnprior.priors.correlated_normal import CorrelatedNormal
from bnnprior.priors.gamma_power import DoubleGamma, DoubleWeibull, GeneralizedNormal
from bnnprior.priors.sinh_arcsinh import SinhArcsinh
from bnnprior.priors.tail import Tail, power_law, tail_from_parameter

Map = Callable[[Any, jax.Array], jax.Array]


@dataclass(frozen=True)
class Family:
    """A class of distributions. Whatever is left out is not known, or does not hold.

    Attributes:
        tail: What `tail_of` gives. The probe never reads it.
        place: From a value of the standard member to the prior's own.
        shapes: The parameters that the standard member keeps.
        beta: The parameter that is its tail parameter, if one is.
        from_normals: For a Gaussian law, its value from independent standard normals.
        at_normal: For another, its value at the quantile of a standard normal, in closed form.
        draw: `(key, shape, *shapes)` gives the standard member's values, faster than NumPyro.
        moments: The variance and kurtosis of a member that is centred on 0.
        at_centre: The power of the distance that the density is there, if it is one.
        in_tail: The same, far out.
        shifts: Moving its `loc` leaves its largest density as it is, and finite.
        elliptical: It has a density on the whole space, with one kind of tail in all directions.
        keeps_tail: Its tail is the same whatever its parameters are.
        nears_zero: It is positive, and its reciprocal is heavier than every Weibull tail.
    """

    tail: Tail | Callable[[Any], Tail] | None = None
    place: Map | None = None
    shapes: tuple[str, ...] = ()
    beta: str | None = None
    from_normals: Map | None = None
    at_normal: Map | None = None
    draw: Callable[..., jax.Array] | None = None
    moments: Callable[[Any], tuple[Any, Any]] | None = None
    at_centre: Callable[[Any], Any] | None = None
    in_tail: Callable[[Any], Any] | None = None
    shifts: bool = False
    elliptical: bool = False
    keeps_tail: bool = False
    nears_zero: bool = False

    @classmethod
    def of(cls, law: Any) -> "Family":
        return FAMILIES.get(class_of(law), cls())

    @property
    def is_location_scale(self) -> bool:
        return self.place is _located


def standard_member(prior: Any) -> dist.Distribution | None:
    """The standard member of a family with a `place`; None unless each shape is one number."""
    shapes = [np.unique(getattr(prior, name)) for name in Family.of(prior).shapes]
    if any(len(values) > 1 or np.isnan(values).any() for values in shapes):
        return None
    return _member(class_of(prior), *(float(values[0]) for values in shapes))


def shared_if_standard(law: dist.Distribution) -> dist.Distribution:
    """A scalar law, or the one object that stands for all equal to it, whose tables are kept."""
    member = standard_member(law) if Family.of(law).place else None
    if member is None or type(member) is not type(law):
        return law
    pairs = ((getattr(law, name), getattr(member, name)) for name in member.arg_constraints)
    return member if all(np.array_equal(*pair) for pair in pairs) else law


def with_beta(prior: Any, beta: Any) -> dist.Distribution:
    """The standard member with this tail parameter, of a family that has one for its shape."""
    own = {str(Family.of(prior).beta): beta, "_batch_shape": getattr(beta, "shape", ())}
    return with_parameters(_member(class_of(prior), 1.0), **own)


@lru_cache(maxsize=64)  # one object for each law, so that its tables can be kept
def _member(kind: Any, *shapes: float) -> dist.Distribution:
    parameters = dict(zip(FAMILIES[kind].shapes, shapes, strict=True))
    if FAMILIES[kind].place in (_located, _scaled):
        parameters["scale"] = 1.0
    if FAMILIES[kind].is_location_scale:
        parameters["loc"] = 0.0
    with jax.ensure_compile_time_eval():
        return kind(**parameters)


def gaussian_deviation(law: dist.Distribution) -> float | None:
    """The standard deviation of a scalar law, if that is a Gaussian of mean 0."""
    generalized = class_of(law) is GeneralizedNormal and np.all(np.asarray(law.beta) == 2)
    if not (class_of(law) is dist.Normal or generalized) or np.any(law.loc):
        return None
    return np.asarray(law.scale).item() / (math.sqrt(2) if generalized else 1)


def _located(prior: Any, standard: jax.Array) -> jax.Array:
    event = (..., *[None] * prior.event_dim)
    return jnp.asarray(prior.loc)[event] + jnp.asarray(prior.scale)[event] * standard


def _scaled(prior: Any, standard: jax.Array) -> jax.Array:
    return prior.scale * standard


def _rated(prior: Any, standard: jax.Array) -> jax.Array:
    return standard / prior.rate


def _correlated(prior: Any, z: jax.Array) -> jax.Array:
    return prior.loc + (prior.scale_tril @ z[..., None])[..., 0]


def _matrix(prior: Any, z: jax.Array) -> jax.Array:
    return prior.loc + prior.scale_tril_row @ z @ jnp.swapaxes(prior.scale_tril_column, -1, -2)


def _by_quantile(
    kind: Any, key: generator.Key, shape: tuple[int, ...], parameter: Any
) -> jax.Array:
    return kind(parameter, validate_args=False).from_uniform(generator.uniform(key, shape))


def _gamma(key: generator.Key, shape: tuple[int, ...], concentration: Any) -> jax.Array:
    magnitude = jnp.abs(_by_quantile(DoubleGamma, key, shape, concentration))
    return jnp.maximum(magnitude, np.finfo(float).tiny)  # as NumPyro's, it never rounds to 0


def _student_moments(prior: Any) -> tuple[float, float]:
    df, scale = np.asarray(prior.df).item(), np.asarray(prior.scale).item()
    variance = scale**2 * df / (df - 2) if df > 2 else math.inf
    return variance, 3 + 6 / (df - 4) if df > 4 else math.inf


def _gamma_power(kind: Any, shape: str, **facts: Any) -> Family:
    return Family(
        place=_located,
        shapes=(shape,),
        draw=partial(_by_quantile, kind),
        moments=lambda prior: (prior.variance, prior.kurtosis),
        **facts,
    )


_GAUSSIAN = Family(Tail(2, reason="Gaussian"))
_EXPONENTIAL = Family(Tail(1, reason="exponential tail"))
_STUDENT = Family(lambda prior: power_law(prior.df))
_CAUCHY = Family(power_law(1))
_GAMMA = replace(
    _EXPONENTIAL,
    place=_rated,
    shapes=("concentration",),
    draw=_gamma,
    at_centre=lambda prior: prior.concentration - 1,
    nears_zero=True,
)

FAMILIES: dict[type, Family] = {
    dist.Normal: replace(
        _GAUSSIAN,
        place=_located,
        from_normals=_located,
        draw=generator.normal,
        moments=lambda prior: (prior.scale**2, 3.0),
        shifts=True,
    ),
    CorrelatedNormal: replace(
        _GAUSSIAN,
        place=_located,
        from_normals=CorrelatedNormal.from_normals,
        elliptical=True,
        keeps_tail=True,
    ),
    **dict.fromkeys(
        [dist.MultivariateNormal, dist.LowRankMultivariateNormal],
        replace(_GAUSSIAN, from_normals=_correlated, shifts=True, elliptical=True),
    ),
    dist.MatrixNormal: replace(_GAUSSIAN, from_normals=_matrix, shifts=True, elliptical=True),
    dist.GaussianRandomWalk: replace(
        _GAUSSIAN,
        from_normals=lambda prior, z: jnp.expand_dims(prior.scale, -1) * z.cumsum(-1),
        elliptical=True,
    ),
    **dict.fromkeys([dist.CAR, dist.CirculantNormal], replace(_GAUSSIAN, elliptical=True)),
    dist.HalfNormal: replace(
        _GAUSSIAN,
        place=_scaled,
        draw=lambda key, shape: jnp.abs(generator.normal(key, shape)),
        nears_zero=True,
    ),
    dist.Laplace: replace(
        _EXPONENTIAL,
        place=_located,
        draw=generator.laplace,
        moments=lambda prior: (2 * prior.scale**2, 6.0),
        shifts=True,
    ),
    dist.Logistic: replace(_EXPONENTIAL, place=_located, shifts=True),
    dist.SoftLaplace: replace(_EXPONENTIAL, place=_located),
    dist.Exponential: replace(
        _EXPONENTIAL,
        place=_rated,
        draw=lambda key, shape: jnp.abs(generator.laplace(key, shape)),
        nears_zero=True,
    ),
    dist.Gamma: _GAMMA,
    dist.Chi2: replace(_GAMMA, place=None, draw=None),  # its one parameter is no rate
    dist.Gumbel: Family(
        Tail(1, reason="exponential right tail, lighter left tail", side="right"),
        place=_located,
        shifts=True,
    ),
    dist.StudentT: replace(
        _STUDENT,
        place=_located,
        shapes=("df",),
        draw=generator.student_t,
        moments=_student_moments,
        in_tail=lambda prior: -prior.df - 1,
        shifts=True,
        keeps_tail=True,
    ),
    dist.MultivariateStudentT: replace(_STUDENT, shifts=True, elliptical=True),
    dist.Cauchy: replace(_CAUCHY, place=_located, in_tail=lambda _: -2, shifts=True),
    dist.HalfCauchy: replace(_CAUCHY, place=_scaled, in_tail=lambda _: -2, nears_zero=True),
    dist.InverseGamma: Family(
        lambda prior: power_law(prior.concentration),
        place=lambda prior, standard: prior.rate * standard,
        shapes=("concentration",),
        draw=lambda *how: 1 / _gamma(*how),
        in_tail=lambda prior: -prior.concentration - 1,
    ),
    dist.LogNormal: Family(Tail(0, reason="log-normal tail"), nears_zero=True),
    dist.Weibull: Family(
        lambda prior: tail_from_parameter(prior.concentration, "Weibull"),
        place=_scaled,
        shapes=("concentration",),
        beta="concentration",
        at_centre=lambda prior: prior.concentration - 1,
        nears_zero=True,
    ),
    dist.Uniform: Family(
        place=lambda prior, standard: prior.low + (prior.high - prior.low) * standard,
        draw=lambda key, shape: generator.fraction(generator.bits(key, shape)),
        nears_zero=True,
    ),
    **dict.fromkeys([dist.Beta, dist.BetaProportion], Family(nears_zero=True)),
    GeneralizedNormal: _gamma_power(
        GeneralizedNormal,
        "beta",
        tail=lambda prior: tail_from_parameter(prior.beta, "generalized normal"),
        beta="beta",
        shifts=True,
    ),
    DoubleWeibull: _gamma_power(
        DoubleWeibull,
        "beta",
        tail=lambda prior: tail_from_parameter(prior.beta, "double Weibull"),
        beta="beta",
        at_centre=lambda prior: prior.beta - 1,
    ),
    SinhArcsinh: Family(
        lambda prior: tail_from_parameter(prior.beta, "sinh-arcsinh"),
        place=_located,
        shapes=("beta",),
        beta="beta",
        at_normal=SinhArcsinh.at_normal,
        draw=generator.sinh_arcsinh,
        moments=lambda prior: (prior.variance, prior.kurtosis),
        shifts=True,
    ),
    DoubleGamma: _gamma_power(
        DoubleGamma,
        "concentration",
        tail=_EXPONENTIAL.tail,
        at_centre=lambda prior: prior.concentration - 1,
    ),
}
