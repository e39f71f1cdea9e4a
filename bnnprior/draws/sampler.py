"""Running a traced model many times, a chunk at a time, in float64."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from bnnprior.arguments import whole_number
from bnnprior.devices import Spread
from bnnprior.draws.source import Source, StoredValues
from bnnprior.graph.cost import BYTES_PER_VALUE, Cost, require_memory
from bnnprior.graph.exchangeability import exchangeable_sites
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.keys import KEY_WORDS, draw_words, seed_words
from bnnprior.graph.model import Graph, Window
from bnnprior.graph.nodes import Node, evaluate, latent_behind
from bnnprior.graph.overlap import jaxpr_may_overlap
from bnnprior.graph.programs import Program
from bnnprior.graph.rewrites import exactly, for_draws
from bnnprior.graph.rewrites.cut import whole
from bnnprior.precision import float64

_CHUNK_BYTES, _FEW = 2**23, 4
_PROGRESS_DELAY = 0.5  # seconds; quick runs show no bar


def draw_bar(draws: int, shown: bool) -> tqdm:
    style: dict[str, Any] = {"unit": "draw", "unit_scale": True, "leave": False}
    return tqdm(total=draws, delay=_PROGRESS_DELAY, disable=not shown, **style)


def _size_of(windows: Mapping[str, Window]) -> int:
    return sum(math.prod(map(len, window)) for window in windows.values())


class Sampler:
    """A graph's chosen sites, ready to draw with latent values from a source.

    Args:
        shortcut: Rewrite the graph to draw less, where the source allows that.
        most: Thin stored values to at most this many draws.

    Attributes:
        outputs: All that may have a window.
        given: Arguments of the graph, with their values. Others need no new compilation.
    """

    def __init__(
        self,
        call: ModelCall,
        graph: Graph,
        sites: list[str] | None,
        source: Source | None = None,
        shortcut: bool = True,
        most: int | None = None,
    ) -> None:
        self.call, self.graph, self.sites = call, graph, graph.select(sites)
        self.source, self._most = source or Source(), most
        if self.source.group == "prior":
            graph.require_proper(self.sites)
        self._rewrite = for_draws if shortcut and self.source.is_drawn else exactly
        self._rewritten: dict[object, Graph] = {}
        self._programs: dict[object, tuple[Spread, Any, bool]] = {}
        self.outputs = {site.name: site.node for site in self.sites}
        self.given: dict[Node, np.ndarray] = {}

    @cached_property
    def stored(self) -> StoredValues | None:
        stored = self.source.stored_values(site.node for site in self.sites)
        return stored.thinned(self._most) if stored and self._most else stored

    @property
    def draws(self) -> int | None:
        """The number of its draws, if it has only so many."""
        return self.stored.draws if self.stored else None

    @property
    def chains(self) -> int:
        return self.stored.chains if self.stored else 1

    @property
    def diverging(self) -> np.ndarray | None:
        record = self.source.diverging
        return None if record is None or self.stored is None else record[:, self.stored.kept]

    @cached_property
    def exchangeable(self) -> set[str]:
        """The sites whose units may be pooled. A chain need not visit every permutation."""
        return exchangeable_sites(self.graph, self.sites) if self.source.is_drawn else set()

    def windows(self, units: int | None = None) -> dict[str, Window]:
        """Every site whole, or cut to the first `units` along its last axis."""
        axes = {site.name: whole(site.node) for site in self.sites}
        return {name: (*a[:-1], *(last[:units] for last in a[-1:])) for name, a in axes.items()}

    def rewritten(self, windows: Mapping[str, Window]) -> Graph:
        """The graph that is run for these parts of the sites."""
        if (parts := (*windows.items(),)) not in self._rewritten:
            needed = self.graph.only({name: self.outputs[name] for name in windows})
            self._rewritten[parts] = self._rewrite(needed, windows)
        return self._rewritten[parts]

    def cost(self, windows: Mapping[str, Window]) -> Cost:
        return Cost.of(self.rewritten(windows).outputs.values())

    def chunk_size(self, windows: Mapping[str, Window]) -> int:
        """What fits in a cache; or a few draws, which then share their pass over the data."""
        scratch = self.cost(windows).scratch_bytes
        kept = BYTES_PER_VALUE * _size_of(windows)
        return max(_CHUNK_BYTES // scratch, min(_FEW * _CHUNK_BYTES // max(scratch, kept), _FEW), 1)

    def require_room(self, windows: Mapping[str, Window], draws: int, chunk_size: int = 1) -> None:
        """Two chunks may run while a third is stored."""
        require_memory(draws, _size_of(windows), 3 * chunk_size * self.cost(windows).scratch_bytes)

    def draw(
        self,
        windows: Mapping[str, Window],
        *,
        draws: int,
        seed: Any,
        chunk_size: int | None = None,
        progress: bool = True,
        tick: Callable[[], Any] = lambda: None,
    ) -> dict[str, np.ndarray]:
        """Arrays of shape `(draws, *window)`. Draw i depends on `seed` and i alone."""
        if chunk_size is None:
            chunk_size = self.chunk_size(windows)
        chunk_size = min(whole_number("chunk_size", chunk_size), draws)
        self.require_room(windows, draws, chunk_size)
        results: dict[str, np.ndarray] = {}
        with draw_bar(draws, progress) as bar:
            for start, chunk in self.chunks(windows, draws, seed, chunk_size):
                for name, values in zip(windows, chunk, strict=True):
                    if name not in results:
                        results[name] = np.empty((draws, *values.shape[1:]), values.dtype)
                    results[name][start : start + len(values)] = values
                bar.update(len(values))
                tick()
        return results

    @cached_property
    def _read(self) -> dict[str, Node]:
        """The latent sites whose values are stored."""
        return latent_behind(site.node for site in self.sites) if self.stored else {}

    def _program(self, outputs: list[Node]) -> Any:
        """A closed jaxpr of a draw's key words, the `given` values and the stored ones."""

        def one_draw(words: jax.Array, *values: jax.Array) -> list[jax.Array]:
            given = dict(zip(self.given, values, strict=False))
            samples = dict(zip(self._read, values[len(given) :], strict=True))
            return evaluate(outputs, samples or None, words, given)

        nodes = [*self.given, *self._read.values()]
        types = [jax.ShapeDtypeStruct(node.shape, node.dtype) for node in nodes]
        return jax.make_jaxpr(one_draw)(KEY_WORDS, *types)

    def _arguments(self, numbers: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """What these of `count` draws need besides their keys, with a row for each."""
        for value in self.given.values():
            yield np.repeat(value[None], len(numbers), 0)
        if stored := self.stored:
            for name, node in self._read.items():
                yield stored.at(name, numbers, count).astype(node.dtype)

    def _compiled(self, windows: Mapping[str, Window], runs: int) -> tuple[Spread, Any, bool]:
        """The program, its constants, and whether two chunks may run at once."""
        if (parts := (*windows.items(),)) not in self._programs:
            with float64():
                closed = self._program([self.rewritten(windows).outputs[name] for name in windows])
            program, constants = Program.of(closed)
            run = program.on_rows(runs)
            self._programs[parts] = run, run.share(constants), jaxpr_may_overlap(closed.jaxpr)
        return self._programs[parts]

    def chunks(
        self, windows: Mapping[str, Window], draws: int, seed: Any, size: int
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each chunk with its first draw's number. All are run at one size, to compile once."""
        words = seed_words(seed)
        run, constants, may_overlap = self._compiled(windows, max(draws, size))
        size *= run.count

        def launch(start: int) -> Callable[[], list[np.ndarray]]:
            numbers = np.arange(start, start + size).clip(max=draws - 1)
            arguments = self._arguments(numbers, draws)
            return run.launch(constants, draw_words(words, numbers), *arguments)

        def beside(start: int) -> Callable[[], list[np.ndarray]]:
            """One thread's chunks run in turn, and small operations then leave a core idle."""
            return threads.submit(lambda: launch(start)()).result

        with ThreadPoolExecutor(2) as threads:  # later chunks run while one is stored
            later = map(beside if may_overlap else launch, range(size, draws, size))
            running = deque([launch(0), *islice(later, int(may_overlap))])
            for start in range(0, draws, size):
                finished = running.popleft()()
                running.extend(islice(later, 1))
                yield start, [values[: draws - start] for values in finished]
