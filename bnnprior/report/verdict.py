"""The theory against the probe. Draws have no vote."""

import math
from typing import Literal

from bnnprior.priors.tail import Tail
from bnnprior.probe.result import TailProbe

Verdict = Literal["agrees", "disagrees", "unresolved"]

_SHARE, _ERRORS = 0.05, 4  # a difference counts only beyond both


def judge(tail: Tail, probe: TailProbe) -> tuple[Verdict, str]:
    if not probe.resolved:
        return "unresolved", probe.reason
    if tail.status == "unknown":
        return "unresolved", "The theory has no value to compare, so the probe's β stands alone."
    margin = max(_SHARE * tail.beta, _ERRORS * probe.se) if tail.beta < math.inf else 0
    if probe.beta == tail.beta or abs(probe.beta - tail.beta) <= margin:
        return "agrees", "The probe measures the theory's β."
    if tail.status == "bound" and probe.beta > tail.beta:
        return "agrees", "The probe measures a lighter tail than the theory's bound, as it may."
    compared = "lighter" if probe.beta > tail.beta else "heavier"
    return "disagrees", (
        f"The probe measures β = {probe.beta:.3g}, {compared} than the theory's {tail.beta:.3g}. "
        "If you registered a prior with tail_of, check its β against its density."
    )
