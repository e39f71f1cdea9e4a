"""Running a traced model many times, a chunk at a time, in float64."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from bnnprior.arguments import site_names, whole_number
from bnnprior.graph.exchangeability import exchangeable_sites
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import draw_words, seed_words
from bnnprior.graph.trace import trace_model
from bnnprior.nn.shortcut import GaussianShortcut
from bnnprior.sampling.cost import Cost, require_memory

Window = tuple[range, ...]  # the part of a site that is kept: positions along each axis

_CHUNK_BYTES = 2**23
_WORKERS = 2


class Sampler:
    """A model's chosen sites, traced and ready to draw."""

    def __init__(
        self, call: ModelCall, sites: str | Iterable[str] | None = None, shortcut: bool = True
    ) -> None:
        names = site_names(sites)
        handler = GaussianShortcut(keep=names or ())
        self.call = call
        self.graph = trace_model(call, handler if shortcut else None)
        self.sites = self.graph.select(names)
        self.shrunk_weights = [name for name in self.graph.sites if name in handler.shrunk]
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
        require_memory(draws, size, _WORKERS * chunk_size * self.cost.scratch_bytes)
        results: dict[str, np.ndarray] = {}
        with tqdm(
            total=draws, unit="draw", unit_scale=True, leave=False, delay=0.5, disable=not progress
        ) as bar:
            for start, chunk in self._chunks(windows, draws, seed_words(seed), chunk_size):
                count = min(chunk_size, draws - start)
                for name, values in zip(windows, chunk, strict=True):
                    if name not in results:
                        results[name] = np.empty((draws, *values.shape[1:]), values.dtype)
                    results[name][start : start + count] = values[:count]
                bar.update(count)
        return results

    def _chunks(
        self, windows: Mapping[str, Window], draws: int, words: np.ndarray, size: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each chunk with its first draw's number. All have one size, to compile once."""
        closed = self.graph.jaxpr

        def one_draw(constants: list[Any], words: jax.Array, number: jax.Array) -> list[jax.Array]:
            values = jax.core.eval_jaxpr(closed.jaxpr, constants, draw_words(words, number))
            return [
                values[self.graph.sites[name].output][tuple(slice(r.start, r.stop) for r in window)]
                for name, window in windows.items()
            ]

        def chunk(constants: list[Any], words: jax.Array, start: jax.Array) -> list[jax.Array]:
            numbers = start + jnp.arange(size, dtype=jnp.uint32)
            return jax.vmap(one_draw, (None, None, 0))(constants, words, numbers)

        # The data goes in as arguments: as constants, the compiler would spend long folding it.
        with jax.enable_x64(True):
            constants = jax.device_put(list(closed.consts))
            compiled = jax.jit(chunk).lower(constants, words, np.uint32(0)).compile()

        def run(start: int) -> tuple[int, list[np.ndarray]]:
            with jax.enable_x64(True):
                return start, jax.device_get(compiled(constants, words, np.uint32(start)))

        # Few chunks are in flight, which bounds the memory and lets Ctrl-C stop the run.
        with ThreadPoolExecutor(_WORKERS) as pool:
            pending: deque[Future[tuple[int, list[np.ndarray]]]] = deque()
            for start in range(0, draws, size):
                pending.append(pool.submit(run, start))
                if len(pending) > _WORKERS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
