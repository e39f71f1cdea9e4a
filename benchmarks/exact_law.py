"""`exact_law` against mpmath at 30 digits: accuracy, and speed on the paper's layer 4.

The Meijer-G sum is the published form. Where it has too many terms, the reference is mpmath's
quadrature of the Mellin integral. Targets: 1e-9 relative in log P, and 100 times faster.
"""

import itertools
import math
import time
from collections import Counter

import mpmath as mp
import numpy as np
from laws import print_header, print_row
from scipy.optimize import brentq

from bnnprior import MLP, ExactLaw, exact_law

mp.mp.dps = 30


def relu_law(widths: list[int]) -> ExactLaw:
    return exact_law(MLP([*widths, 1]), [1.0], f"layer{len(widths) + 1}")


def meijer_g(widths: list[int], t: float) -> float:
    """Terms that differ only in the order of the layers are evaluated once."""
    chances: Counter[tuple[int, ...]] = Counter()
    for live in itertools.product(*(range(1, width + 1) for width in widths)):
        chances[tuple(sorted(live))] += math.prod(map(math.comb, widths, live))
    total = 0
    for live, ways in chances.items():
        shapes = [mp.mpf(n) / 2 for n in (1, *live)]
        tail = mp.meijerg([[], [1]], [[0, *shapes], []], mp.mpf(t) ** 2 / 2 ** len(shapes))
        total += ways * tail / mp.fprod(map(mp.gamma, shapes))
    return float(mp.log(total / 2 ** (sum(widths) + 1)))


def mellin_quadrature(width: int, layers: int, t: float, order: float) -> float:
    """Along Re s = `order`. Any positive order is right; near the saddle nothing cancels."""
    weights = [mp.binomial(width, n) / mp.gamma(mp.mpf(n) / 2) for n in range(width + 1) if n]

    def log_integrand(y: float) -> mp.mpc:
        s = mp.mpc(order, y)
        gammas = [mp.gamma((1 + s) / 2), mp.gamma((2 + s) / 2)]
        for n in range(1, width - 1):
            gammas.append(gammas[-2] * (n + s) / 2)
        layer = mp.log(mp.fdot(weights, gammas)) + (s / 2 - width) * mp.ln2
        unit = s / 2 * mp.ln2 + mp.log(gammas[0] / mp.sqrt(mp.pi))
        return layers * layer + unit - s * mp.log(t) - mp.log(s)

    peak, edges = log_integrand(0).real, [0.0, math.sqrt(order) / 10]
    while log_integrand(edges[-1]).real > peak - 40:
        edges.append(1.6 * edges[-1])
    nodes, factors = np.polynomial.legendre.leggauss(16)
    area = mp.fsum(
        (b - a) / 2 * factor * mp.exp(log_integrand(a + (b - a) * (node + 1) / 2) - peak).real
        for a, b in itertools.pairwise(edges)
        for node, factor in zip(nodes, factors, strict=True)
    )
    return float(peak + mp.log(area / (2 * mp.pi)))


print_header(["Widths before the unit", "log P", "Reference", "Relative error"])
ours_time = their_time = 0.0
for t in (1.0, 10.0, 100.0, 1e4):
    start = time.perf_counter()
    ours = relu_law([4, 4, 4]).logsf(t)
    middle = time.perf_counter()
    theirs = meijer_g([4, 4, 4], t)
    if t > 1:  # the first call of each warms it up
        ours_time, their_time = (
            ours_time + middle - start,
            their_time + time.perf_counter() - middle,
        )
    print_row(["4, 4, 4", f"{theirs:.5g}", "Meijer-G", f"{abs(ours / theirs - 1):.0e}"])
for width, log_p in itertools.product((4, 4096), (-50, -1e5)):
    law = relu_law([width] * 49)
    log_t = brentq(
        lambda u, law=law, p=log_p: law.logsf(math.exp(u)) - p,
        0,
        250 if width == 4 else 300,
        xtol=1e-3,
    )
    t = math.exp(log_t)
    theirs = mellin_quadrature(width, 49, t, math.exp(law.logpdf(t) - law.logsf(t) + log_t))
    error = abs(law.logsf(t) / theirs - 1)
    print_row([f"49 layers of {width}", f"{theirs:.5g}", "quadrature", f"{error:.0e}"])
print(f"\nOn the paper's layer 4, set-up included: {their_time / ours_time:.0f} times faster")
