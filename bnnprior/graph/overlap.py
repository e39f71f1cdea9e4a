"""What may run in two threads at once.

Two LAPACK calls can deadlock XLA's threads, and so can two collectives. A callback is the user's
own code, and another thread does not see the device that the caller chose.
"""

from collections.abc import Iterable
from typing import Any

import jax

from bnnprior.graph.equations import names_within
from bnnprior.graph.model import Graph
from bnnprior.priors.anatomy import unwrap

_OF_LAPACK = "cholesky custom_linear_solve eig eigh lu qr schur svd triangular_solve"
_ALONE = {*_OF_LAPACK.split(), "ffi_call", "io_callback", "pure_callback", "tridiagonal_solve"}


def graph_may_overlap(graph: Graph) -> bool:
    """A multivariate prior may factorise its covariance where the graph does not show it."""
    if any(unwrap(site.distribution).event_dim for site in graph.latent.values()):
        return False
    return _may_overlap(name for n in graph.nodes for name in (n.op, *names_within(n.params)))


def jaxpr_may_overlap(jaxpr: Any) -> bool:
    return _may_overlap(names_within({"jaxpr": jaxpr}))


def _may_overlap(operations: Iterable[str]) -> bool:
    on_one = jax.device_count() == 1 and jax.config.values["jax_default_device"] is None
    return on_one and _ALONE.isdisjoint(operations)
