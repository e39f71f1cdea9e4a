"""Float64 draws of standard laws, in arithmetic that a CPU can vectorise.

JAX's own spend their time in a block cipher and in the C library's logarithm. The bits here are
SplitMix64's (Steele, Lea and Flood 2014): a key picks a place in its one cycle of 2⁶⁴ values.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial

Shape = tuple[int, ...]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONE, _ROOT_HALF = np.array([1, 0.5**0.5]).view(np.int64)
_ATANH = [2 / power for power in range(1, 22, 2)]
_ROOT_HALF_32 = np.float32(0.5**0.5).view(np.int32)
_LOG1P = Chebyshev.interpolate(lambda m: np.log1p(m) / m, 8, [0.5**0.5 - 1, 2**0.5 - 1])
_SINE = [(-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def _mixed(state: jax.Array) -> jax.Array:
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


class Blocks(NamedTuple):
    """Stretches of several keys' streams, so that one loop can draw the values of many sites.

    Attributes:
        words: `(block, 2)`, the data of each block's key.
        firsts: Where in its stream each block begins.
    """

    words: jax.Array
    firsts: np.ndarray


Key = jax.Array | Blocks  # for `Blocks`, the shape of the values is `(block, length)`


def bits(key: Key, shape: Shape, lane: int = 0) -> jax.Array:
    return _mixed(_states(key, shape, lane))


def _states(key: Key, shape: Shape, lane: int) -> jax.Array:
    """Lane 0 has the values after the key's place, 1 those before it, 2 half a cycle away."""
    if isinstance(key, Blocks):
        high, low = key.words.astype(jnp.uint64).T[..., None]
        counts = key.firsts[:, None] + jnp.arange(shape[1], dtype=jnp.uint64)
    else:
        high, low = jax.random.key_data(key).astype(jnp.uint64)
        counts = jnp.arange(math.prod(shape), dtype=jnp.uint64).reshape(shape)
    place, steps = _mixed((high << np.uint64(32) | low) * _GOLDEN), counts * _GOLDEN
    start = place + np.uint64(2**63) if lane == 2 else place
    return start - steps if lane == 1 else start + _GOLDEN + steps


def fraction(words: jax.Array) -> jax.Array:
    """The middle of one of 2⁵² equal parts of (0, 1)."""
    from_one_to_two = words >> np.uint64(12) | np.uint64(_ONE)
    return lax.bitcast_convert_type(from_one_to_two, jnp.float64) - (1 - 2.0**-53)


def _polynomial(rising: Sequence[Any], x: jax.Array) -> jax.Array:
    """By Horner's rule on its even and its odd terms, which do not wait for each other."""
    square = x * x

    def of_square(terms: Any) -> Any:
        return reduce(lambda total, term: total * square + term, terms[::-1])

    return of_square(rising[::2]) + x * of_square(rising[1::2])


def _series(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    """Σ c x^(2k+1)."""
    return x * _polynomial(coefficients, x * x)


def log(x: jax.Array) -> jax.Array:
    """The logarithm of a normal float above 0, taken as 2ᵉ m with m within a factor √2 of 1."""
    words = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (words - _ROOT_HALF) >> 52
    mantissa = lax.bitcast_convert_type(words - (exponent << 52), jnp.float64)
    whole = exponent.astype(jnp.int32).astype(jnp.float64) * math.log(2)
    return whole + _series(_ATANH, (mantissa - 1) / (mantissa + 1))


def uniform(key: Key, shape: Shape) -> jax.Array:
    """On (−1, 1), and never 0."""
    return 2 * fraction(bits(key, shape)) - 1


@partial(jax.jit, static_argnums=1)
def laplace(key: Key, shape: Shape) -> jax.Array:
    words = lax.optimization_barrier(bits(key, shape))
    return jnp.where(words & np.uint64(1), 1.0, -1.0) * log(fraction(words))


@partial(jax.jit, static_argnums=1)  # traced once for all layers
def normal(key: Key, shape: Shape) -> jax.Array:
    """Box and Muller's: a radius, times the sine of an angle between −π/2 and π/2."""
    # Without the barriers XLA mixes the same bits several times.
    square = -2 * log(lax.optimization_barrier(fraction(bits(key, shape, lane=1))))
    square, angle = lax.optimization_barrier((square, uniform(key, shape)))
    return jnp.sqrt(square) * _series(_SINE, angle)


def sinh_arcsinh(key: Key, shape: Shape, beta: Any) -> jax.Array:
    z = normal(key, shape)
    grown = jnp.exp(2 / beta * log(jnp.abs(z) + jnp.sqrt(1 + z * z)))
    return jnp.sign(z) * (grown - 1 / grown) / 2


def student_t(key: Key, shape: Shape, df: Any) -> jax.Array:
    """Bailey's (1994): as `normal`, with the radius of a bivariate t."""
    exponent = -2 / df * log(fraction(bits(key, shape, lane=1)))
    return jnp.sqrt(df * jnp.expm1(exponent)) * _series(_SINE, uniform(key, shape))


@partial(jax.jit, static_argnums=2)
def exponential_sums(key: jax.Array, factors: jax.Array, count: int) -> jax.Array:
    """That many values of Σ factorᵢ Eᵢ, for factors from 0 to 1 and standard exponentials.

    They are variances, so float32 does, at a third of the time. Each word gives two terms.
    """
    pairs = jnp.pad(factors, (0, len(factors) % 2)).astype(jnp.float32).reshape(2, -1)
    first = _states(key, (count,), lane=2)

    def add_pair(i: jax.Array, total: jax.Array) -> jax.Array:
        words = _mixed(first + jnp.uint64(i) * count * _GOLDEN)
        low, high = (_exponential(w.astype(jnp.uint32)) for w in (words, words >> np.uint64(32)))
        return total + pairs[0, i] * low + pairs[1, i] * high

    # Skipping the factors of 0 that a ReLU leaves costs more to compile than it saves.
    zeros = jnp.zeros(count, jnp.float32)
    return lax.fori_loop(0, pairs.shape[1], add_pair, zeros, unroll=2).astype(float)


@jax.jit
def _exponential(words: jax.Array) -> jax.Array:
    """As `log`, of an odd number below 2³¹."""
    odd = ((words >> 1).astype(jnp.int32) | 1).astype(jnp.float32)
    pattern = lax.bitcast_convert_type(odd, jnp.int32)
    exponent = (pattern - _ROOT_HALF_32) >> 23
    m = lax.bitcast_convert_type(pattern - (exponent << 23), jnp.float32) - 1
    powers = _LOG1P.convert(kind=Polynomial).coef.tolist()
    return (31 - exponent).astype(jnp.float32) * math.log(2) - m * _polynomial(powers, m)
