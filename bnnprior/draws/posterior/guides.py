"""An SVI guide as the prior of the model that it was fitted to.

Draws, theory and probe then describe the guide, with no code of their own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.autoguide import AutoGuideList, AutoLaplaceApproximation
from numpyro.primitives import Messenger

from bnnprior.draws.posterior.mismatch import extra_sites, missing_site
from bnnprior.draws.posterior.reach import REQUEST, Message, from_normals, reaching, require_reached
from bnnprior.draws.posterior.trained import Trained
from bnnprior.fitting.reparam import SUFFIX
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import ancestors
from bnnprior.graph.scans import STEPS, ScanPlace
from bnnprior.graph.trace import trace_model


def give(values: Mapping[str, Any], given: dict[str, None], msg: Message) -> None:
    """Set a site from the guide's `values`, and enter its name in `given`.

    Outer handlers see each name once: in the guide, or else here, as a point at the guide's value.
    """
    name, steps = msg["name"], msg.get(STEPS, ())
    if msg["type"] == "sample" and name in values:
        msg["stop"] = True
    if msg["value"] is not None:
        return
    value = _at(values, name, "", steps)
    if msg["type"] == REQUEST:
        if value is not None:
            _require_shape(name, msg["like"].shape, value)
            given[name], msg["value"] = None, value[::-1] if msg["reverse"] else value
        return
    msg["kwargs"]["rng_key"] = None  # a site that the guide lacks must show, even if it is seeded
    shape = msg["fn"].shape(msg["kwargs"]["sample_shape"])
    if value is None and (normals := _at(values, name, SUFFIX, steps)) is not None:
        _require_shape(name, shape, normals)
        value = from_normals(msg, normals)
    if value is None:
        return
    _require_shape(name, shape, value)
    given[name] = None
    if name in values:
        msg["value"] = value
    else:
        msg["fn"], msg["infer"] = dist.Delta(value, event_dim=jnp.ndim(value)), {}
        msg["kwargs"]["sample_shape"] = ()


def _at(values: Mapping[str, Any], site: str, suffix: str, steps: Sequence[ScanPlace]) -> Any:
    """A guide has a scan's site as a whole series, or step by step if it scans too."""
    name = site.removesuffix("".join(f"[{step.position}]" for step in steps)) + suffix
    if (by_step := name + "".join(f"[{step.turn}]" for step in steps)) in values:
        return values[by_step]
    value = values.get(name)
    for step in steps[::-1]:
        if value is None or not jnp.ndim(value) or step.turn >= len(value):
            return None
        value = value[step.turn]
    return value


def _require_shape(site: str, shape: tuple[int, ...], value: Any) -> None:
    if jnp.shape(value) != shape:
        raise ValueError(
            f"Site {site!r} has shape {shape} in the model, but {jnp.shape(value)} in the "
            "guide. Check that the model and the input's features are those of the fit."
        )


class Guided(NamedTuple):
    call: ModelCall  # with its latent sites drawn by the guide
    graph: Graph
    extra: list[str]  # the guide's sites that the model has no use for
    untrained: list[str]  # the parameters that are read, and have no value


def is_guide(posterior: Any) -> bool:
    if callable(posterior):
        raise TypeError("A guide needs its parameters: pass posterior=(guide, svi_result.params).")
    return isinstance(posterior, tuple | list) and len(posterior) == 2 and callable(posterior[0])


def guided(
    call: ModelCall,
    posterior: Any,
    sites: list[str] | None,
    fit: ModelCall | None,
    declared: Graph | None,
) -> Guided:
    """The guide gets the fit's arguments. `declared` is the call's own graph, if it is known."""
    guide, params = posterior[0], parameters_in(posterior[1])
    declared = declared or trace_model(call)
    run_guide = replace(fit or call, model=guide)
    parts = list(guide) if isinstance(guide, AutoGuideList) else [guide]
    laplace = [part for part in parts if isinstance(part, AutoLaplaceApproximation)]
    if getattr(guide, "prototype_trace", True) is None:  # it must not keep a tracer
        if laplace and fit is None:
            raise ValueError(
                "A Laplace approximation needs the training data for its Hessian. Pass the guide "
                "that SVI ran, or give check the fit_args."
            )
        plain = run_guide.with_numpy_floats()
        with handled_by(handlers.seed(rng_seed=0)):
            guide(*plain.args, **plain.kwargs)
    spread = _WithLaws({f"_{part.prefix}_latent": _gaussian(part, params) for part in laplace})
    trained = Trained(params)
    drawn: dict[str, None] = {}
    given: dict[str, None] = {}

    @contextmanager
    def from_guide() -> Iterator[None]:
        recorder = handlers.trace()
        with handled_by(recorder, handlers.substitute(substitute_fn=_from(params)), spread):
            # A guide written with `dense` records units of its own, under the model's names.
            handlers.block(run_guide, lambda msg: msg["type"] == "deterministic")()
        trace = recorder.trace
        values = {name: msg["value"] for name, msg in trace.items() if msg["type"] == "sample"}
        drawn.update(dict.fromkeys(values))
        with handled_by(trained.handler(), reaching(partial(give, values, given))):
            yield

    name = f"{call.name} under {getattr(guide, '__name__', type(guide).__name__)}"
    result = call.under(from_guide, name)
    graph = trace_model(result)
    units = [site.node for site in graph.select(sites)]
    reached = drawn | given
    for node in ancestors(units, through_samples=True):
        if node.op == "sample" and node.params["site"] not in reached:
            raise missing_site(node.params["site"], drawn)
    require_reached(units, through_samples=True)
    untrained = trained.untrained([*units, *graph.read_by_its_density], through_samples=True)
    return Guided(result, graph, extra_sites(drawn, declared, given), untrained)


def parameters_in(fit: Any) -> dict[str, Any]:
    """SVI's result also holds the mutable state, such as a batch norm's statistics."""
    params = getattr(fit, "params", fit)
    if not isinstance(params, Mapping):
        raise TypeError(f"A guide's parameters must be a dict, got {type(params).__name__}.")
    return {**(getattr(getattr(fit, "state", None), "mutable_state", None) or {}), **params}


def _gaussian(guide: AutoLaplaceApproximation, params: Mapping[str, Any]) -> dist.Distribution:
    """Run as it is, this guide gives its mode alone."""
    _parameter(params, f"{guide.prefix}_loc")
    with handled_by():  # its Hessian runs the model under handlers
        law = guide.get_posterior(dict(params))
    if not jnp.all(jnp.diagonal(law.scale_tril) > 0):
        raise ValueError(
            "This Laplace approximation has no Gaussian: the Hessian at its mode is not positive "
            "definite. Run SVI for longer, give it a hessian_fn with damping, or use AutoNormal."
        )
    return law


def _from(params: Mapping[str, Any]) -> Callable[[dict[str, Any]], Any]:
    def value(msg: dict[str, Any]) -> Any:
        if msg["type"] == "mutable":
            return jax.tree.map(jnp.asarray, params.get(msg["name"]))
        return _parameter(params, msg["name"]) if msg["type"] == "param" else None

    return value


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
