"""Units computed afresh from a posterior's weights."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from bnnprior.arguments import site_names
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS
from bnnprior.graph.nodes import ancestors, evaluate
from bnnprior.posterior.guides import guided, is_guide
from bnnprior.posterior.mismatch import note_on_extra_sites
from bnnprior.posterior.stored import StoredDraws
from bnnprior.sampling.sampler import Sampler


class GuideSampler(Sampler):
    group = "posterior"

    def __init__(
        self, call: ModelCall, sites: list[str] | None, posterior: Any, fit: ModelCall | None
    ) -> None:
        under_guide, self.note = guided(call, posterior, sites, fit)
        super().__init__(under_guide, sites, shortcut=False)


class StoredSampler(Sampler):
    """Only latent sites are read. Units that were stored with them belong to the fit's inputs.

    Attributes:
        draws: How many there are over all chains, after thinning them evenly to at most `most`,
            or to one a chain.
    """

    group = "posterior"

    def __init__(
        self, call: ModelCall, sites: list[str] | None, stored: StoredDraws, most: int | None
    ) -> None:
        super().__init__(call, sites, shortcut=False)
        self.stored, self.exchangeable = stored, set()  # a chain need not visit every permutation
        behind = ancestors(site.node for site in self.sites)
        self._latent = {node.params["site"]: node for node in behind if node.op == "sample"}
        if not self._latent:
            raise ValueError("These sites depend on no latent site, so they have no posterior.")
        arrays = stored.of_sites({name: node.shape for name, node in self._latent.items()})
        self.note = note_on_extra_sites(stored.arrays, self.graph)
        self.chains, length = next(iter(arrays.values())).shape[:2]
        kept = slice(
            None, None, -(-length // max((most or length * self.chains) // self.chains, 1))
        )
        self.draws = self.chains * len(range(length)[kept])
        self._arrays = {
            name: array[:, kept].reshape(self.draws, *array.shape[2:])
            for name, array in arrays.items()
        }
        if stored.diverging is not None:
            self.diverging = np.asarray(stored.diverging)[:, kept]

    def _program(self) -> tuple[Any, list[Any]]:
        def one_draw(words: jax.Array, *values: jax.Array) -> list[jax.Array]:
            samples = dict(zip(self._latent, values, strict=True))
            return evaluate([site.node for site in self.sites], samples, words)

        types = [jax.ShapeDtypeStruct(node.shape, node.dtype) for node in self._latent.values()]
        with jax.enable_x64(True):
            return jax.make_jaxpr(one_draw)(KEY_WORDS, *types), [*range(len(self.sites))]

    def _arguments(self, numbers: np.ndarray) -> list[np.ndarray]:
        return [self._arrays[name][numbers].astype(n.dtype) for name, n in self._latent.items()]


def posterior_sampler(
    call: ModelCall,
    sites: str | Iterable[str] | None,
    posterior: Any,
    most: int | None = None,
    fit: ModelCall | None = None,
) -> Sampler:
    names = site_names(sites)
    if is_guide(posterior):
        return GuideSampler(call, names, posterior, fit)
    return StoredSampler(call, names, StoredDraws.of(posterior), most)
