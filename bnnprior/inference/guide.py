"""A mean-field guide, for a model that is too large for NUTS or that NUTS cannot run."""

from collections.abc import Callable, Collection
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
from bnnprior.inference.coordinates import in_normals

BATCH, _BLOCK = 512, 50
_FIRST_RATE, _LAST_RATE = 0.03, 0.001
_FIRST_SD = 0.01  # from a wide start, the noise of the weights switches most units off for good


def fitted_guide(
    call: ModelCall, rows: int, by_row: Collection[str], key: jax.Array, tick: Callable[[int], Any]
) -> tuple[AutoNormal, dict[str, Any], np.ndarray]:
    """The guide, its parameters, and the loss at each step.

    Args:
        by_row: The observed sites that a batch of the rows may stand for; none for no batches.
    """
    call, steps = call.with_numpy_floats(), call.budget.guide_steps

    def rate(step: jax.Array) -> jax.Array:
        return _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** (step / steps)

    with handled_by():
        model = _in_batches(call, rows, by_row) if by_row else call.model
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


def _in_batches(call: ModelCall, rows: int, by_row: Collection[str]) -> Callable[..., Any]:
    """The model on a new batch of its rows at each run."""

    def model(*_: Any, **__: Any) -> Any:
        batch = call.at_rows(jax.random.randint(numpyro.prng_key(), (BATCH,), 0, rows), rows)
        with _Weighted(by_row, rows / BATCH):
            return batch.model(*batch.args, **batch.kwargs)

    try:
        jax.eval_shape(handlers.seed(model, 0))
    except Exception:  # it may read its rows with NumPy or pandas
        return call.model
    return model


class _Weighted(Messenger):
    def __init__(self, sites: Collection[str], weight: float) -> None:
        super().__init__()
        self.sites, self.weight = sites, weight

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and msg["name"] in self.sites:
            msg["scale"] = self.weight * (1 if msg["scale"] is None else msg["scale"])
