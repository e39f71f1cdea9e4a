"""A model made ready for stored draws: all that they hold a value for is a site of its graph."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bnnprior.draws.posterior.mismatch import extra_sites
from bnnprior.draws.posterior.reach import REQUEST, Message, reaching, require_reached
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.posterior.trained import Trained, drawn_at_random, require_trained
from bnnprior.draws.source import Source, StoredValues
from bnnprior.findings import Finding
from bnnprior.graph.indices import require_valid_indices
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, latent_behind
from bnnprior.graph.scans import STEPS, without_steps
from bnnprior.graph.trace import trace_model


class StoredSource(Source):
    """Stored draws. Only their latent sites are read: stored units are of the fit's inputs.

    In its graphs some latent sites have stand-ins for their priors.

    Attributes:
        trained_prior: The prior with the parameters that the fit trained, and no stand-in.
        self_seeded: The sites that the model gives a key of its own. A fit still samples them.
    """

    group, is_drawn = "posterior", False

    def __init__(self, stored: StoredDraws, call: ModelCall) -> None:
        super().__init__(lambda call: trace_model(call.under(self._handlers)))
        self.prior, self.trained_prior = Source(self._before_the_fit), Source(self._with_priors)
        self.stored, self.trained = stored, Trained({**stored.constants, **stored.arrays})
        self.diverging = stored.stats.get("diverging")
        self.self_seeded: list[str] = []
        self._reversed: set[str] = set()
        self._has_stand_ins = False
        self._is_fitted_model = stored.model is call.model

    def require(self, nodes: Sequence[Node]) -> None:
        require_reached(nodes)
        self.stored_values(nodes)

    def stored_values(self, nodes: Iterable[Node]) -> StoredValues | None:
        shapes = {name: node.shape for name, node in latent_behind(nodes).items()}
        return StoredValues(self.stored.of_sites(shapes)) if shapes else None

    def examine(self, call: ModelCall, sites: Sequence[Site]) -> list[Finding]:
        graph, units = self.graph(call), [site.node for site in sites]
        require_reached(units)
        if (values := self.stored_values(units)) is None:
            raise ValueError("These sites depend on no latent site, so they have no posterior.")
        if values.length > 1 and not any(array.any() for array in values.arrays.values()):
            raise ValueError(
                "Every draw of this posterior is exactly 0, as they are after MCMC.warmup alone. "
                "Call the sampler's run method, and take its draws then."
            )
        extra = extra_sites(self.stored.arrays, graph, self.trained.used)
        doubts = [Finding("fit.extra_sites", sites=extra)] if extra else []
        doubts += self._on_order(graph, values.arrays)
        require_trained(self.untrained(graph, units))
        require_valid_indices([*units, *graph.read_by_its_density])
        return doubts

    @property
    def keeps_the_prior(self) -> bool:
        """Whether the graphs so far have the model's own latent sites, with their own priors."""
        return not (self.self_seeded or self._has_stand_ins)

    @property
    def has_reverse_scan(self) -> bool:
        return bool(self._reversed)

    @cached_property
    def own_graph(self) -> Graph | None:
        """The graph of the model that the sampler ran, with the arguments that it had then."""
        with suppress(Exception):  # there may be none, or a model that only NumPyro can run
            mcmc: Any = self.stored.mcmc
            own = ModelCall.of(self.stored.model, mcmc._args, mcmc._kwargs)
            known = (graph for call, graph in self._graphs.values() if call.is_same_as(own))
            return next(known, None) or trace_model(own)
        return None

    def _before_the_fit(self, call: ModelCall) -> Graph:
        """The call's graph under the prior. One trace serves both, if the draws change nothing."""
        if self._changes_nothing:
            graph = self.graph(call)
            if self._changes_nothing:  # the first trace is what shows that
                return graph
        return trace_model(call)

    def _with_priors(self, call: ModelCall) -> Graph:
        graph = self.graph(call)
        return graph if self.keeps_the_prior else trace_model(call.under(self.trained.handler))

    @property
    def _changes_nothing(self) -> bool:
        return self.keeps_the_prior and not self.trained.used

    def untrained(
        self, graph: Graph, nodes: Sequence[Node], *, through_samples: bool = False
    ) -> list[str]:
        """The parameters behind these nodes that may have had another value in the fit."""
        names = self.trained.untrained(nodes, through_samples=through_samples)
        if names and self._is_fitted_model:  # MCMC leaves them where they start
            return sorted(drawn_at_random(graph).intersection(names), key=names.index)
        return names

    def _on_order(self, graph: Graph, latent: Collection[str]) -> list[Finding]:
        """MCMC records a reverse scan in the order of `xs` only if it has run the model again."""
        name = next((without_steps(name) for name in latent if name in self._reversed), None)
        recorded = [name for name, site in graph.sites.items() if site.distribution is None]
        is_mcmc = self.diverging is not None or self.stored.model is not None
        if name is None or (is_mcmc and any(site in self.stored for site in recorded)):
            return []
        if not recorded:
            raise ValueError(
                f"Site {name!r} is sampled in a reverse scan, which NumPyro stores in either "
                "order. Reverse xs and scan forwards, in the fit too."
            )
        return [Finding("fit.reverse_scan", name)]

    @contextmanager
    def _handlers(self) -> Iterator[None]:
        with self.trained.handler(), reaching(self._expose):
            yield

    def _expose(self, msg: Message) -> None:
        if msg["value"] is not None:
            return
        if msg.get("reverse") or any(step.reverse for step in msg.get(STEPS, ())):
            self._reversed.add(msg["name"])
        self._has_stand_ins |= msg["type"] == REQUEST
        if msg["type"] == REQUEST and msg["name"] in self.stored:
            stand_in = dist.Delta(jnp.zeros(msg["like"].shape, msg["like"].dtype))
            msg.update(type="sample", fn=stand_in, is_observed=False, scale=None, infer={})
            msg["kwargs"].update(rng_key=None, sample_shape=())
        elif msg["type"] == "sample" and msg["kwargs"]["rng_key"] is not None:
            self.self_seeded.append(msg["name"])
            msg["kwargs"]["rng_key"] = None
