"""The posterior predictive density of observations that the fit did not see."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.nodes import as_node
from bnnprior.graph.scans import without_steps
from bnnprior.predictive.fitted import Fitted
from bnnprior.predictive.stream import Stream
from bnnprior.sampling.densities import log_likelihoods

_MOST_WORK = 2e9  # in normal draws


class HeldOut(NamedTuple):
    """Attributes:
    densities: For each observation, the log of its likelihood's mean over the draws.
    """

    densities: np.ndarray
    data: np.ndarray
    doubt: str


def held_out(subject: Fitted, training: ModelCall, draws: int, seed: Any) -> HeldOut | None:
    """None if the subject observes nothing, or only at inputs that it was trained on."""
    graph, x, trained = subject.graph, subject.call.input, training.input
    usable = {each.name for each in subject.outcomes if each.data is not None and not each.fault}
    sites = [name for name in graph.observed if without_steps(name) in usable]
    if not sites or x is None or trained is None or not x.ndim or not trained.ndim:
        return None
    known = {row.tobytes() for row in trained.astype(np.float32)}
    seen = sum(row.tobytes() in known for row in x.astype(np.float32))
    if seen == len(x):
        return None
    nodes = [node for name, node in sorted(log_likelihoods(graph).items()) if name in usable]
    stream = Stream(subject, nodes, np.arange(subject.rows))
    if draws * stream.price.work > _MOST_WORK:
        raise ValueError("it would take long, so pass fewer rows")
    total: Any = -np.inf
    counts: Any = False
    for at, chunk in stream.run(draws, seed):
        values = np.concatenate([chunk[node].reshape(at.stop - at.start, -1) for node in nodes], 1)
        total = np.logaddexp(total, special.logsumexp(values, axis=0))
        counts = counts | values.any(0)  # what a mask hides has 0 in every draw
    data = np.concatenate([np.ravel(as_node(graph.values[name]).constant) for name in sites])
    doubt = f"{seen:,} of the {len(x):,} held-out inputs are also training inputs." * bool(seen)
    return HeldOut(total[counts] - np.log(draws), data.astype(float), doubt)
