"""Whether a call's own arguments hold the data that a posterior was fitted to."""

import math

import numpy as np
import numpyro.distributions as dist

from bnnprior.graph.model import Graph
from bnnprior.posterior.stored import StoredDraws
from bnnprior.priors.anatomy import unwrap


def data_sites(graph: Graph) -> list[str]:
    """The observed sites, without the factors."""
    return [name for name, law in graph.observed.items() if not isinstance(unwrap(law), dist.Unit)]


def holds_observations(graph: Graph, stored: StoredDraws | None) -> bool:
    """Whether there is a prediction for each observed value, and no site still waits for data."""
    sites = data_sites(graph)
    is_predicted = (
        math.prod(graph.observed[name].shape()) >= math.prod(np.shape(graph.values[name]))
        for name in sites
    )
    is_complete = stored is None or all(name in stored for name in graph.latent)
    return bool(sites) and all(is_predicted) and is_complete
