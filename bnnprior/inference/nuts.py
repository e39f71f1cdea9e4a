"""NumPyro's NUTS, with its chains side by side on all cores or devices.

JAX sees a CPU as one device unless a global setting says otherwise, so `MCMC` would run the chains
one after the other. Here each is a compiled block of steps, called from a thread of its own.
"""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo, initialize_model

from bnnprior.devices import jit, usable_devices
from bnnprior.fitting.reparam import init_to_bulk
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference.coordinates import NO_START, in_normals

_BLOCK = 10  # steps between two looks at the progress bar, and at Ctrl-C
Arrays = dict[str, np.ndarray]


class NutsChains:
    """Chains that can be taken further and further.

    Args:
        sites: Those whose values are wanted, beside the ones that NUTS moves.
        tick: Called with the number of steps that a chain has just taken.
        options: For NumPyro's `NUTS`.
    """

    def __init__(
        self,
        call: ModelCall,
        sites: Collection[str],
        key: jax.Array,
        chains: int,
        warmup: int,
        tick: Callable[[int], Any],
        **options: Any,
    ) -> None:
        call, self._tick = call.with_numpy_floats(), tick
        keys = jax.random.split(key, chains)
        local = [each for each in usable_devices() if each.process_index == jax.process_index()]
        devices = [local[chain % len(local)] for chain in range(chains)]
        program = _Program(call, sites, warmup, options)
        with handled_by():
            self._states = jax.device_put([*map(jit(program.start), keys)], devices)
            first = dict(zip(devices, self._states, strict=True))
            compiled = {at: jit(program.step).lower(one).compile() for at, one in first.items()}
        if not all(np.isfinite(state.potential_energy) for state in self._states):
            raise ValueError(NO_START)
        self._steps = [compiled[device] for device in devices]
        self._threads = min(chains, max(len(local), os.cpu_count() or 1))
        self._advance(warmup, every=warmup + 1)

    def sample(self, draws: int, every: int = 1) -> tuple[Arrays, Arrays]:
        """The sites' values and the sampler's record, as `(chain, draw, ...)`."""
        by_chain = [_stacked(each) for each in self._advance(draws * every, every)]
        return _stacked(by_chain)

    def _advance(self, steps: int, every: int) -> list[list[Any]]:
        kept: list[list[Any]] = [[] for _ in self._states]

        def run(chain: int, numbers: range) -> None:
            for number in numbers:
                self._states[chain], draw = self._steps[chain](self._states[chain])
                if number % every == every - 1:
                    kept[chain].append(jax.device_get(draw))
            jax.block_until_ready(self._states[chain])
            self._tick(len(numbers))

        with ThreadPoolExecutor(self._threads) as pool:
            for start in range(0, steps, _BLOCK):
                numbers = range(start, min(start + _BLOCK, steps))
                list(pool.map(run, range(len(kept)), [numbers] * len(kept)))
        return kept


class _Program:
    """A chain's start and its step. Tracing the first prepares the second."""

    def __init__(
        self, call: ModelCall, sites: Collection[str], warmup: int, options: dict[str, Any]
    ) -> None:
        self.call, self.sites, self.warmup, self.options = call, sites, warmup, options

    def start(self, key: jax.Array) -> Any:
        for_the_point, for_the_moves = jax.random.split(key)
        model = initialize_model(
            for_the_point,
            in_normals(self.call.model),
            init_strategy=init_to_bulk,
            model_args=self.call.args,
            model_kwargs=self.call.kwargs,
        )
        point, energy, gradient = model.param_info
        # One vector spares NUTS much copying at each of its steps.
        vector, self._unravel = ravel_pytree(point)
        self._constrain, self._wanted = model.postprocess_fn, {*self.sites, *point}
        self._kernel = NUTS(
            potential_fn=lambda z: model.potential_fn(self._unravel(z)), **self.options
        )
        first = ParamInfo(vector, energy, ravel_pytree(gradient)[0])
        return self._kernel.init(for_the_moves, self.warmup, first)

    def step(self, state: Any) -> tuple[Any, Any]:
        state = self._kernel.sample(state, (), {})
        found = self._constrain(self._unravel(state.z))
        values = {name: value for name, value in found.items() if name in self._wanted}
        return state, (values, _record(state))


def _record(state: Any) -> dict[str, jax.Array]:
    """What the sampler did in one step, under ArviZ's names."""
    return {
        "diverging": state.diverging,
        "lp": -state.potential_energy,
        "energy": state.energy,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
        "n_steps": state.num_steps,
    }


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.stack(parts), *trees)
