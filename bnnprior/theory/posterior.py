"""What the prior's tail says of the posterior's."""

from bnnprior.priors.tail import Tail


def after_data(prior: Tail, why_unbounded: str) -> Tail:
    """A bounded likelihood keeps the posterior below a constant times the prior."""
    if why_unbounded:
        return Tail.unknown(f"the prior's tail need not bound the posterior's: {why_unbounded}")
    if prior.status == "unknown":
        return prior
    reason = f"the likelihood is bounded, so no heavier than the prior, where {prior.reason}"
    return Tail(prior.beta, "bound", reason)
