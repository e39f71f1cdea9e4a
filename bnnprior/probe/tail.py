"""`probe_tail`: θ = 1/β is the slope of E log|g| against log k, under the prior tilted by |g|^k."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.arguments import Group, Index, Side, check_group, check_side
from bnnprior.graph.cautions import warn
from bnnprior.graph.inputs import ModelCall
from bnnprior.probe.ladder import HIDDEN_BY_GATE, RUNGS, Ascent, NoStart, climb
from bnnprior.probe.posterior import probe_posterior
from bnnprior.probe.result import TailProbe
from bnnprior.probe.running import check_effort, generator, progress_bar
from bnnprior.probe.unit import Unit

_WINDOW = 4  # the slope is read over this many steps between rungs: two decades of k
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


def probe_tail(
    model: Callable[..., Any],
    *args: Any,
    site: str,
    seed: Any = 0,
    index: Index = None,
    side: Side = "both",
    group: Group = "prior",
    fit_args: Sequence[Any] | None = None,
    fit_kwargs: Mapping[str, Any] | None = None,
    effort: float = 1,
    progress: bool = True,
    model_kwargs: Mapping[str, Any] | None = None,
) -> TailProbe:
    """Measure a unit's β under the prior, or under the posterior given the training data.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        site: A deterministic or latent site that depends on continuous latent sites only.
        seed: An int or a JAX key.
        index: The element of the site, the first by default.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        group: Under `"prior"`, observed sites and factors have no effect, and a warning names
            each factor on the weights. `"posterior"` keeps them.
        fit_args: With `fit_kwargs`, the training data, if the unit is wanted at other inputs.
        effort: Work this many times longer, for a probe that comes back unresolved.
        progress: Show a progress bar on stderr.
    """
    rng, effort = generator(seed), check_effort(effort)
    check_group(group)
    check_side(side)
    call = ModelCall.of(model, args, model_kwargs)
    fit = call.fitted_on(fit_args, fit_kwargs)

    def under_prior() -> TailProbe:
        unit = Unit.of(call, site, index, side)
        warn(unit.placement.cautions if group == "prior" else [], stacklevel=3)
        with progress_bar(site, len(RUNGS), progress) as bar:
            try:
                return read_tail(climb(unit, rng, effort, bar.update))
            except NoStart as error:
                return TailProbe.unresolved(str(error))

    if group == "posterior":
        return probe_posterior(call, fit or call, site, index, side, rng, effort, under_prior)
    if fit is not None:
        raise ValueError('fit_args and fit_kwargs are for a posterior. Add group="posterior".')
    return under_prior()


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
    if math.isnan(ascent.pole_order):
        return TailProbe.unresolved(
            "The unit has a spike too sharp for float64, such as a logarithm at 0. "
            "Probe a site before it, or keep its argument away from 0.",
            path=path,
        )
    if ascent.hidden_by_gate:
        return TailProbe.unresolved(HIDDEN_BY_GATE, path=path)
    if len(path) < _WINDOW + 3:
        return TailProbe.unresolved(
            "The unit overflows or is NaN before its tail can be read. Probe an earlier site, or "
            "look for an exp or a root that could be written more stably.",
            path=path,
        )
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


def _slope(ascent: Ascent) -> tuple[float, float, str]:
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
        return 0.0, 0.0, ""
    # Rays are a lower bound only, unless the coordinates are Gaussian and the chains lie on rays.
    gaussian = ascent.chains.unit.placement.gaussian
    drift = theta - float(np.median(steps[-_WINDOW - 2 : -2, agreeing]))
    # A slope that settles like 1/log k has ten times its last change still to go.
    bias = math.hypot(drift, theta - far) if gaussian else 10 * drift
    se = math.hypot(np.std(slopes[agreeing], ddof=1) / math.sqrt(agreeing.sum()), bias)
    return theta, se, _NOT_LEVEL if se > _LARGEST_ERROR * theta else ""
