"""How much MCMC draws are worth for a tail."""

import math
from dataclasses import dataclass

import numpy as np

from bnnprior.analysis.advice.fit import LARGEST_RHAT, SHORTEST_CHAIN
from bnnprior.estimators.thresholds import MIN_EXCEEDANCES
from bnnprior.findings import Finding
from bnnprior.inference_data import effective_draws, rank_rhat

VISIBLE_PROBABILITY = 0.01  # a thousand effective draws reach no further
TAIL_SHARE = 0.1  # the tail is this share of the draws, those furthest from the median


@dataclass(frozen=True)
class Mixing:
    """How well a unit's chains have mixed.

    Attributes:
        ess: The effective number of draws: the lesser of the bulk's and the tail's.
    """

    draws: int
    ess: float
    rhat: float = math.nan

    @classmethod
    def of(cls, chains: np.ndarray) -> "Mixing":
        """The mixing of one unit's `(chain, draw)` values."""
        distance = np.abs(chains - np.median(chains))
        in_tail = distance > np.quantile(distance, 1 - TAIL_SHARE)
        if chains.shape[1] < SHORTEST_CHAIN or not in_tail.any():
            return cls(chains.size, chains.size)
        ess = min(effective_draws(chains, "bulk"), effective_draws(in_tail, "mean"), chains.size)
        return cls(chains.size, ess, rank_rhat(chains))

    @property
    def effective_exceedances(self) -> float:
        return TAIL_SHARE * self.ess

    @property
    def draws_needed(self) -> int:
        """The draws that would suffice at this rate of mixing, rounded up to two figures."""
        needed = self.draws * MIN_EXCEEDANCES / self.effective_exceedances
        step = 10 ** (math.floor(math.log10(needed)) - 1)
        return math.ceil(needed / step - 1e-9) * step

    @property
    def refusal(self) -> Finding | None:
        """Why these draws cannot give a tail, or None if they can."""
        enough = self.effective_exceedances >= MIN_EXCEEDANCES
        if self.rhat > LARGEST_RHAT:
            needed = "more" if enough else f"at least {self.draws_needed:,}"
            return Finding("mixing.disagree", rhat=self.rhat, limit=LARGEST_RHAT, needed=needed)
        if enough:
            return None
        return Finding(
            "mixing.too_few",
            draws=self.draws,
            exceedances=self.effective_exceedances,
            limit=MIN_EXCEEDANCES,
            needed=self.draws_needed,
        )
