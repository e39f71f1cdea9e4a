"""The posterior predictive density of observations that the fit did not see."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy import special

from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.draws.densities import log_likelihoods
from bnnprior.findings import Finding
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, fixed
from bnnprior.graph.nodes import Node, as_node

_PARTS = 4


class Observed(NamedTuple):
    """What a score is of. Two can be compared only if these are equal.

    Attributes:
        discrete: How many of the values get a probability, and not a density.
    """

    data: np.ndarray
    discrete: int

    @classmethod
    def of(cls, graph: Graph) -> "Observed":
        sites = sorted(graph.observed.keys() - graph.factors.keys())
        values = [as_node(graph.values[name]) for name in sites]
        data = [np.ravel(value.constant) for value in values if not value.is_random]
        kinds = zip(values, (fixed(graph.observed[name]) for name in sites), strict=True)
        discrete = sum(value.size for value, law in kinds if value.size and law.is_discrete)
        return cls(np.concatenate([[], *data]).astype(float), discrete)


class HeldOut(NamedTuple):
    """How well a fit predicts observations that it did not see.

    Attributes:
        densities: For each observation, the log of its likelihood's mean over the draws.
        rows: The row of each, or −1 where it belongs to none.
        sampling_error: That of their mean, from the differences between quarters of the draws.
    """

    densities: np.ndarray
    observed: Observed
    doubt: Finding | None
    rows: np.ndarray
    sampling_error: float

    @property
    def seen_share(self) -> float:
        """The share of the rows that are also training rows."""
        return self.doubt.figures["seen"] / self.doubt.figures["total"] if self.doubt else 0.0


def held_out(subject: Subject, training: ModelCall, draws: int, seed: Any) -> HeldOut | None:
    """None if the subject observes nothing. Raises ValueError where there is no score for it."""
    terms = log_likelihoods(subject.graph)
    if not terms:
        return None
    for outcome in subject.prior.outcomes:
        if fault := subject.fault_in(outcome):
            raise ValueError(str(fault))
    new, old = _fingerprints(subject.call, subject.rows), _fingerprints(training)
    # Where training rows repeat each other, as in a designed experiment, new ones do so by chance.
    seen = int(np.isin(new, old).sum()) if 2 * len(np.unique(old)) > len(old) else 0
    if len(new) and (seen == len(new) or np.array_equal(np.sort(new), np.sort(old))):
        raise ValueError("these rows are training data")
    nodes = [node for _, node in sorted(terms.items())]
    stream = Stream(subject, nodes, np.arange(subject.rows))
    if draws * stream.price.work > training.budget.fit_group:
        raise ValueError("it would take long, so pass fewer rows or a larger budget")
    totals = np.full((_PARTS, sum(node.size for node in nodes)), -np.inf)
    counts: Any = False
    for at, chunk in stream.run(draws, seed):
        values = np.concatenate([chunk[node].reshape(at.stop - at.start, -1) for node in nodes], 1)
        parts = np.arange(at.start, at.stop) * _PARTS // draws  # with four chains, each is one
        for part in np.unique(parts):
            totals[part] = np.logaddexp(totals[part], special.logsumexp(values[parts == part], 0))
        counts = counts | values.any(0)  # what a mask hides has 0 in every draw
    total = special.logsumexp(totals, 0)
    counts &= ~np.isnan(total) if subject.call.has_masks else True
    rows = np.concatenate([_rows_of(node, subject.rows) for node in nodes])
    doubt = Finding("score.seen_rows", seen=seen, total=len(new)) if seen else None
    error = _jackknife(totals[:, counts])
    return HeldOut(
        total[counts] - np.log(draws), Observed.of(subject.graph), doubt, rows[counts], error
    )


def _rows_of(term: Node, rows: int) -> np.ndarray:
    if rows not in term.shape:
        return np.full(term.size, -1)
    return np.indices(term.shape)[term.shape.index(rows)].ravel()


def _jackknife(totals: np.ndarray) -> float:
    without_each = [special.logsumexp(np.delete(totals, i, 0), 0).mean() for i in range(_PARTS)]
    with np.errstate(invalid="ignore"):
        return float(np.sqrt(_PARTS - 1) * np.std(without_each))


def is_same_call(first: ModelCall, second: ModelCall) -> bool:
    """Whether the arrays that they share hold the same values, as when one only lacks y."""
    pairs = [*zip(_arrays(first), _arrays(second), strict=False)]
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)


def _arrays(call: ModelCall) -> list[np.ndarray]:
    leaves = jax.tree.leaves((call.args, call.kwargs))
    return [np.asarray(leaf) for leaf in leaves if getattr(leaf, "ndim", 0)]


def _fingerprints(call: ModelCall, rows: int | None = None) -> np.ndarray:
    """A number for each row of all the arguments that have rows, in the precision of a fit."""
    arrays = _arrays(call)
    rows = rows or (len(arrays[0]) if arrays else 0)
    parts = [array.reshape(rows, -1) for array in arrays if len(array) == rows]
    frames = [pd.DataFrame(p.astype(np.float32) if p.dtype.kind in "biuf" else p) for p in parts]
    if not frames:
        return np.empty(0, np.uint64)
    table = pd.concat(frames, axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()
