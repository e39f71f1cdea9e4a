"""A test that a model is the fitted one: it must give the units that the fit stored."""

from collections.abc import Iterable

import jax
import numpy as np

from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import ancestors, evaluate
from bnnprior.posterior.stored import StoredDraws

_TOLERANCE = 0.05  # of the largest unit: room for half precision, and for data saved rounded


def require_stored_units(stored: StoredDraws, fitted: Graph, sites: Iterable[str]) -> None:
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
        with jax.enable_x64(True):
            samples = {s: arrays[s][0, -1].astype(node.dtype) for s, node in latent.items()}
            (units,) = evaluate([site.node], samples)
        # Sorted, since the order of the training rows makes no difference to a fit.
        ours, theirs = (np.sort(np.asarray(u, float), None) for u in (units, arrays[name][0, -1]))
        if np.any(np.abs(ours - theirs) > _TOLERANCE * np.abs(theirs).max(initial=0)):
            raise ValueError(
                f"With the posterior's weights and the fit's inputs, the model does not give the "
                f"values of {name!r} that the fit stored. Check that its activation, and the "
                "training data and its scaling, are those of the fit."
            )
