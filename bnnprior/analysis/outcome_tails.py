"""The tail of what a prior predicts, by theory."""

import math
from dataclasses import replace

import numpyro.distributions as dist
import pandas as pd

from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.flatten import sample_node
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, sources_behind
from bnnprior.graph.outcomes import FIRST_STREAM, Outcome
from bnnprior.graph.rewrites.cut import cut
from bnnprior.graph.rewrites.sites import standardised
from bnnprior.priors.anatomy import class_of, parameters_of
from bnnprior.priors.family import Family
from bnnprior.priors.tail import Tail
from bnnprior.tails.theory import tails_in


def outcome_tails(subject: Subject) -> pd.DataFrame:
    """The tail of each outcome's first value, by theory."""
    rows = {}
    for outcome in subject.outcomes:
        tail = _tail(subject.graph, outcome)
        rows[outcome.name] = tail.beta, tail.status, tail.tail_index or math.nan, tail.reason
    return pd.DataFrame(rows.values(), [*rows], ["theory", "status", "tail_index", "theory_reason"])


def _tail(graph: Graph, outcome: Outcome) -> Tail:
    name, law, node = outcome.name, outcome.law, outcome.drawn
    if outcome.classes:
        return Tail(math.inf, reason="a class")
    is_count = class_of(law) is dist.Poisson and isinstance(law.rate, Node)
    if is_count:
        graph = graph.only({name: law.rate})
    elif Family.of(law).is_location_scale and node.op == "outcome" and not law.event_dim:
        site = Site(name, sample_node(name, node), law, stream=FIRST_STREAM - 1)
        site.node.sources |= sources_behind(parameters_of(law, Node))
        graph = standardised(
            replace(graph, sites=graph.sites | {name: site}).only({name: site.node})
        )
    else:
        return Tail.unknown(f"no rule for a {type(law).__name__} outcome")
    graph = cut(graph, {name: (range(1),) * len(graph.outputs[name].shape)})
    tail = tails_in(graph, graph.select([name]), 0, "both")[name]
    if is_count and tail.beta > 1:  # a count has its rate's tail only if that is the heavier one
        tail = Tail(1, "bound", "a Poisson count whose rate is lighter than an exponential")
    return tail
