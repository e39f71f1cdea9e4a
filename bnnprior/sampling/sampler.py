"""Running a traced model many times, a chunk at a time, in float64."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from bnnprior.arguments import site_names, whole_number
from bnnprior.devices import usable_devices
from bnnprior.graph.cautions import Cautions, cautions_of
from bnnprior.graph.cost import Cost, require_memory
from bnnprior.graph.exchangeability import exchangeable_sites
from bnnprior.graph.fingerprint import fingerprint
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS, draw_words, seed_words
from bnnprior.graph.nodes import evaluate
from bnnprior.graph.trace import trace_model
from bnnprior.nn.shortcut import GaussianShortcut
from bnnprior.sampling.programs import Program, Window, compiled
from bnnprior.sampling.shortcuts import FastGenerator, SumShortcut, UnkeptShortcut
from bnnprior.sampling.strays import stray_draws

_CHUNK_BYTES = 2**23
_PROGRESS_DELAY = 0.5  # seconds; quick runs show no bar


class Sampler:
    """A model's chosen sites, traced and ready to draw.

    Attributes:
        as_written: The graph before any fast path.
        paths: For each fast path, the latent sites that take it.
    """

    group, chains = "prior", 1
    draws: int | None = None  # if it has only so many
    diverging: np.ndarray | None = None
    note = ""  # a doubt that the user must hear of

    def __init__(
        self,
        call: ModelCall,
        sites: str | Iterable[str] | None = None,
        shortcut: bool = True,
        units: int | None = None,
    ) -> None:
        """With `units`, only so many along each site's last axis may be drawn."""
        names, self.call = site_names(sites), call
        self.graph = self.as_written = trace_model(call)
        self.sites = self.sites_as_written = self.graph.select(names)
        if self.group == "prior":
            self.graph.require_proper(self.sites)
        self.exchangeable = exchangeable_sites(self.graph, self.sites)
        handlers: dict[str, Any] = {  # the last gets the first try at each site
            "fast_generator": FastGenerator(),
            "unkept_shortcut": UnkeptShortcut(self._last_weights(), units),
            "sum_shortcut": SumShortcut(keep=names or ()),
            "gaussian_shortcut": GaussianShortcut(keep=names or ()),
        }
        if shortcut:
            self.graph = trace_model(call, *handlers.values())
            self.sites = self.graph.select([site.name for site in self.sites])
        self.paths = {name: handler.sites for name, handler in handlers.items()}
        self.cost = Cost.of(site.node for site in self.sites)

    @cached_property
    def cautions(self) -> Cautions:
        """Where the prior's draws are not of the prior that a fit would use."""
        if self.group != "prior":
            return {}
        return cautions_of(self.as_written) | stray_draws(self.as_written, self.sites_as_written)

    def _last_weights(self) -> set[str]:
        """Those that no chosen site depends on but their own layer."""
        users = Counter(source for site in self.sites for source in site.node.sources)
        weights = {f"{site.name}_weight": site.node.sources for site in self.sites}
        return {name for name, sources in weights.items() if name in sources and users[name] == 1}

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
                count = min(len(chunk[0]), draws - start)
                for name, values in zip(windows, chunk, strict=True):
                    if name not in results:
                        results[name] = np.empty((draws, *values.shape[1:]), values.dtype)
                    results[name][start : start + count] = values[:count]
                bar.update(count)
        return results

    def _program(self) -> tuple[Any, list[Any]]:
        """A closed jaxpr of a draw's key words and other arguments, and the sites' places in it."""
        positions = [site.output for site in self.sites]
        if None not in positions:
            return self.graph.jaxpr, positions
        nodes = [site.node for site in self.sites]  # the jaxpr lacks the layers that were found
        with jax.enable_x64(True):
            closed = jax.make_jaxpr(lambda words: evaluate(nodes, key=words))(KEY_WORDS)
        return closed, [*range(len(nodes))]

    def _arguments(self, numbers: np.ndarray) -> list[np.ndarray]:
        """What these draws need besides their keys, with a row for each."""
        return []

    def _chunks(
        self, windows: Mapping[str, Window], draws: int, words: np.ndarray, size: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each chunk with its first draw's number. All have one size, to compile once."""
        closed, positions = self._program()
        outputs = dict(zip((site.name for site in self.sites), positions, strict=True))
        kept = tuple((outputs[name], window) for name, window in windows.items())
        run = compiled(Program(closed.jaxpr, fingerprint(closed.jaxpr), kept, usable_devices()))
        # The data goes in as arguments: as constants, the compiler would spend long folding it.
        constants, size = run.share(list(closed.consts)), size * run.count

        def launch(start: int) -> Callable[[], list[np.ndarray]]:
            numbers = np.arange(start, start + size).clip(max=draws - 1)
            return run.launch(constants, draw_words(words, numbers), *self._arguments(numbers))

        # The next chunk runs while this one is stored. Two at once could deadlock in LAPACK.
        wait = launch(0)
        for start in range(0, draws, size):
            finished = wait()
            if start + size < draws:
                wait = launch(start + size)
            yield start, finished
