"""Functions from a graph to a cheaper one whose outputs have the same joint law."""

from collections.abc import Mapping

from bnnprior.graph.model import Graph, Window
from bnnprior.graph.rewrites.cut import Rows, cut
from bnnprior.graph.rewrites.embeddings import with_looked_up_rows
from bnnprior.graph.rewrites.generated import with_fast_generator
from bnnprior.graph.rewrites.loops import rolled
from bnnprior.graph.rewrites.products import (
    with_gaussian_products,
    with_laplace_mixtures,
    with_tabulated_sums,
)
from bnnprior.graph.rewrites.sites import standardised


def exactly(graph: Graph, windows: Mapping[str, Window]) -> Graph:
    """These parts of the outputs, as the same function of the same latent sites."""
    return cut(rolled(graph), windows, shrink=False)


def at_rows(graph: Graph, windows: Mapping[str, Window], rows: Rows, shrink: bool = True) -> Graph:
    """The outputs at some scattered rows of the batch."""
    return cut(rolled(graph), windows, shrink, rows)


def in_law(graph: Graph, windows: Mapping[str, Window]) -> Graph:
    """These parts of the outputs from fewer latent values, with their law at any depth."""
    part = cut(standardised(rolled(graph)), windows)
    return with_gaussian_products(with_looked_up_rows(part))


def for_draws(graph: Graph, windows: Mapping[str, Window]) -> Graph:
    """These parts of the outputs, with their law only as far out as draws reach."""
    return with_fast_generator(with_laplace_mixtures(with_tabulated_sums(in_law(graph, windows))))
