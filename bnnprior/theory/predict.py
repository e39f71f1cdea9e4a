"""`predict_tails`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax

from bnnprior.arguments import Group, Index, Side, check_group, check_side, element_of, site_names
from bnnprior.graph.cautions import NOTHING_OBSERVED, about, cautions_of, warn, why_unbounded
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.trace import trace_model
from bnnprior.priors.tail import Tail
from bnnprior.theory.fact import Unknown
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.rules.table import whole


def predict_tails(
    model: Callable[..., Any],
    *args: Any,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    side: Side = "both",
    group: Group = "prior",
    model_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Tail]:
    """The tail that theory gives each unit site, in model order. Nothing is sampled.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        sites: Only these sites, latent ones included.
        index: One element of each site. Without it the `Tail` holds for all of them, so that with
            a zero row in a batch it is a bound.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        group: `"posterior"` gives a bound that holds after the data in the model's arguments.
    """
    check_side(side)
    check_group(group)
    graph = trace_model(ModelCall.of(model, args, model_kwargs))
    chosen = graph.select(site_names(sites))
    if group == "prior":
        graph.require_proper(chosen)
        warn(about(chosen, cautions_of(graph)))
        return tails_in(graph, chosen, index, side)
    if not graph.observed:
        raise ValueError(NOTHING_OBSERVED)
    doubt, tails = why_unbounded(graph, graph.observed), tails_in(graph, chosen, index, side)
    return {site: after_data(tail, doubt) for site, tail in tails.items()}


def tails_in(graph: Graph, sites: list[Site], index: Index, side: Side) -> dict[str, Tail]:
    read = Interpreter(graph)

    def tail(site: Site) -> Tail:
        try:
            fact, shape = read.derivation(site.node), site.node.shape
        except Unknown as unknown:
            return Tail.unknown(str(unknown))
        if index is None:
            return whole(fact).tail(side)
        return fact.elements.at(shape, element_of(site.name, shape, index)).tail(side)

    with jax.enable_x64(True):
        return {site.name: tail(site) for site in sites}


def after_data(prior: Tail, why_unbounded: str) -> Tail:
    """A bounded likelihood keeps the posterior below a constant times the prior."""
    if why_unbounded:
        return Tail.unknown(f"the prior's tail need not bound the posterior's: {why_unbounded}")
    if prior.status == "unknown":
        return prior
    reason = f"the likelihood is bounded, so no heavier than the prior, where {prior.reason}"
    return Tail(prior.beta, "bound", reason)
