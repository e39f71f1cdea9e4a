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
from numpyro.infer.util import ModelInfo, initialize_model

from bnnprior.devices import jit, usable_devices
from bnnprior.fitting.reparam import init_to_bulk
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.inference.coordinates import in_normals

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
        starts, moves = jax.random.split(key, (2, chains))
        local = [each for each in usable_devices() if each.process_index == jax.process_index()]
        devices = [local[chain % len(local)] for chain in range(chains)]
        with handled_by():
            prepared = [_prepared(call, key) for key in starts]
            model, points = prepared[0], [each.param_info.z for each in prepared]
            # One vector spares NUTS much copying at each of its steps.
            unravel = ravel_pytree(points[0])[1]
            kernel = NUTS(potential_fn=lambda z: model.potential_fn(unravel(z)), **options)

            def values(z: jax.Array) -> dict[str, jax.Array]:
                found = model.postprocess_fn(unravel(z))
                return {name: found[name] for name in found if name in sites or name in points[0]}

            def step(state: Any) -> tuple[Any, Any]:
                state = kernel.sample(state, (), {})
                return state, (values(state.z), _record(state))

            start = jit(lambda key, point: kernel.init(key, warmup, ravel_pytree(point)[0]))
            self._states = jax.device_put([*map(start, moves, points)], devices)
            first = dict(zip(devices, self._states, strict=True))
            programs = {at: jit(step).lower(state).compile() for at, state in first.items()}
        self._steps = [programs[device] for device in devices]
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


def _prepared(call: ModelCall, key: jax.Array) -> ModelInfo:
    """The model's potential energy, and a start in the bulk of its prior."""
    return initialize_model(
        key,
        in_normals(call.model),
        init_strategy=init_to_bulk,
        model_args=call.args,
        model_kwargs=call.kwargs,
        validate_grad=False,  # it would be compiled operation by operation
    )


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
