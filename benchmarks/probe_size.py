"""`probe_tail` on the last layer of an MLP of 784, 256, 256, 256, 10. A few minutes."""

import time

import numpy as np
import numpyro.distributions as dist
from laws import print_header, print_row
from speed import in_new_process, peak_gigabytes

import bnnprior as bp

PRIORS = {"Gaussian": (dist.Normal, 1 / 2), "Laplace": (dist.Laplace, 1 / 4)}


def run(name: str) -> list[str]:
    prior, beta = PRIORS[name]
    model = bp.MLP([256, 256, 256, 10], prior=prior(), scaling="he")
    image, start = np.random.default_rng(0).random(784), time.perf_counter()
    probe = bp.probe_tail(model, image, site="layer4", progress=False)
    seconds, found = time.perf_counter() - start, f"{probe.beta:.4f} ± {probe.se:.4f}"
    return [
        name,
        f"{beta}",
        found if probe.resolved else probe.reason,
        f"{seconds:.0f} s",
        f"{peak_gigabytes():.2f} GB",
    ]


if __name__ == "__main__":
    print_header(["Weights", "β", "Probe", "Time", "Memory"])
    for name in PRIORS:
        print_row(in_new_process(run, name))
