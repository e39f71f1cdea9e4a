"""Whether a posterior is at most a constant times its prior."""

from collections.abc import Mapping

import numpyro.distributions as dist

from bnnprior.graph.nodes import Node
from bnnprior.graph.trace import ModelGraph
from bnnprior.priors.generalized_normal import GeneralizedNormal
from bnnprior.priors.parameters import parameters_of
from bnnprior.priors.support import is_masked, unwrap

# Moving one of these leaves its largest density as it is.
_SHIFTED = (
    dist.Normal,
    dist.Laplace,
    dist.Logistic,
    dist.StudentT,
    dist.Cauchy,
    dist.Gumbel,
    dist.MultivariateNormal,
    dist.LowRankMultivariateNormal,
    dist.MultivariateStudentT,
    GeneralizedNormal,
)
NOTHING_OBSERVED = (
    "The model observes nothing with these arguments, so it has no posterior. Pass the training "
    "data, y included."
)


def why_unbounded(graph: ModelGraph, likelihood: Mapping[str, dist.Distribution]) -> str:
    """Why the likelihood is not proved to be bounded in the weights; empty if it is."""
    for name, site in graph.sites.items():
        if name not in likelihood and is_masked(site.distribution):
            return f"the prior of {name!r} is masked, so the fit did not use it"
    for name, outer in likelihood.items():
        law = unwrap(outer)
        others = [v for k, v in vars(law).items() if k != "loc" or type(law) not in _SHIFTED]
        if not any(node.is_random for node in parameters_of(others, Node)):
            continue
        if type(law) in _SHIFTED:
            return f"the noise of {name!r} is learned, so its density has no upper limit"
        if type(law) is dist.Unit or not type(law).support.is_discrete:
            return f"the {type(law).__name__} term {name!r} is not known to have an upper limit"
    return ""
