"""An SVI guide as the prior of the model that it was fitted to.

Draws, theory and probe then describe the guide, with no code of their own.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from numpyro import handlers
from numpyro.primitives import Messenger

from bnnprior.fitting.reparam import SUFFIX, coordinates_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model
from bnnprior.posterior.stored import missing_site


def is_guide(posterior: Any) -> bool:
    if callable(posterior):
        raise TypeError("A guide needs its parameters: pass posterior=(guide, svi_result.params).")
    return isinstance(posterior, tuple | list) and len(posterior) == 2 and callable(posterior[0])


def guided(
    call: ModelCall, posterior: Any, sites: list[str] | None, fit: ModelCall | None = None
) -> ModelCall:
    """The call with its latent sites drawn by the guide, which gets the fit's arguments."""
    guide, params = posterior[0], getattr(posterior[1], "params", posterior[1])
    if not isinstance(params, Mapping):
        raise TypeError(f"A guide's parameters must be a dict, got {type(params).__name__}.")
    run_guide = replace(fit or call, model=guide)
    if getattr(guide, "prototype_trace", True) is None:  # it must not keep a tracer
        handlers.seed(guide, 0)(*run_guide.args, **run_guide.kwargs)
    drawn: dict[str, None] = {}

    def model(*args: Any, **kwargs: Any) -> Any:
        with handlers.trace() as trace, handlers.substitute(substitute_fn=_from(params)):
            run_guide()
        values = {name: msg["value"] for name, msg in trace.items() if msg["type"] == "sample"}
        drawn.update(dict.fromkeys(values))
        with handlers.substitute(data=params), _FromGuide(values):
            return call.model(*args, **kwargs)

    model.__name__ = f"{call.name} under {getattr(guide, '__name__', type(guide).__name__)}"
    result = replace(call, model=model)
    graph = trace_model(result)
    _require_drawn(
        (s for site in graph.select(sites) for s in site.node.sources), graph.sites, drawn
    )
    return result


def _require_drawn(
    needed: Iterable[str], sites: Mapping[str, Any], drawn: Mapping[str, Any]
) -> None:
    for site in sorted(sites.keys() & set(needed) - drawn.keys()):
        raise missing_site(site, drawn)


def _from(params: Mapping[str, Any]) -> Callable[[dict[str, Any]], Any]:
    def value(msg: dict[str, Any]) -> Any:
        if msg["type"] == "param" and msg["name"] not in params:
            raise ValueError(
                f"The guide's parameter {msg['name']!r} is not among those given. Pass the params "
                "that SVI returned for this guide."
            )
        return params[msg["name"]] if msg["type"] == "param" else None

    return value


class _FromGuide(Messenger):
    """Hands the model the guide's values. Outer handlers see each site once, in the guide."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__()
        self.values = values

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["value"] is not None:
            return
        name, prior = msg["name"], msg["fn"]
        value = self.values.get(name, self.values.get(name + SUFFIX))
        if value is None:
            return
        if jnp.shape(value) != (shape := prior.shape(msg["kwargs"]["sample_shape"])):
            raise ValueError(
                f"Site {name!r} has shape {shape} in the model, but {jnp.shape(value)} in the "
                "guide. Check that the model and the input's features are those of the fit."
            )
        if name not in self.values:
            if (coordinates := coordinates_of(prior)) is None:
                return
            value = coordinates.value(prior, value)
        msg["value"], msg["stop"] = value, True
