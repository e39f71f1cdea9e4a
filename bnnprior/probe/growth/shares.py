"""Each site's part of a unit's growth."""

from collections.abc import Sequence

import numpy as np

from bnnprior.probe.growth.ray import Ray

_STEP = 0.01  # of the radius's logarithm: too short to change the path, too long for any constant
_NOTHING = 1e-4  # of the whole


def parts_of_height(ray: Ray, names: Sequence[str]) -> dict[str, float]:
    """As fractions of the whole, for the sites that have one.

    The sites are drawn in one after another, and each gets the drop that it causes. Of paths that
    are equally heavy the last one drawn in would get all, so both orders are averaged.
    """
    forth, back = (_drops(ray, order) for order in (names, names[::-1]))
    drops = {name: max(forth.get(name, 0) + back.get(name, 0), 0) for name in names}
    whole = sum(drops.values())
    kept = {name: drop for name, drop in drops.items() if drop > _NOTHING * whole}
    return {name: drop / sum(kept.values()) for name, drop in kept.items()}


def _drops(ray: Ray, names: Sequence[str]) -> dict[str, float]:
    def drawn_in(start: Ray, some: Sequence[str]) -> Ray:
        return start.with_places({name: ray.places[name].nearer(1 - _STEP) for name in some})

    def split(start: Ray, some: Sequence[str], end: float) -> dict[str, float]:
        if not np.isfinite(drop := start.height - end) or abs(drop) < _NOTHING * _STEP * ray.height:
            return {}
        if len(some) == 1:
            return {some[0]: drop}
        first, second = some[: len(some) // 2], some[len(some) // 2 :]
        middle = drawn_in(start, first)
        return split(start, first, middle.height) | split(middle, second, end)

    return split(ray, names, drawn_in(ray, names).height)
