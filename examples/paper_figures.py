"""Every data figure of the two sources, redrawn, and the moments behind the slides' theorem.

The paper: Vladimirova, Arbel and Girard, "Bayesian neural network unit priors and generalized
Weibull-tail property". Its Figure 2 is a diagram. The slides: Vladimirova, "Bayesian neural
networks become heavier-tailed with depth".

    python examples/paper_figures.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bnnprior as bp


def draw(path: Path, draws: int = 10**6, probe: bool = True) -> None:
    network, x = bp.MLP([4] * 4), np.random.default_rng(0).standard_normal(10_000)
    report = bp.check(network, x, draws=draws, probe=False)
    # As a plain function it has no exact law, so its curves come from the probe.
    probed = bp.check(lambda x: network(x), x, draws=draws, probe=probe)
    layers = bp.predict_tails(bp.MLP([4] * 10), x, sites=[f"layer{i}" for i in (1, 2, 3, 10)])
    panels = {
        "The paper, Figure 1": (bp.plot_weibull, report),
        "The slides: densities": (bp.plot_densities, report),
        "The slides: tails": (bp.plot_survival, report),
        "The slides: unit balls": (bp.plot_unit_balls, layers),
        "Moments, with the exact law": (bp.plot_moments, report),
        "Moments, with the probe": (bp.plot_moments, probed),
    }
    figure, axes = plt.subplots(3, 2, figsize=(12, 12), layout="constrained")
    for (title, (plot, result)), ax in zip(panels.items(), axes.flat, strict=True):
        plot(result, ax=ax).set_title(title)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    draw(Path("paper_figures.png"))
    print("Saved paper_figures.png")
