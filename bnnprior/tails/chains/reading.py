"""θ = 1/β is the slope of E log|g| against log k, under the prior tilted by |g|^k."""

import math

import numpy as np
import pandas as pd

from bnnprior.tails.chains.ladder import HIDDEN_BY_GATE, Ascent
from bnnprior.tails.measurement import TailProbe

_WINDOW = 4  # the slope is read over this many steps between levels: two decades of k
_AGREEMENT, _QUORUM = 0.02, 5
_LARGEST_ERROR = 0.02
_FLAT, _FLAT_RAY = 1e-4, 0.01

_HEAVIER_BEYOND = (
    "A heavier branch takes over further out than the chains reach. Bring the scales of the input, "
    "the biases and any residual branches closer together, or try effort=4."
)
_OVERFLOWS_INSIDE = (
    "A value inside the model overflows, or its logarithm is infinite, before the tail can be "
    "read. Write it stably, with jax.nn.softplus, sigmoid, log_sigmoid or log_softmax, or keep a "
    "logarithm's argument away from 0."
)
_NOT_LEVEL = (
    "The slope has not levelled off where the chains end. That is the mark of a logarithmic "
    "or oscillating factor, or of a limit that only huge weights reach; a larger input brings that "
    "nearer."
)


def read_tail(ascent: Ascent) -> TailProbe:
    path = pd.DataFrame(ascent.heights, pd.Index(ascent.k, name="k")).rename_axis(columns="chain")
    if ascent.hidden_by_overflow:
        return TailProbe.unresolved(_OVERFLOWS_INSIDE, path=path)
    if ascent.growth.explodes:
        reason = "The unit outgrows every power of the prior's energy, so no Weibull tail holds it."
        return TailProbe(beta=0.0, se=0.0, resolved=True, reason=reason, path=path)
    if ascent.pole_order > 0:
        reason = "The unit has a pole, such as a division by 0, so its higher moments are infinite."
        return TailProbe(beta=0.0, se=0.0, resolved=True, reason=reason, path=path)
    if len(path) < _WINDOW + 3:
        return TailProbe.unresolved(
            "The unit overflows or is NaN before its tail can be read. Probe an earlier site, or "
            "look for an exp or a root that could be written more stably.",
            path=path,
        )
    if math.isnan(ascent.pole_order):
        return TailProbe.unresolved(
            "The unit has a spike too sharp for float64, such as a logarithm at 0. "
            "Probe a site before it, or keep its argument away from 0.",
            path=path,
        )
    if ascent.hidden_by_gate:
        return TailProbe.unresolved(HIDDEN_BY_GATE, path=path)
    k_range = float(ascent.k[-_WINDOW - 1]), float(ascent.k[-1])
    theta, se, objection = _slope(ascent)
    if objection:
        return TailProbe.unresolved(objection, k_range=k_range, path=path)
    read = f"from k = {k_range[0]:.0e} to {k_range[1]:.0e}"
    return TailProbe(
        beta=1 / theta if theta else math.inf,
        se=se / theta**2 if theta else 0.0,
        resolved=True,
        reason=f"The chains agree on {'this slope' if theta else 'a bound'} {read}.",
        k_range=k_range,
        path=path,
    )


def _slope(ascent: Ascent) -> tuple[float, float, str | None]:
    """θ, its error, and any reason not to believe it."""
    steps = np.diff(ascent.heights, axis=0) / np.diff(np.log(ascent.k))[:, None]
    # Medians, because a chain that finds a better mode of the same slope jumps.
    slopes = np.median(steps[-_WINDOW:], axis=0)
    theta, far = float(np.median(slopes)), ascent.growth.theta
    flat = abs(theta) < _FLAT
    tolerance = _FLAT if flat else _AGREEMENT * theta
    agreeing = np.abs(slopes - theta) < tolerance
    leader = slopes[ascent.heights[-1].argmax()]
    if agreeing.sum() < _QUORUM or leader > theta + 3 * tolerance:
        return theta, math.nan, "The chains disagree on the slope. Try effort=4."
    if far > (_FLAT_RAY if flat else theta + tolerance):
        return theta, math.nan, _HEAVIER_BEYOND
    if flat:
        return 0.0, 0.0, None
    # Rays are a lower bound only, unless the coordinates are Gaussian and the chains lie on rays.
    gaussian = ascent.chains.unit.placement.gaussian
    drift = theta - float(np.median(steps[-_WINDOW - 2 : -2, agreeing]))
    # A slope that settles like 1/log k has ten times its last change still to go.
    bias = math.hypot(drift, theta - far) if gaussian else 10 * drift
    se = math.hypot(np.std(slopes[agreeing], ddof=1) / math.sqrt(agreeing.sum()), bias)
    return theta, se, _NOT_LEVEL if se > _LARGEST_ERROR * theta else None
