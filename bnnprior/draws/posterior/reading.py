"""A model made ready for stored draws: all that they hold a value for is a site of its graph."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.draws.posterior.reach import REQUEST, Message, reaching
from bnnprior.draws.posterior.stored import StoredDraws
from bnnprior.draws.posterior.trained import Trained, drawn_at_random
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node, ancestors, evaluate
from bnnprior.graph.scans import STEPS, without_steps
from bnnprior.graph.trace import trace_model
from bnnprior.precision import float64


class Reading:
    """Stored draws, and the model's graphs as they read them.

    Attributes:
        self_seeded: The sites that the model gives a key of its own. A fit still samples them.
    """

    def __init__(self, stored: StoredDraws, call: ModelCall) -> None:
        self.stored, self.trained = stored, Trained({**stored.constants, **stored.arrays})
        self.self_seeded: list[str] = []
        self._reversed: set[str] = set()
        self._has_stand_ins = False
        self._graphs: dict[int, tuple[ModelCall, Graph]] = {}  # the call keeps its id in use
        self._is_fitted_model = stored.model is call.model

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
            return trace_model(ModelCall.of(self.stored.model, mcmc._args, mcmc._kwargs))
        return None

    def graph(self, call: ModelCall) -> Graph:
        """The call's graph, whose latent sites must come from the draws: some have stand-ins."""
        if id(call) not in self._graphs:
            self._graphs[id(call)] = call, trace_model(call.under(self._handlers))
        return self._graphs[id(call)][1]

    def prior_graph(self, call: ModelCall) -> Graph:
        """The call's graph before the fit. One trace serves both, if the draws change nothing."""
        if self._changes_nothing:
            graph = self.graph(call)
            if self._changes_nothing:  # the first trace is what shows that
                return graph
        return trace_model(call)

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

    def note_on_order(self, graph: Graph, latent: Collection[str]) -> str:
        """MCMC records a reverse scan in the order of `xs` only if it has run the model again."""
        name = next((without_steps(name) for name in latent if name in self._reversed), None)
        recorded = [name for name, site in graph.sites.items() if site.distribution is None]
        is_mcmc = self.stored.diverging is not None or self.stored.model is not None
        if name is None or (is_mcmc and any(site in self.stored for site in recorded)):
            return ""
        trouble = (
            f"Site {name!r} is sampled in a reverse scan, which NumPyro stores in either order"
        )
        if not recorded:
            raise ValueError(f"{trouble}. Reverse xs and scan forwards, in the fit too.")
        return (
            f"{trouble}. Its steps were read in the order of xs, as MCMC stores them for a model "
            "with a deterministic site. A guide's draws need reversing."
        )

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


_TOLERANCE = 0.05  # of the largest unit: room for half precision, and for data saved rounded


def require_stored_units(stored: StoredDraws, fitted: Graph, sites: Iterable[str]) -> None:
    if doubt := other_units(stored, fitted, sites):
        raise ValueError(doubt)


def other_units(stored: StoredDraws, fitted: Graph, sites: Iterable[str]) -> str:
    """Recompute one draw at the fit's inputs. Sites that cannot be compared pass."""
    for name in sites:
        site = fitted.sites.get(name)
        if site is None or site.distribution is not None:
            continue
        behind = ancestors([site.node])
        if any(node.op == "key" for node in behind):  # as dropout and subsampling are
            continue
        latent = {node.params["site"]: node for node in behind if node.op == "sample"}
        try:
            arrays = stored.of_sites({s: n.shape for s, n in (latent | {name: site.node}).items()})
        except ValueError:  # not stored, or stored for another number of rows
            continue
        with float64():
            samples = {s: arrays[s][0, -1].astype(node.dtype) for s, node in latent.items()}
            (units,) = evaluate([site.node], samples)
        # Sorted, since the order of the training rows makes no difference to a fit.
        ours, theirs = (np.sort(np.asarray(u, float), None) for u in (units, arrays[name][0, -1]))
        if np.any(np.abs(ours - theirs) > _TOLERANCE * np.abs(theirs).max(initial=0)):
            return (
                f"With the posterior's weights and the fit's inputs, the model does not give the "
                f"values of {name!r} that the fit stored. Check that its activation, and the "
                "training data and its scaling, are those of the fit."
            )
    return ""
