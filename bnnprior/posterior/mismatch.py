"""Signs that a posterior was fitted to another model."""

import re
from collections.abc import Collection

from bnnprior.graph.trace import ModelGraph


def missing_site(site: str, present: Collection[str]) -> ValueError:
    return ValueError(
        f"The posterior lacks the site {site!r}, and it is never filled in from the prior. It has: "
        f"{', '.join(map(str, present)) or 'nothing'}. Check that it was fitted to this model."
    )


def note_on_extra_sites(present: Collection[str], model: ModelGraph) -> str:
    """Names the posterior's sites that the model lacks. Raises if one is a bias of its layers.

    The others may be harmless, as the noise of a likelihood that is no longer there.
    """
    latent = [_stored(name) for name, site in model.sites.items() if site.distribution is not None]
    known = {*map(_stored, [*model.sites, *model.observed])}
    extra = [name for name in map(str, present) if _stored(name) not in known]
    for name in extra:
        if name.endswith("_bias") and f"{name.removesuffix('_bias')}_weight" in latent:
            raise ValueError(
                f"The posterior has the site {name!r}, but that layer of the model has no bias. "
                "Declare the network as it was fitted, with bias= or --bias."
            )
    # Guides start their own sites with "_", and reparameterisers add a suffix.
    helpers = ("_", *(f"{name}_" for name in latent))
    listed = ", ".join(repr(name) for name in extra if not _stored(name).startswith(helpers))
    return listed and (
        f"The posterior has sites that this model lacks, and they were ignored: {listed}. If they "
        "feed the units, pass the model that was fitted."
    )


def _stored(site: str) -> str:
    """The name of the saved array that holds a site, which may be one step of a scan."""
    return re.sub(r"\[\d+\]$", "", site).replace("/", ".")
