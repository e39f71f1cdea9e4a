"""`Source`: where a model's latent values come from. A fit is a subclass, in `posterior/`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from bnnprior.arguments import Group
from bnnprior.draws.strays import cautions_on
from bnnprior.findings import Finding
from bnnprior.graph.cautions import about
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node
from bnnprior.graph.trace import Tracer, trace_model


@dataclass(frozen=True)
class Training:
    """What is known of a fit's training data and its model.

    Attributes:
        fit: The call that holds the training data, if one is known.
        doubt: A sign that the model is not the fit's, as a warning.
        other_model: Why the model may not be the fit's, so that nothing may rest on its density.
        is_held_out: The call has observations, but the fit had others.
    """

    fit: ModelCall | None = None
    doubt: Finding | None = None
    other_model: Finding | None = None
    is_held_out: bool = False


@dataclass(frozen=True)
class StoredValues:
    """Latent values that exist already.

    Attributes:
        arrays: By site, with the shape `(chain, draw, ...)`.
        kept: The draws of each chain that are used.
    """

    arrays: Mapping[str, np.ndarray]
    kept: slice = field(default_factory=lambda: slice(None))

    @property
    def chains(self) -> int:
        return len(next(iter(self.arrays.values())))

    @property
    def length(self) -> int:
        """The number of draws in each chain, kept or not."""
        return next(iter(self.arrays.values())).shape[1]

    @property
    def draws(self) -> int:
        return self.chains * len(range(self.length)[self.kept])

    def thinned(self, most: int) -> "StoredValues":
        """Every so many draws, to leave at most `most` in all, or else one of each chain."""
        return replace(self, kept=slice(None, None, -(-self.length // max(most // self.chains, 1))))

    def at(self, site: str, numbers: np.ndarray, count: int) -> np.ndarray:
        """These of `count` draws, which are spread evenly over one chain after the other."""
        chain, draw = np.divmod(numbers * self.draws // count, self.draws // self.chains)
        return self.arrays[site][:, self.kept][chain, draw]


class Source:
    """The prior, from which each latent value is drawn anew.

    Attributes:
        prior: The source of the same model before any fit.
        is_drawn: It has as many draws as are asked for, and any rewrite may change how.
        diverging: By chain and draw, if a sampler kept that record.
    """

    group: Group = "prior"
    is_drawn = True
    diverging: np.ndarray | None = None

    def __init__(self, trace: Tracer = trace_model) -> None:
        self.prior, self.training, self._trace = self, Training(), trace
        self._graphs: dict[int, tuple[ModelCall, Graph]] = {}  # the call keeps its id in use

    def graph(self, call: ModelCall) -> Graph:
        """The call's graph with latent sites from this source. Each call is traced once."""
        if id(call) not in self._graphs:
            self._graphs[id(call)] = call, self._trace(call)
        return self._graphs[id(call)][1]

    def as_fitted(self, call: ModelCall) -> Graph:
        """A graph of the call in which the model's own sites have their densities."""
        return self.graph(call)

    def name_of(self, call: ModelCall) -> str:
        return call.name

    def require(self, nodes: Sequence[Node]) -> None:
        """Raise a ValueError if it lacks a latent site behind these nodes of one of its graphs."""

    def gives(self, node: Node) -> bool:
        with suppress(ValueError):
            self.require([node])
            return True
        return False

    def stored_values(self, nodes: Iterable[Node]) -> StoredValues | None:
        """The values of the latent sites behind these nodes, unless they are to be drawn."""
        return None

    def examine(self, call: ModelCall, sites: Sequence[Site]) -> list[Finding]:
        """What the user must hear of its draws of these sites. It raises if they would be wrong."""
        return about(sites, cautions_on(self.graph(call), sites))
