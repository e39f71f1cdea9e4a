"""Whether a learned scale can be integrated once its model's densities are raised to powers.

A site of n values with the scale σ has the density σ⁻ⁿ f(w/σ), whose power τ integrates to
σ^(n(1 - τ)). If σ's own density goes as σ^a at 0 or at infinity, the marginal there goes as
σ^(aτ + n(1 - τ)). So the temperature 1/τ must lie above (n - a)/(n + 1) at 0, and below it at
infinity.

The exponents are measured: with the same random key, a scaled site's log density changes by just
-n log σ. That sees through precisions, variances, products and deeper levels alike.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.ops.provenance import eval_provenance

from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.family import Family

_LOGS = np.log([1e8, 1e10, 1e12])
_MOST_ELEMENTS = 8


class Divergence(NamedTuple):
    """Where tempering makes a prior improper.

    Attributes:
        limit: The factor on the temperatures at which the integral just diverges.
    """

    site: str
    scaled: list[str]
    at_zero: bool
    limit: float


def divergences(model: Callable[[], Any], powers: Mapping[str, float]) -> Iterator[Divergence]:
    """`powers` has those of the latent sites. The model must be out of other handlers' sight."""

    def sites(value: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
        run = handlers.substitute(handlers.seed(model, 0), substitute_fn=value)
        trace = handlers.trace(run).get_trace()
        return {name: site for name, site in trace.items() if site["type"] == "sample"}

    def latent() -> dict[str, Any]:
        return {name: s["value"] for name, s in sites(lambda _: None).items() if name in powers}

    def at(**values: Any) -> tuple[dict[str, Any], list[Any]]:
        found = sites(lambda site: values.get(site["name"]))
        return _log_densities(found), [_shapes(found[name]) for name in shapes]

    shapes = jax.eval_shape(latent)
    parents, behind_shapes = eval_provenance(at, **shapes)
    children = {name: [c for c in parents if c != name and name in parents[c]] for name in shapes}
    # A site without children is data, or waits for some. Data may hold in a scale that they read.
    watched = [name for name in shapes if children[name]]
    scales = [name for name in watched if {*children[name]} <= {*watched}]
    scales = [n for n in scales if not any(n in each for each in jax.tree.leaves(behind_shapes))]

    @jax.jit
    def moved(which: int, element: int, value: float) -> jax.Array:
        def drawn_and_moved(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or site["name"] not in scales:
                return None
            drawn = site["fn"](*site["args"], **site["kwargs"])
            is_moved = jnp.arange(drawn.size).reshape(drawn.shape) == element
            return jnp.where(is_moved & (scales.index(site["name"]) == which), value, drawn)

        terms = _log_densities(sites(drawn_and_moved))
        return jnp.stack([terms[name] for name in watched])

    for which, name in enumerate(scales):
        elements = np.unique(np.linspace(0, shapes[name].size - 1, _MOST_ELEMENTS).astype(int))
        for element, sign in product(elements, (-1, 1)):
            logs = sign * _LOGS
            terms = np.array([moved(which, element, value) for value in np.exp(logs)], float)
            slopes = _exponents(terms, logs)
            tempered = slopes @ [powers[each] for each in watched]
            rest = slopes.sum() - slopes[watched.index(name)] - 1
            if sign * (tempered - rest) >= -1e-6 and tempered * rest > 0:
                yield Divergence(name, children[name], sign < 0, tempered / rest)


def _log_densities(sites: Mapping[str, Any]) -> dict[str, Any]:
    return {name: site["fn"].log_prob(site["value"]).sum() for name, site in sites.items()}


def _shapes(site: dict[str, Any]) -> Any:
    """What its density depends on other than through a location and a scale."""
    law = unwrap(site["fn"])
    family = Family.of(law)
    if family.place or family.elliptical:
        return [getattr(law, name, 0.0) for name in (*family.shapes, "df")]
    return jax.tree.leaves(law)


def _exponents(terms: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """NaN for a density that is no power there, as a log-normal is not."""
    with np.errstate(invalid="ignore"):
        near, far = np.diff(terms, axis=0) / np.diff(logs)[:, None]
        return np.where(np.abs(near - far) < 1e-3 * (1 + np.abs(far)), near.round(5), np.nan)
