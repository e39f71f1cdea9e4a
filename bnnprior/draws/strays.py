"""Draws that leave their prior's support, as NumPyro's do far into a truncated tail."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.findings import Finding
from bnnprior.graph.cautions import cautions_of
from bnnprior.graph.keys import draw_words, seed_words, site_key
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, evaluate, sources_behind
from bnnprior.graph.programs import compiled
from bnnprior.priors.anatomy import (
    WRAPPERS,
    class_of,
    laws_in,
    parameters_of,
    replace_parameters,
    unwrap,
)
from bnnprior.priors.family import Family
from bnnprior.priors.limits import ends_of

_VALUES, _MOST_DRAWS, _ROUNDING = 100_000, 1000, 1e-6
_SAFE = (
    dist.BernoulliLogits,
    dist.BernoulliProbs,
    dist.CategoricalLogits,
    dist.CategoricalProbs,
    dist.Delta,
)


def cautions_on(graph: Graph, sites: Sequence[Site]) -> list[Finding]:
    """Where the prior's draws may not be of the prior that a fit would use."""
    return [*cautions_of(graph), *_stray_draws(graph, sites)]


def _stray_draws(graph: Graph, sites: Sequence[Site]) -> Iterator[Finding]:
    """Cautions on these sites' priors, from a few draws of the latent sites behind them."""
    behind = sources_behind(site.node for site in sites)
    suspects = [
        site
        for name, site in graph.sites.items()
        if name in behind and _may_stray(unwrap(site.distribution))
    ]
    if not suspects:
        return
    size = sum(site.node.size for name, site in graph.sites.items() if name in behind)
    words = draw_words(seed_words(0), np.arange(np.clip(_VALUES // max(size, 1), 1, _MOST_DRAWS)))
    drawn = compiled(jax.vmap(lambda key: [_strays(site, key) for site in suspects]))(words)
    for site, parts in zip(suspects, jax.device_get(drawn), strict=True):
        for law, (values, outside) in zip(_unsafe(site.distribution), parts, strict=True):
            if outside.any():
                percent, kind, value = 100 * outside.mean(), type(law).__name__, values[outside][0]
                yield Finding("prior.strays", site.name, percent=percent, law=kind, value=value)
                break


def _may_stray(law: dist.Distribution) -> bool:
    """The others draw by formulas that cannot, so they are spared a compilation."""
    return not Family.of(law).place and class_of(law) not in _SAFE


def _unsafe(prior: dist.Distribution) -> list[dist.Distribution]:
    """The prior, and its parts that may stray: a transform or a mixture would hide that."""
    whole, *parts = laws_in(unwrap(prior))
    return [
        whole,
        *(part for part in parts if _may_stray(part) and class_of(part) not in (*WRAPPERS, None)),
    ]


def _strays(site: Site, key: jax.Array) -> list[tuple[jax.Array, jax.Array]]:
    """A draw of each unsafe law, and where it is no number or outside the limits."""
    parameters = [node for node in parameters_of(site.distribution, Node) if node.is_random]
    value, *drawn = evaluate([site.node, *parameters], key=key)
    known = dict(zip(parameters, drawn, strict=True))
    prior = replace_parameters(
        site.distribution, Node, lambda node: known[node] if node.is_random else node.constant
    )
    whole, *parts = _unsafe(prior)
    of_parts = (_outside(part, part.sample(site_key(key, 0))) for part in parts)
    return [_outside(whole, value), *of_parts]


def _outside(law: dist.Distribution, value: jax.Array) -> tuple[jax.Array, jax.Array]:
    low, high = map(jnp.asarray, ends_of(law.support))
    if class_of(law) is dist.MixtureSameFamily:  # it has limits for each component
        low, high = low.min(), high.max()
    inside = (value >= low - _ROUNDING * abs(low)) & (value <= high + _ROUNDING * abs(high))
    return jnp.broadcast_to(value, inside.shape), ~inside
