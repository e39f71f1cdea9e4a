"""`predict_tails`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bnnprior.arguments import Group, Index, Side, check_group, check_side, site_names
from bnnprior.graph.cautions import about, cautions_of, warn, without_draws
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.likelihoods import NOTHING_OBSERVED
from bnnprior.graph.trace import trace_model
from bnnprior.priors.tail import Tail
from bnnprior.tails.theory import tails_in
from bnnprior.tails.theory_after_data import AfterData


def predict_tails(
    model: Callable[..., Any],
    *args: Any,
    sites: str | Iterable[str] | None = None,
    index: Index = None,
    side: Side = "both",
    group: Group = "prior",
    model_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Tail]:
    """The tail that theory gives each unit site, in model order. Nothing is estimated.

    Args:
        model: Any NumPyro model; `*args` and `model_kwargs` go to it.
        sites: Only these sites, latent ones included.
        index: One element of each site. Without it the `Tail` holds for all of them, so that with
            a zero row in a batch it is a bound.
        side: `"both"` (magnitudes), `"left"` or `"right"`.
        group: `"posterior"` gives the tails after the data in the model's arguments.
    """
    check_side(side)
    check_group(group)
    graph = trace_model(ModelCall.of(model, args, model_kwargs))
    chosen = graph.select(site_names(sites))
    if group == "prior":
        graph.require_proper(chosen)
        warn(about(chosen, cautions_of(graph)))
        reasons = {site.name: without_draws(graph, site.node) for site in chosen}
        tails = tails_in(graph, [s for s in chosen if not reasons[s.name]], index, side)
        return {
            name: Tail.unknown(str(why)) if why else tails[name] for name, why in reasons.items()
        }
    if not graph.observed:
        raise ValueError(NOTHING_OBSERVED)
    after, tails = AfterData(graph, graph.observed), tails_in(graph, chosen, index, side)
    return {site.name: after.tail(site, tails[site.name], graph) for site in chosen}
