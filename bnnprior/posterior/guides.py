"""An SVI guide as the prior of the model that it was fitted to.

Draws, theory and probe then describe the guide, with no code of their own.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.autoguide import AutoGuideList, AutoLaplaceApproximation
from numpyro.primitives import Messenger

from bnnprior.fitting.reparam import SUFFIX, coordinates_of
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.trace import trace_model
from bnnprior.posterior.mismatch import missing_site, note_on_extra_sites


def is_guide(posterior: Any) -> bool:
    if callable(posterior):
        raise TypeError("A guide needs its parameters: pass posterior=(guide, svi_result.params).")
    return isinstance(posterior, tuple | list) and len(posterior) == 2 and callable(posterior[0])


def guided(
    call: ModelCall, posterior: Any, sites: list[str] | None, fit: ModelCall | None = None
) -> tuple[ModelCall, str]:
    """The call with its latent sites drawn by the guide, and a note on those it has no use for.

    The guide gets the fit's arguments.
    """
    guide, params = posterior[0], getattr(posterior[1], "params", posterior[1])
    if not isinstance(params, Mapping):
        raise TypeError(f"A guide's parameters must be a dict, got {type(params).__name__}.")
    run_guide = replace(fit or call, model=guide)
    parts = list(guide) if isinstance(guide, AutoGuideList) else [guide]
    laplace = [part for part in parts if isinstance(part, AutoLaplaceApproximation)]
    if getattr(guide, "prototype_trace", True) is None:  # it must not keep a tracer
        if laplace and fit is None:
            raise ValueError(
                "A Laplace approximation needs the training data for its Hessian. Pass the guide "
                "that SVI ran, or give check the fit_args."
            )
        handlers.seed(guide, 0)(*run_guide.args, **run_guide.kwargs)
    spread = _WithLaws({f"_{part.prefix}_latent": _gaussian(part, params) for part in laplace})
    drawn: dict[str, None] = {}

    def model(*args: Any, **kwargs: Any) -> Any:
        with handlers.trace() as trace, handlers.substitute(substitute_fn=_from(params)), spread:
            # A guide written with `dense` records units of its own, under the model's names.
            handlers.block(run_guide, lambda msg: msg["type"] == "deterministic")()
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
    return result, note_on_extra_sites(drawn, trace_model(call))


def _gaussian(guide: AutoLaplaceApproximation, params: Mapping[str, Any]) -> dist.Distribution:
    """Run as it is, this guide gives its mode alone."""
    _parameter(params, f"{guide.prefix}_loc")
    law = guide.get_posterior(dict(params))
    if not jnp.all(jnp.diagonal(law.scale_tril) > 0):
        raise ValueError(
            "This Laplace approximation has no Gaussian: the Hessian at its mode is not positive "
            "definite. Run SVI for longer, give it a hessian_fn with damping, or use AutoNormal."
        )
    return law


def _require_drawn(
    needed: Iterable[str], sites: Mapping[str, Any], drawn: Mapping[str, Any]
) -> None:
    for site in sorted(sites.keys() & set(needed) - drawn.keys()):
        raise missing_site(site, drawn)


def _from(params: Mapping[str, Any]) -> Callable[[dict[str, Any]], Any]:
    return lambda msg: _parameter(params, msg["name"]) if msg["type"] == "param" else None


def _parameter(params: Mapping[str, Any], name: str) -> Any:
    if name not in params:
        raise ValueError(
            f"The guide's parameter {name!r} is not among those given. Pass the params that SVI "
            "returned for this guide."
        )
    return params[name]


class _WithLaws(Messenger):
    """Draws these sites from other distributions."""

    def __init__(self, laws: Mapping[str, dist.Distribution]) -> None:
        super().__init__()
        self.laws = laws

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            msg["fn"] = self.laws.get(msg["name"], msg["fn"])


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
