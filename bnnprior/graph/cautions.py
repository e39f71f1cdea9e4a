"""What a fit's density has beside the priors' draws, and whether that is bounded."""

import warnings
from collections.abc import Iterable

from bnnprior.findings import Finding
from bnnprior.graph.model import Graph, Site
from bnnprior.graph.nodes import Node, sources_behind
from bnnprior.graph.scans import without_steps
from bnnprior.priors.anatomy import half_overridden, unwrap


def notes_on_factors(graph: Graph) -> list[Finding]:
    """How each factor was read, and how to overrule that."""
    notes = {}
    for name in graph.factors:
        site, is_of_prior = without_steps(name), name in graph.prior_factors
        notes[site] = Finding("factor.prior" if is_of_prior else "factor.likelihood", site)
        if name not in graph.roles:
            other = "likelihood" if is_of_prior else "prior"
            notes[site] = Finding("factor.guessed", site, reading=notes[site], other=other)
    return list(notes.values())


def without_draws(graph: Graph, node: Node) -> Finding | None:
    """Why the prior's draws say nothing of this node, if a factor of the prior reaches it."""
    reaching = (name for name, read in graph.prior_factors.items() if read & node.sources)
    return next((Finding("draws.factor", factor=name) for name in reaching), None)


def require_no_factor(graph: Graph, sites: Iterable[Site]) -> None:
    for site in sites:
        if reason := without_draws(graph, site.node):
            raise ValueError(
                f"Site {site.name!r} has no draws of its prior: {reason}. Write the factor into "
                "the weights' distribution, or run NUTS without y and pass that as posterior. If "
                "it is a likelihood, say so with bp.with_factor_roles."
            )


def cautions_of(graph: Graph) -> list[Finding]:
    """A caution for each latent site whose class draws by one law and has another's density."""
    priors = {name: unwrap(site.distribution) for name, site in graph.sites.items()}
    return [
        Finding("prior.half_overridden", name, law=type(prior).__name__, method=method)
        for name, prior in priors.items()
        if (method := half_overridden(prior))
    ]


def about(sites: Iterable[Site], cautions: Iterable[Finding]) -> list[Finding]:
    """The cautions on latent sites that these sites depend on."""
    behind = sources_behind(site.node for site in sites)
    return [caution for caution in cautions if caution.site in behind]


def warn(findings: Iterable[Finding | None], stacklevel: int = 2) -> None:
    for finding in filter(None, findings):
        warnings.warn(str(finding), RuntimeWarning, stacklevel=stacklevel + 1)
