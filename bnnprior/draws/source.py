"""Units computed afresh from a posterior's weights."""

from typing import Any

import jax
import numpy as np

from bnnprior.draws.posterior.guides import guided, parameters_in
from bnnprior.draws.posterior.mismatch import extra_sites, note_on_extra_sites
from bnnprior.draws.posterior.reach import require_reached
from bnnprior.draws.posterior.reading import Reading
from bnnprior.draws.posterior.trained import require_trained
from bnnprior.draws.sampler import Sampler
from bnnprior.graph.indices import index_fault
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, ancestors, evaluate


class PosteriorSampler(Sampler):
    """A sampler whose latent values come from a fit.

    Attributes:
        doubts: What the user must hear of.
    """

    group = "posterior"
    doubts: list[str]

    def _take_note(self, untrained: list[str], *doubts: str) -> None:
        """`untrained` are the parameters behind the units that the posterior has no value for."""
        require_trained(untrained)
        if fault := index_fault([*(s.node for s in self.sites), *self.graph.read_by_its_density]):
            raise ValueError(fault)
        self.doubts = [*filter(None, doubts)]
        self.note = " ".join(self.doubts)


class GuideSampler(PosteriorSampler):
    def __init__(
        self,
        call: ModelCall,
        sites: list[str] | None,
        posterior: Any,
        fit: ModelCall | None = None,
        declared: Graph | None = None,
        shortcut: bool = True,
    ) -> None:
        under_guide, graph, extra, untrained = guided(call, posterior, sites, fit, declared)
        super().__init__(under_guide, graph, sites, shortcut)
        self._take_note(untrained, note_on_extra_sites(extra))
        self.params = parameters_in(posterior[1])


class StoredSampler(PosteriorSampler):
    """Only latent sites are read. Units that were stored with them belong to the fit's inputs.

    Attributes:
        draws: How many there are over all chains, after thinning them evenly to at most `most`,
            or to one a chain.
        kept: Which those are, of the `length` in each chain.
    """

    def __init__(
        self,
        call: ModelCall,
        graph: Graph,
        sites: list[str] | None,
        reading: Reading,
        most: int | None = None,
    ) -> None:
        """`graph` is that of the call under the `reading`."""
        super().__init__(call, graph, sites, shortcut=False)
        self.reading, stored = reading, reading.stored
        self.stored, self.exchangeable = stored, set()  # a chain need not visit every permutation
        units = [site.node for site in self.sites]
        require_reached(units)
        self._latent = {n.params["site"]: n for n in ancestors(units) if n.op == "sample"}
        if not self._latent:
            raise ValueError("These sites depend on no latent site, so they have no posterior.")
        arrays = stored.of_sites({name: node.shape for name, node in self._latent.items()})
        if not any(array.any() for array in arrays.values()) and arrays[min(arrays)].shape[1] > 1:
            raise ValueError(
                "Every draw of this posterior is exactly 0, as they are after MCMC.warmup alone. "
                "Call the sampler's run method, and take its draws then."
            )
        self._take_note(
            reading.untrained(self.graph, units),
            note_on_extra_sites(extra_sites(stored.arrays, self.graph, reading.trained.used)),
            reading.note_on_order(self.graph, self._latent),
        )
        self.chains, length = next(iter(arrays.values())).shape[:2]
        step = -(-length // max((most or length * self.chains) // self.chains, 1))
        kept = self.kept = slice(None, None, step)
        self.length = length
        self.draws = self.chains * len(range(length)[kept])
        self._arrays = {
            name: array[:, kept].reshape(self.draws, *array.shape[2:])
            for name, array in arrays.items()
        }
        if stored.diverging is not None:
            self.diverging = np.asarray(stored.diverging)[:, kept]

    def _program(self, outputs: list[Node]) -> Any:
        def one_draw(words: jax.Array, *values: jax.Array) -> list[jax.Array]:
            return evaluate(outputs, dict(zip(self._latent, values, strict=True)), words)

        types = [jax.ShapeDtypeStruct(node.shape, node.dtype) for node in self._latent.values()]
        return jax.make_jaxpr(one_draw)(KEY_WORDS, *types)

    def _arguments(self, numbers: np.ndarray) -> list[np.ndarray]:
        return [self._arrays[name][numbers].astype(n.dtype) for name, n in self._latent.items()]
