"""Signs that a posterior was fitted to another model."""

from collections.abc import Collection, Sequence

from bnnprior.fitting.reparam import SUFFIX
from bnnprior.graph.model import Graph
from bnnprior.graph.scans import without_steps
from bnnprior.inference_data import storable_name


def missing_site(site: str, present: Collection[str]) -> ValueError:
    return ValueError(
        f"The posterior lacks the site {site!r}, and it is never filled in from the prior. It has: "
        f"{', '.join(map(str, present)) or 'nothing'}. Check that it was fitted to this model. "
        "For new draws of an observed site, use numpyro.infer.Predictive."
    )


def extra_sites(present: Collection[str], model: Graph, used: Collection[str]) -> list[str]:
    """The posterior's sites that the model lacks. Raises if one is a bias of its layers.

    The others may be harmless, as the noise of a likelihood that is no longer there.

    Args:
        used: Names that the model has, though its graph does not show them.
    """
    latent = [
        stored_name(name) for name, site in model.sites.items() if site.distribution is not None
    ]
    known = {*map(stored_name, [*model.sites, *model.observed, *used])}
    known |= {f"{name}_post" for name in known}
    extra = [name for name in map(str, present) if stored_name(name) not in known]
    for name in extra:
        if name.endswith("_bias") and f"{name.removesuffix('_bias')}_weight" in latent:
            raise ValueError(
                f"The posterior has the site {name!r}, but that layer of the model has no bias. "
                "Declare the network as it was fitted, with bias= or --bias."
            )
    # Guides start their own sites with "_", and reparameterisers add a suffix.
    helpers = ("_", *(f"{name}_" for name in latent))
    rescoped = tuple(f".{name}{SUFFIX}" for name in latent)  # a module's prefix comes twice
    return [
        name
        for name in extra
        if not (stored_name(name).startswith(helpers) or stored_name(name).endswith(rescoped))
    ]


def columns_have_moved(given: Sequence[object], trained: Sequence[object]) -> bool:
    """Whether a name stands at another place than in the fit. Weights know only the place."""
    places = {name: i for i, name in enumerate(trained) if trained.count(name) == 1}
    return any(places.get(name, i) != i for i, name in enumerate(given))


def stored_name(site: str) -> str:
    """The name of the saved array that holds a site, which may be one step of a scan."""
    return storable_name(without_steps(site))
