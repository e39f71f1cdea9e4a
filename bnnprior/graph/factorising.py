"""Whether a graph may call LAPACK. Two such programs at once can deadlock XLA's threads."""

from collections.abc import Iterator, Mapping
from typing import Any

from jax.extend.core import jaxprs_in_params

from bnnprior.graph.model import Graph
from bnnprior.priors.anatomy import unwrap

_OF_LAPACK = set("cholesky custom_linear_solve eig eigh lu qr svd triangular_solve".split())


def may_factorise(graph: Graph) -> bool:
    laws = (unwrap(site.distribution) for site in graph.latent.values())
    names = (name for node in graph.nodes for name in _names_in(node.op, node.params))
    return any(law.event_dim for law in laws) or not _OF_LAPACK.isdisjoint(names)


def _names_in(operation: str, params: Mapping[str, Any]) -> Iterator[str]:
    yield operation
    for jaxpr in jaxprs_in_params(params):
        for equation in jaxpr.eqns:
            yield from _names_in(equation.primitive.name, equation.params)
