"""Running a traced model many times, a chunk at a time, in float64."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from bnnprior.arguments import site_names, whole_number
from bnnprior.graph.convolutions import without_convolutions
from bnnprior.graph.cost import Cost, require_memory
from bnnprior.graph.exchangeability import exchangeable_sites
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS, draw_words, seed_words
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.trace import trace_model
from bnnprior.nn.shortcut import GaussianShortcut

Window = tuple[range, ...]  # the part of a site that is kept: positions along each axis

_CHUNK_BYTES = 2**23
_PROGRESS_DELAY = 0.5  # seconds; quick runs show no bar


class Sampler:
    """A model's chosen sites, traced and ready to draw."""

    group, chains = "prior", 1
    draws: int | None = None  # if it has only so many
    diverging: np.ndarray | None = None

    def __init__(
        self, call: ModelCall, sites: str | Iterable[str] | None = None, shortcut: bool = True
    ) -> None:
        names = site_names(sites)
        handler = GaussianShortcut(keep=names or ())
        self.call = call
        self.graph = trace_model(call, handler if shortcut else None)
        self.shrunk_weights = list(handler.shrunk)
        if len(handler.shrunk) > 1:
            self.graph = trace_model(call, handler, pooled=dict(handler.shrunk))
        self.sites = self.graph.select(names)
        self.exchangeable = exchangeable_sites(self.graph, self.sites)
        self.cost = Cost.of(site.node for site in self.sites)

    def windows(self, units: int | None = None) -> dict[str, Window]:
        """Every site whole, or cut to the first `units` along its last axis."""
        whole = {site.name: tuple(map(range, site.node.shape)) for site in self.sites}
        return {
            name: (*axes[:-1], *(last[:units] for last in axes[-1:]))
            for name, axes in whole.items()
        }

    def draw(
        self,
        windows: Mapping[str, Window],
        *,
        draws: int,
        seed: Any,
        chunk_size: int | None = None,
        progress: bool = True,
    ) -> dict[str, np.ndarray]:
        """Arrays of shape `(draws, *window)`. Draw i depends on `seed` and i alone."""
        if chunk_size is None:
            chunk_size = max(_CHUNK_BYTES // self.cost.scratch_bytes, 1)
        chunk_size = min(whole_number("chunk_size", chunk_size), draws)
        size = sum(math.prod(map(len, window)) for window in windows.values())
        require_memory(draws, size, 2 * chunk_size * self.cost.scratch_bytes)
        results: dict[str, np.ndarray] = {}
        with tqdm(
            total=draws,
            unit="draw",
            unit_scale=True,
            leave=False,
            delay=_PROGRESS_DELAY,
            disable=not progress,
        ) as bar:
            for start, chunk in self._chunks(windows, draws, seed_words(seed), chunk_size):
                count = min(chunk_size, draws - start)
                for name, values in zip(windows, chunk, strict=True):
                    if name not in results:
                        results[name] = np.empty((draws, *values.shape[1:]), values.dtype)
                    results[name][start : start + count] = values[:count]
                bar.update(count)
        return results

    def _one_draw(self, words: jax.Array, number: jax.Array) -> list[jax.Array]:
        positions = [site.output for site in self.sites if site.output is not None]
        if len(positions) < len(self.sites):  # the jaxpr does not return the layers that were found
            return evaluate([site.node for site in self.sites], key=words)
        outputs = jax.core.eval_jaxpr(self.graph.jaxpr.jaxpr, self.graph.jaxpr.consts, words)
        return [outputs[position] for position in positions]

    def _chunks(
        self, windows: Mapping[str, Window], draws: int, words: np.ndarray, size: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each chunk with its first draw's number. All have one size, to compile once."""
        with jax.enable_x64(True):
            program = jax.make_jaxpr(self._one_draw)(KEY_WORDS, np.uint32(0))
        positions = {site.name: position for position, site in enumerate(self.sites)}
        jaxpr = without_convolutions(program.jaxpr)

        def one_draw(constants: list[Any], words: jax.Array, number: jax.Array) -> list[jax.Array]:
            values = jax.core.eval_jaxpr(jaxpr, constants, draw_words(words, number), number)
            return [
                values[positions[name]][tuple(slice(r.start, r.stop) for r in window)]
                for name, window in windows.items()
            ]

        def chunk(constants: list[Any], words: jax.Array, start: jax.Array) -> list[jax.Array]:
            numbers = start + jnp.arange(size, dtype=jnp.uint32)
            return jax.vmap(one_draw, (None, None, 0))(constants, words, numbers)

        # The data goes in as arguments: as constants, the compiler would spend long folding it.
        with jax.enable_x64(True):
            constants = jax.device_put(list(program.consts))
            compiled = jax.jit(chunk).lower(constants, words, np.uint32(0)).compile()

        def launch(start: int) -> list[jax.Array]:
            with jax.enable_x64(True):
                return compiled(constants, words, np.uint32(start))

        # The next chunk runs while this one is stored. Two at once could deadlock in LAPACK.
        running = launch(0)
        for start in range(0, draws, size):
            finished = jax.device_get(running)
            if start + size < draws:
                running = launch(start + size)
            yield start, finished
