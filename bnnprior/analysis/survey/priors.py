"""A model's priors and likelihoods, as they would be written."""

import math
from typing import Any

import jax
import numpy as np
import pandas as pd

from bnnprior.analysis.survey.subject import Subject
from bnnprior.graph.nodes import KEY, Node
from bnnprior.priors.anatomy import unwrap


def priors_of(subject: Subject) -> pd.DataFrame:
    outcomes = {each.name: each for each in subject.outcomes}
    sites = {name: s for name, s in subject.graph.latent.items() if name not in outcomes}
    rows = {name: (site.node.shape, described(site.distribution)) for name, site in sites.items()}
    rows |= {name: (each.drawn.shape, described(each.law)) for name, each in outcomes.items()}
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="site"), ["shape", "law"])


def described(law: Any) -> str:
    """As it would be written, with the latent sites that a random parameter comes from."""

    def shown(value: Any) -> str:
        if isinstance(value, Node) and value.is_random:
            names = sorted(value.sources - {KEY})
            return f"from {', '.join(names)}" if 0 < len(names) < 3 else "from the network"
        array = np.asarray(value.compact if isinstance(value, Node) else value, float)
        low, high = array.min(initial=math.inf), array.max(initial=-math.inf)
        return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"

    law = unwrap(law)
    own = vars(law)
    parameters = [
        f"{name}={shown(own[name])}"
        for name in law.arg_constraints
        if isinstance(own.get(name), Node | np.ndarray | jax.Array | float | int)
    ]
    if not parameters and "base_dist" in own:
        scales = [vars(step).get("scale") for step in own.get("transforms", ())]
        parameters = [
            described(law.base_dist),
            *(f"times {shown(s)}" for s in scales if s is not None),
        ]
    return f"{type(law).__name__}({', '.join(parameters)})"
