"""Columns that number the rows, and measure nothing."""

import re

import numpy as np
import pandas as pd

_NAME = re.compile(r"(.*[ _.])?(id|idx)|index|row|#|unnamed: [\d.]+", re.IGNORECASE)


def warn_of_counters(table: pd.DataFrame) -> str:
    """A sentence to add to a note, or nothing. They stay in: a fit may have been made with them."""
    numbers = table.select_dtypes("number")
    in_order = np.sort(numbers.to_numpy(float), axis=0)
    counts = (in_order[1:] == in_order[:-1] + 1).all(0) & (len(table) > 2)
    counting = set(numbers.columns[counts])
    found = [repr(name) for name in table.columns if name in counting or _NAME.fullmatch(name)]
    if not found:
        return ""
    return (
        f" Warning: these columns look like row counters, yet were read as data: "
        f"{', '.join(found[:12])}. Leave them out with --columns."
    )
