"""How far an input must move before the network's output there is another."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special, stats

from bnnprior.analysis.survey.new_inputs import ANCHORS, POINTS, STEPS, NewInputs
from bnnprior.analysis.survey.stream import Stream
from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.nodes import Node
from bnnprior.graph.predictors import predictors_of
from bnnprior.graph.rewrites.knobs import Settings, Shapes

_CORRELATION = 0.6  # a Gaussian kernel has it at its own length scale
_FEWEST_DRAWS, _MOST_DRAWS, _FEWEST_ANCHORS = 32, 500, 8


class LengthScale:
    """Of the output behind one outcome. Raises ValueError where that cannot be measured."""

    def __init__(
        self, new: NewInputs, data: Subject, name: str, knobs: Shapes | None = None
    ) -> None:
        own = new.subject
        subject, self._node = new.as_at_the_data(own, _output(own, name), data, _output(data, name))
        for anchors in (ANCHORS, _FEWEST_ANCHORS):
            rows = POINTS + ANCHORS * np.arange(len(STEPS) + 1)[:, None] + np.arange(anchors)
            self._stream = Stream(subject, [self._node], rows.ravel(), knobs)
            self._draws = min(
                int(data.call.budget.length_scale / self._stream.price.work), _MOST_DRAWS
            )
            if self._draws >= _FEWEST_DRAWS and self._stream.axes[self._node] is not None:
                return
        raise ValueError("the model is too large")

    @classmethod
    def of(
        cls, new: NewInputs | None, data: Subject, name: str, knobs: Shapes | None = None
    ) -> "LengthScale | None":
        """None where it cannot be measured."""
        with suppress(ValueError):
            return cls(new, data, name, knobs) if new else None
        return None

    def measure(self, seed: Any, settings: Settings | None = None) -> float:
        """Correlations are of normal scores, so that a heavy tail does not decide them."""
        chunks = self._stream.run(self._draws, seed, settings)
        values = [self._stream.by_row(self._node, chunk[self._node])[..., 0] for _, chunk in chunks]
        scores = special.ndtri(stats.rankdata(np.concatenate(values), axis=0) / (self._draws + 1))
        scores = scores.reshape(self._draws, len(STEPS) + 1, -1)
        scores -= scores.mean(0)
        with np.errstate(all="ignore"):
            scores /= np.linalg.norm(scores, axis=0)
        varies = np.isfinite(scores[0, 0])
        if not varies.any():
            return math.nan
        pairs = np.nan_to_num(scores[:, 1:, varies]) * scores[:, :1, varies]
        return _crossing(pairs.sum(0).mean(-1))


def _output(subject: Subject, name: str) -> Node:
    """What the likelihood's location is made from, before any link function."""
    outcome = next((each for each in subject.outcomes if each.name == name), None)
    layers = subject.layers.values()
    weights = {site for at in layers for site in (at.weight_site, at.bias_site) if site}
    ends = [outcome.expected or outcome.drawn] if outcome else []
    heads = (
        [subject.layers[head].product for head in subject.outputs_of(outcome)] if outcome else []
    )
    for node in predictors_of(ends, weights, subject.rows):
        if any(head.sources <= node.sources for head in heads):
            return node
    raise ValueError("no layer has a value for each input")


def _crossing(correlations: np.ndarray) -> float:
    """Infinite if the correlation never falls that far, and 0 if it has at the first step."""
    if not len(below := np.flatnonzero(correlations < _CORRELATION)):
        return math.inf
    if not below[0]:
        return 0.0
    pair = slice(below[0] - 1, below[0] + 1)
    # On these axes a Gaussian or an exponential kernel is a straight line.
    heights = np.log(-np.log(correlations[pair].clip(0.01, 1 - 1e-9)))
    return float(np.exp(np.interp(np.log(-np.log(_CORRELATION)), heights, np.log(STEPS[pair]))))
