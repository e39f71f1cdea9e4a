"""Whether a model treats each row by itself, as tried at one draw of its prior."""

from typing import NamedTuple

import numpy as np

from bnnprior.draws.densities import log_likelihoods
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import seed_words
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.trace import trace_model
from bnnprior.precision import float64

_TRIED = 64


class _Draw(NamedTuple):
    latent: list[np.ndarray]
    terms: dict[str, np.ndarray]

    @classmethod
    def of(cls, call: ModelCall) -> "_Draw":
        graph = trace_model(call)
        latent, terms = [site.node for site in graph.latent.values()], log_likelihoods(graph)
        with float64():
            values = [*map(np.asarray, evaluate([*latent, *terms.values()], key=seed_words(0)))]
        return cls(values[: len(latent)], dict(zip(terms, values[len(latent) :], strict=True)))


def sums_over_rows(call: ModelCall, rows: int) -> list[str] | None:
    """The observed sites whose log likelihood is a sum over the rows, each taken alone.

    None if a prior or another site depends on which rows there are, as under a lag or a batch norm.
    """
    some = np.unique(np.linspace(0, rows - 1, _TRIED).astype(int))
    try:
        both, *halves = (_Draw.of(call.at_rows(at, rows)) for at in (some, some[::2], some[1::2]))
    except Exception:  # a model may insist on all its rows
        return None
    if not all(all(map(_are_equal, both.latent, half.latent)) for half in halves):
        return None
    found = []
    for name, term in both.terms.items():
        first, second = (np.nansum(half.terms[name]) for half in halves)
        if _are_equal(np.nansum(term), first + second):
            found.append(name)
        elif not _are_equal(np.nansum(term), first):  # as for a second, fixed data set
            return None
    return found


def looks_ahead(call: ModelCall, rows: int) -> bool:
    """Whether a row's likelihood reads the y of later rows, as when the model centres y itself."""
    some = np.unique(np.linspace(0, rows - 1, _TRIED).astype(int))
    given, half = call.at_rows(some, rows), len(some) // 2
    changed = call.at_rows(np.resize(some[:half], len(some)), rows)
    if given.input is not None:
        changed = changed.with_input(given.input)
    before, after = _Draw.of(given).terms, _Draw.of(changed).terms
    by_row = (name for name, term in before.items() if term.shape[:1] == some.shape)
    return not all(_are_equal(before[name][:half], after[name][:half]) for name in by_row)


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    same_shape = np.shape(first) == np.shape(second)
    return same_shape and np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
