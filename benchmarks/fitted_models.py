"""Theory and probe after the data, on 4 networks with 10 likelihoods each.

Each layer is read at a training input, and the last one also at an input far from the data.
"""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from flax import linen
from hard_models import LAPLACE, NORMAL, weight
from numpyro.contrib.module import random_flax_module

import bnnprior as bp
from bnnprior.analysis.results import judge

RNG = np.random.default_rng(0)
X, AWAY = RNG.normal(size=(40, 4)), 4 * RNG.normal(size=(1, 4))
SIGNAL = np.sin(X @ [1.0, -1.0, 0.5, 0.0]) + 0.3 * RNG.normal(size=40)
COUNTS = RNG.poisson(np.exp(SIGNAL))


def by_hand(widths: list[int], activation: Callable[..., Any], prior: Any) -> Callable[..., Any]:
    def network(h: jax.Array, outputs: int) -> jax.Array:
        for i, width in enumerate([*widths, outputs], 1):
            h = activation(h) if i > 1 else h
            h = h @ weight(f"w{i}", h.shape[-1], width, prior=prior) + weight(
                f"b{i}", width, prior=prior
            )
        return h

    return network


def with_flax(x: jax.Array, outputs: int) -> jax.Array:
    layers = linen.Sequential([linen.Dense(16), linen.gelu, linen.Dense(outputs)])
    return random_flax_module("nn", layers, NORMAL, input_shape=(1, 4))(x)


NETWORKS = {
    "linear, Laplace": by_hand([], jax.nn.relu, LAPLACE),
    "tanh 16": by_hand([16], jax.nn.tanh, NORMAL),
    "GELU 16, Flax": with_flax,
    "ReLU 16-16": by_hand([16, 16], jax.nn.relu, NORMAL),
}


class Likelihood(NamedTuple):
    law: Callable[[jax.Array], dist.Distribution]
    y: np.ndarray = SIGNAL
    outputs: int = 1


def noisy(prior: dist.Distribution, power: float = 1) -> Likelihood:
    return Likelihood(lambda f: dist.Normal(f[:, 0], numpyro.sample("noise", prior) ** power))


LIKELIHOODS = {
    "fixed noise": Likelihood(lambda f: dist.Normal(f[:, 0], 0.3)),
    "gamma precision": noisy(dist.Gamma(3.0, 1.0), -0.5),
    "log-normal noise": noisy(dist.LogNormal()),
    "half-normal noise": noisy(dist.HalfNormal()),
    "Student-t": Likelihood(lambda f: dist.StudentT(4.0, f[:, 0], 0.3)),
    "heteroscedastic": Likelihood(
        lambda f: dist.Normal(f[:, 0], 0.01 + jax.nn.softplus(f[:, 1])), outputs=2
    ),
    "Poisson": Likelihood(lambda f: dist.Poisson(jax.nn.softplus(f[:, 0])), COUNTS),
    "negative binomial": Likelihood(lambda f: dist.NegativeBinomialLogits(5.0, f[:, 0]), COUNTS),
    "two classes": Likelihood(lambda f: dist.Bernoulli(logits=f[:, 0]), (SIGNAL > 0) * 1),
    "three classes": Likelihood(
        lambda f: dist.Categorical(logits=f), np.digitize(SIGNAL, [-0.5, 0.5]), 3
    ),
}


def model_of(network: str, likelihood: str) -> Callable[..., None]:
    def model(x: jax.Array, y: np.ndarray | None = None) -> None:
        law, _, outputs = LIKELIHOODS[likelihood]
        numpyro.sample("y", law(NETWORKS[network](x, outputs)), obs=y)

    return model


def run(network: str, likelihood: str) -> list[dict[str, object]]:
    model, fit, rows = model_of(network, likelihood), (X, LIKELIHOODS[likelihood].y), []
    tails = bp.predict_tails(model, *fit, group="posterior")
    *hidden, last = tails
    places = [(site, "hidden", X) for site in hidden] + [(last, "output", X), (last, "away", AWAY)]
    for site, place, x in places:
        start = time.perf_counter()
        probe = bp.probe_tail(model, x, site=site, group="posterior", fit_args=fit, progress=False)
        # The theory's answer is for the training inputs.
        tail = bp.Tail.unknown("") if place == "away" else tails[site]
        verdict = judge(tail, probe)[0]
        outcome = "resolved" if probe.resolved else "unresolved"
        rows.append(
            {
                "place": place,
                "theory": tail.status,
                "probe": "disagrees" if verdict == "disagrees" else outcome,
                "seconds": time.perf_counter() - start,
            }
        )
        print(
            network,
            likelihood,
            site,
            place,
            f"{tail.status} {tail.beta:.3g}",
            f"{probe.beta:.3g}" if probe.resolved else probe.reason[:32],
            sep=" | ",
            flush=True,
        )
    return rows


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        results = pool.starmap(run, itertools.product(NETWORKS, LIKELIHOODS), 1)
    table = pd.DataFrame(itertools.chain(*results))
    for column in ("probe", "theory"):
        print(pd.crosstab(table["place"], table[column], margins=True))
    print(f"Median {table['seconds'].median():.1f} s, longest {table['seconds'].max():.0f} s")
