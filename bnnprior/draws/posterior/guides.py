"""An SVI guide as the prior of the model that it was fitted to.

Draws, theory and probe then describe the guide, with no code of their own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.autoguide import AutoGuideList, AutoLaplaceApproximation
from numpyro.primitives import Messenger

from bnnprior.draws.posterior.mismatch import extra_sites, missing_site
from bnnprior.draws.posterior.reach import REQUEST, Message, from_normals, reaching, require_reached
from bnnprior.draws.posterior.trained import Trained, require_trained
from bnnprior.draws.source import Source
from bnnprior.findings import Finding
from bnnprior.fitting.reparam import SUFFIX
from bnnprior.graph.handlers import handled_by
from bnnprior.graph.indices import require_valid_indices
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, latent_behind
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
    if suffix and name not in values:  # within a scope, the normals get its prefix twice
        scope = name[: max(name.rfind("/"), 0) + 1]
        name = scope + name if scope + name in values else name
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


def is_guide(posterior: Any) -> bool:
    if callable(posterior):
        raise TypeError("A guide needs its parameters: pass posterior=(guide, svi_result.params).")
    return isinstance(posterior, tuple | list) and len(posterior) == 2 and callable(posterior[0])


class GuideSource(Source):
    """A guide and its parameters. It gets the arguments of the fit, if those are known."""

    group = "posterior"

    def __init__(self, guide: Any, fit: Any) -> None:
        super().__init__(self._trace_under_guide)
        self.prior, self.guide, self.params = Source(), guide, parameters_in(fit)
        self.has_run = getattr(guide, "prototype_trace", True) is not None
        self._trained = Trained(self.params)
        self._laws: dict[str, dist.Distribution] | None = None
        self._drawn: dict[str, None] = {}  # the guide's sites
        self._given: dict[str, None] = {}  # the model's, that got their values from those

    def as_fitted(self, call: ModelCall) -> Graph:
        return self.prior.graph(call)

    def name_of(self, call: ModelCall) -> str:
        return f"{call.name} under {getattr(self.guide, '__name__', type(self.guide).__name__)}"

    def require(self, nodes: Sequence[Node]) -> None:
        for site in latent_behind(nodes, through_samples=True):
            if site not in self._drawn and site not in self._given:
                raise missing_site(site, self._drawn)
        require_reached(nodes, through_samples=True)

    def examine(self, call: ModelCall, sites: Sequence[Site]) -> list[Finding]:
        units = [site.node for site in sites]
        self.require(units)
        extra = extra_sites(self._drawn, self.prior.graph(call), self._given)
        read = [*units, *self.graph(call).read_by_its_density]
        require_trained(self._trained.untrained(read, through_samples=True))
        require_valid_indices(read)
        return [Finding("fit.extra_sites", sites=extra)] if extra else []

    def _trace_under_guide(self, call: ModelCall) -> Graph:
        run_guide = replace(self.training.fit or call, model=self.guide)
        if self._laws is None:
            self._laws = self._prepared(run_guide)
        spread = _WithLaws(self._laws)

        @contextmanager
        def from_guide() -> Iterator[None]:
            recorder = handlers.trace()
            with handled_by(
                recorder, handlers.substitute(substitute_fn=_from(self.params)), spread
            ):
                # A guide written with `dense` records units of its own, under the model's names.
                handlers.block(run_guide, lambda msg: msg["type"] == "deterministic")()
            trace = recorder.trace
            values = {name: msg["value"] for name, msg in trace.items() if msg["type"] == "sample"}
            self._drawn.update(dict.fromkeys(values))
            with handled_by(self._trained.handler(), reaching(partial(give, values, self._given))):
                yield

        return trace_model(call.under(from_guide))

    def _prepared(self, run_guide: ModelCall) -> dict[str, dist.Distribution]:
        """Run a new guide once, so that it keeps no tracer. Returns any Laplace approximations."""
        parts = list(self.guide) if isinstance(self.guide, AutoGuideList) else [self.guide]
        laplace = [part for part in parts if isinstance(part, AutoLaplaceApproximation)]
        if not self.has_run:
            if laplace and self.training.fit is None:
                raise ValueError(
                    "A Laplace approximation needs the training data for its Hessian. Pass the "
                    "guide that SVI ran, or give check the fit_args."
                )
            plain = run_guide.with_numpy_floats()
            with handled_by(handlers.seed(rng_seed=0)):
                self.guide(*plain.args, **plain.kwargs)
        return {f"_{part.prefix}_latent": _gaussian(part, self.params) for part in laplace}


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
