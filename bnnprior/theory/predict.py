"""`predict_tails`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax

from bnnprior.arguments import Index, Side, check_side, element_of, site_names
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import Site, trace_model
from bnnprior.priors.tail import Tail
from bnnprior.theory.interpreter import Interpreter
from bnnprior.theory.law import Unknown
from bnnprior.theory.rules.table import whole


def predict_tails(
    model: Callable[..., Any],
    *args: Any,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    side: Side = "both",
    model_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Tail]:
    """The tail that theory gives each unit site, in model order. Nothing is sampled.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        sites: Only these sites, latent ones included.
        index: One element of each site. Without it the `Tail` holds for all of them, so that with
            a zero row in a batch it is a bound.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
    """
    check_side(side)
    graph = trace_model(ModelCall.of(model, args, model_kwargs))
    chosen, read = graph.select(site_names(sites)), Interpreter(graph)

    def tail(site: Site) -> Tail:
        try:
            law, shape = read.derivation(site.node), site.node.shape
        except Unknown as unknown:
            return Tail.unknown(str(unknown))
        if index is None:
            return whole(law).tail(side)
        return law.elements.at(shape, element_of(site.name, shape, index)).tail(side)

    with jax.enable_x64(True):
        return {site.name: tail(site) for site in chosen}
