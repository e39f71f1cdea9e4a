"""Each site's part of a unit's growth."""

import numpy as np
import pandas as pd

from bnnprior.graph.nodes import KEY
from bnnprior.tails.rays.ray import Ray

_STEP = 0.01  # of the radius's logarithm: too short to change the path, too long for any constant
_CONSTANT = 5.0  # a change of the unit's logarithm that is no growth


def fractions_of_growth(ray: Ray) -> pd.Series:
    """Each site's fraction of the growth, for the sites that have one. They add up to 1.

    A site lies on a heaviest path if moving it further out raises the unit, and on all of them if
    drawing it in lowers the unit. What the second kind leave is divided among the first.
    """

    def change(names: list[str], step: float) -> float:
        moved = ray.with_places({name: ray.places[name].scaled(1 + step) for name in names})
        rise = (moved.height - ray.height) * np.sign(step)
        return rise if _CONSTANT < rise < np.inf else 0.0

    raises = pd.Series({name: change([name], _STEP) for name in ray.moving}, dtype=float)
    parts, whole = raises[raises > 0], change(ray.moving, _STEP)
    if parts.sum() > whole + _CONSTANT:
        needed = parts.clip(upper=[change([name], -_STEP) for name in parts.index])
        spare = (parts - needed).where(parts - needed > _CONSTANT, 0)
        parts = needed + (spare / spare.sum() * max(whole - needed.sum(), 0)).fillna(0)
    return (parts / parts.sum()).rename({KEY: "prng_key"}).rename("share").rename_axis("site")
