"""A target's tail index, as the report's tables hold it."""

import math

from bnnprior.graph.model import Target
from bnnprior.theory.predict import tails_in


def tail_index(target: Target) -> float:
    """NaN where the theory proves none."""
    (tail,) = tails_in(target.graph, [target.site], target.element, target.side).values()
    return tail.tail_index or math.nan
