"""Where NUTS and SVI start."""

from typing import Any

from numpyro.infer import init_to_median


def init_to_bulk(site: dict[str, Any] | None = None) -> Any:
    """An `init_strategy` or `init_loc_fn` that starts each weight at a moderate value of its prior.

    It is the median of three prior draws: that keeps two thirds of a Gaussian's spread, so signals
    pass through a deep network, and squares the chance of an outlier.
    """
    return init_to_median(site, num_samples=3)
