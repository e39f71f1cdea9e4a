"""Coordinates for every latent site of a fit, with the likelihood in their energy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers

from bnnprior.graph.handlers import handled_by
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.likelihood import NOTHING_OBSERVED, why_unbounded
from bnnprior.graph.nodes import KEY, Node, evaluate, sources_behind
from bnnprior.graph.trace import trace_model
from bnnprior.priors.anatomy import class_of, is_masked, parameters_of, unwrap
from bnnprior.probe.placement import CannotProbe, Placed, Placement, latent_sites


class PosteriorPlacement(Placement):
    """The site is read at the arguments of `call`, and the likelihood at those of `fit`.

    Attributes:
        means: By observed site, the node of a mean around which the noise is Gaussian.
    """

    def __init__(self, call: ModelCall, site: str, fit: ModelCall) -> None:
        self.call, self.site, self.fit = call, site, fit
        self.graph, fitted = trace_model(call), trace_model(fit)
        self.node, observed = self.graph.select([site])[0].node, fitted.observed
        if not observed:
            raise CannotProbe(NOTHING_OBSERVED)
        if doubt := why_unbounded(fitted, observed):
            raise CannotProbe(
                f"The probe needs a bounded likelihood, but {doubt}. Fix the noise, or leave that "
                "term out."
            )
        for name, law in observed.items():
            if type(unwrap(law)).__name__.endswith("Probs"):
                raise CannotProbe(
                    f"The probabilities of {name!r} round to 0 or 1 far out. Give it logits."
                )
        parameters = parameters_of([*observed.values(), *fitted.random_values.values()], Node)
        sources = sources_behind([self.node, *parameters])
        latent = latent_sites(fitted, site, sources)
        for name in sorted(self.node.sources - {KEY}):
            if name not in latent or latent[name].node.shape != self.graph.sites[name].node.shape:
                raise CannotProbe(
                    f"Site {name!r} is missing from the fit or has another shape there. Check that "
                    "both inputs have the same features."
                )
        self.means = {
            name: unwrap(law).loc
            for name, law in observed.items()
            if class_of(unwrap(law)) is dist.Normal and not is_masked(law)
            if isinstance(unwrap(law).loc, Node) and name not in fitted.random_values
        }
        self.nodes, self._latent = [self.node, *parameters], latent
        self._lay_out(latent)

    def run(self, z: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        placed = Placed(self._coordinates, self._parts(z), draws=False)
        trace = self._trace(placed, jax.random.key(0))
        energy, values = placed.energy, {name: trace[name]["value"] for name in self._latent}
        for name, msg in trace.items():
            if msg["type"] == "sample" and (name in values or msg["is_observed"]):
                power = 1 if msg["scale"] is None else msg["scale"]
                if (
                    name not in values or msg["scale"] is not None
                ):  # a prior is counted once already
                    energy -= jnp.sum((power - (name in values)) * msg["fn"].log_prob(msg["value"]))
        (unit,) = evaluate([self.node], values)
        return values | {self.site: unit}, energy

    def _trace(self, placed: Placed, key: jax.Array) -> dict[str, Any]:
        with handled_by(tracer := handlers.trace(), placed, handlers.seed(rng_seed=key)):
            self.fit()
        return tracer.trace
