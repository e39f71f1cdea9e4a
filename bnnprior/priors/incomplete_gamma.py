"""The regularised incomplete gamma functions P and Q, and their inverse, in log space.

Everything takes or returns log x, because x = |w|^β underflows long before P(a, x) is small.
"""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammainc, gammaincc, gammaln
from jax.typing import ArrayLike
from scipy import special

_LOG_SMALL = -18.0  # below it, two terms of P's series are exact in float64
_LOGIT_LIMIT, _PIECES = 38.0, 8192  # a float64 uniform has a logit within ±37


@jax.jit
def log_lower_and_upper(a: ArrayLike, log_x: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """log P(a, x) and log Q(a, x), differentiable in both arguments."""
    dtype = jnp.result_type(a, log_x, float)
    a, log_x = jnp.broadcast_arrays(jnp.asarray(a, dtype), jnp.asarray(log_x, dtype))
    log_far = jnp.log(a + 6 * jnp.sqrt(a) + 20)
    small, far = log_x < _LOG_SMALL, log_x > log_far

    # Each branch gets an argument inside its own range, or its gradient would poison the others.
    log_small = jnp.where(small, log_x, _LOG_SMALL)
    series = a * log_small - gammaln(a + 1) - a * jnp.exp(log_small) / (a + 1)
    x = jnp.where(small | far, a, jnp.exp(jnp.where(small | far, 0, log_x)))
    lower, upper = gammainc(a, x), gammaincc(a, x)
    log_lower = jnp.log(jnp.maximum(lower, jnp.finfo(dtype).tiny))
    log_upper = jnp.where(lower < 0.5, jnp.log1p(-jnp.minimum(lower, 0.5)), jnp.log(upper))
    fraction = _log_upper_far(a, jnp.where(far, log_x, log_far))
    return (
        jnp.select([small, far], [series, -jnp.exp(fraction)], log_lower),
        jnp.select([small, far], [log1m_exp(series), fraction], log_upper),
    )


def log1m_exp(x: jax.Array) -> jax.Array:
    """log(1 − e^x) for x < 0."""
    near = x > -1
    return jnp.where(
        near, jnp.log(-jnp.expm1(jnp.maximum(x, -1))), jnp.log1p(-jnp.exp(jnp.minimum(x, -1)))
    )


def _log_upper_far(a: jax.Array, log_x: jax.Array) -> jax.Array:
    """Legendre's continued fraction (DLMF 8.9.2), which converges in a few terms out here."""
    x = jnp.exp(log_x)

    def term(step: jax.Array, rest: jax.Array) -> jax.Array:
        n = 24 - step
        return n * (a - n) / (x + 2 * n + 1 - a + rest)

    rest = lax.fori_loop(0, 24, term, jnp.zeros_like(x))
    return a * log_x - x - gammaln(a) - jnp.log(x + 1 - a + rest)


def log_quantile(a: ArrayLike, logit: jax.Array) -> jax.Array:
    """log x such that log(P/Q) = `logit`, differentiable in both arguments."""
    return _solve(*jnp.broadcast_arrays(jnp.asarray(a, logit.dtype), logit))


@jax.jit
def _solve(a: jax.Array, logit: jax.Array) -> jax.Array:
    def step(a: jax.Array, logit: jax.Array, log_x: jax.Array) -> jax.Array:
        log_lower, log_upper = log_lower_and_upper(a, log_x)
        log_density = a * log_x - jnp.exp(log_x) - gammaln(a)
        current = jnp.where(from_below, log_lower, log_upper)
        sign = jnp.where(from_below, 1, -1)
        return sign * (jax.nn.log_sigmoid(sign * logit) - current) * jnp.exp(current - log_density)

    # log P and log Q are concave in log x, so Newton's method is monotone from these bounds.
    fixed_a, fixed_logit = lax.stop_gradient((a, logit))
    below = (jax.nn.log_sigmoid(fixed_logit) + gammaln(fixed_a + 1)) / fixed_a
    depth = jax.nn.softplus(jnp.abs(fixed_logit))
    above = jnp.log(fixed_a + jnp.sqrt(2 * fixed_a * depth) + depth)
    below = jnp.maximum(below, jnp.log(jnp.maximum(fixed_a - jnp.sqrt(2 * fixed_a * depth), 0)))
    from_below = (fixed_logit < 0) | (below < -2)
    tolerance = jnp.sqrt(jnp.finfo(logit.dtype).eps)

    def iterate(state: tuple[int, jax.Array, jax.Array]) -> tuple[int, jax.Array, jax.Array]:
        count, log_x, _ = state
        change = step(fixed_a, fixed_logit, log_x)
        return count + 1, log_x + change, jnp.any(jnp.abs(change) > tolerance * (1 + abs(log_x)))

    start = (0, jnp.where(from_below, below, above), jnp.array(True))
    root = lax.while_loop(lambda state: (state[0] < 50) & state[2], iterate, start)[1]
    # One more step from the root has the root's own derivatives.
    return root + step(a, logit, root)


def tabulated_log_quantile(a: float, logit: jax.Array) -> jax.Array:
    """`log_quantile` for a known `a` and the logit of a uniform draw, from a cubic table."""
    position = (logit + _LOGIT_LIMIT) * (_PIECES / (2 * _LOGIT_LIMIT))
    piece = jnp.clip(position.astype(jnp.int32), 0, _PIECES - 1)
    t = position - piece
    c0, c1, c2, c3 = (
        jnp.asarray(row, logit.dtype).at[piece].get(mode="promise_in_bounds") for row in _table(a)
    )
    return c0 + t * (c1 + t * (c2 + t * c3))


@lru_cache(maxsize=64)
def _table(a: float) -> np.ndarray:
    """Hermite coefficients of the log quantile on each piece."""
    logit, width = np.linspace(-_LOGIT_LIMIT, _LOGIT_LIMIT, _PIECES + 1, retstep=True)
    log_lower, log_upper = special.log_expit(logit), special.log_expit(-logit)
    x = np.where(
        logit < 0,
        special.gammaincinv(a, np.exp(log_lower)),
        special.gammainccinv(a, np.exp(log_upper)),
    )
    series = (log_lower + special.gammaln(a + 1)) / a
    log_x = np.where(series < -40, series, np.log(np.maximum(x, 1e-300)))
    slope = width * np.exp(log_lower + log_upper - a * log_x + x + special.gammaln(a))
    rise, start, end = np.diff(log_x), slope[:-1], slope[1:]
    return np.array([log_x[:-1], start, 3 * rise - 2 * start - end, start + end - 2 * rise])
