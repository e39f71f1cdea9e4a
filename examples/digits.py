"""On a real image, do Laplace weights give heavier-tailed units than Gaussian weights?

Both priors get the same variance, so only their shape differs. Needs scikit-learn:

    pip install ".[examples]" && python examples/digits.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import bnnprior as bp

PRIORS = {"Gaussian": dist.Normal(), "Laplace": dist.Laplace()}


def compare(path: Path, draws: int = 500_000, probe: bool = True) -> dict[str, bp.Report]:
    image = load_digits().data[0] / 16
    figure, axes = plt.subplots(
        2, 2, figsize=(10, 7), sharex="row", sharey="row", layout="constrained"
    )
    reports = {}
    for (name, prior), (top, bottom) in zip(PRIORS.items(), axes.T, strict=True):
        network = bp.MLP([8, 8, 8], prior=prior, scaling="he")
        reports[name] = bp.check(network, image, draws=draws, probe=probe)
        bp.plot_survival(reports[name], ax=top).set_title(f"{name} weights")
        bp.plot_depth(reports[name], ax=bottom)
    figure.savefig(path, dpi=120)
    return reports


if __name__ == "__main__":
    for report in compare(Path("digits.png")).values():
        print(report, end="\n\n")
    print("Saved digits.png")
