"""A mean-field guide, for a model that is too large for NUTS or that NUTS cannot run."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from numpyro.primitives import Messenger

from bnnprior.devices import jit
from bnnprior.fitting.reparam import init_to_bulk
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.likelihoods import random_nodes
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import ancestors
from bnnprior.graph.trace import trace_model
from bnnprior.inference.coordinates import in_normals

BATCH, _BLOCK = 512, 50
_FIRST_RATE, _LAST_RATE = 0.03, 0.001
_FIRST_SD = 0.01  # from a wide start, the noise of the weights switches most units off for good


def fitted_guide(
    call: ModelCall, graph: Graph, rows: int, key: jax.Array, tick: Callable[[int], Any]
) -> tuple[AutoNormal, dict[str, Any], np.ndarray]:
    """The guide, its parameters, and the loss at each step."""
    call, steps = call.with_numpy_floats(), call.budget.guide_steps

    def rate(step: jax.Array) -> jax.Array:
        return _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / steps)

    with handled_by():
        model = _in_batches(call, graph, rows) or call.model
        guide = AutoNormal(in_normals(model), init_loc_fn=init_to_bulk, init_scale=_FIRST_SD)
        svi = SVI(guide.model, guide, numpyro.optim.Adam(rate), Trace_ELBO())
        state = svi.init(key, *call.args, **call.kwargs)

        def step(state: Any, _: None) -> tuple[Any, jax.Array]:
            return svi.stable_update(state, *call.args, **call.kwargs)

        block = jit(lambda state: jax.lax.scan(step, state, length=_BLOCK)).lower(state).compile()
    losses = []
    for _ in range(0, steps, _BLOCK):
        state, of_block = block(state)
        losses.append(np.asarray(of_block))
        tick(_BLOCK)
    params = {**(state.mutable_state or {}), **svi.get_params(state)}
    return guide, params, np.concatenate(losses)


def _in_batches(call: ModelCall, graph: Graph, rows: int) -> Callable[..., Any] | None:
    """The model on a new batch of its rows at each run; None where that would be another model."""
    if rows <= 2 * BATCH or graph.is_subsampled:
        return None

    def model(*_: Any, **__: Any) -> Any:
        batch = call.at_rows(jax.random.randint(numpyro.prng_key(), (BATCH,), 0, rows), rows)
        with _Weighted(by_row, rows / BATCH):
            return batch.model(*batch.args, **batch.kwargs)

    with suppress(Exception):  # it may need all its rows, or read them with NumPy
        small = trace_model(call.at_rows(slice(BATCH), rows))
        by_row = [name for name in graph.observed if name not in graph.prior_factors]
        by_row = [name for name in by_row if _reads_the_batch(small, graph, name)]
        if by_row and small.latent_values == graph.latent_values:
            jax.eval_shape(handlers.seed(model, 0))
            return model
    return None


def _reads_the_batch(small: Graph, whole: Graph, site: str) -> bool:
    def size(graph: Graph) -> int:
        return sum(node.size for node in ancestors(random_nodes(graph.observed[site])))

    return size(small) != size(whole) or np.shape(small.values[site]) != np.shape(
        whole.values[site]
    )


class _Weighted(Messenger):
    def __init__(self, sites: Collection[str], weight: float) -> None:
        super().__init__()
        self.sites, self.weight = sites, weight

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self.sites:
            msg["scale"] = self.weight * (1 if msg["scale"] is None else msg["scale"])
