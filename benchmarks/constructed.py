"""Units whose β is known by construction, with shifts and scales from 1e-8 to 1e8.

Theory and probe share the traced graph, so neither is an oracle for the other. Here the truth comes
from a table of how each activation grows. Usage: constructed.py [THEORY UNITS [PROBED UNITS]].
"""

import math
import multiprocessing
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import nn

import bnnprior as bp


class Activation(NamedTuple):
    """Towards −∞ and +∞ it grows like |u| to these powers, negated where it is negative."""

    function: Callable[[jax.Array], jax.Array]
    left: float
    right: float


def plain_softplus(u: jax.Array) -> jax.Array:
    return jnp.log(1 + jnp.exp(u))


ACTIVATIONS = {
    "relu": Activation(nn.relu, 0, 1),
    "leaky relu": Activation(nn.leaky_relu, -1, 1),
    "elu": Activation(nn.elu, 0, 1),
    "gelu": Activation(nn.gelu, 0, 1),
    "silu": Activation(nn.silu, 0, 1),
    "softplus": Activation(nn.softplus, 0, 1),
    "tanh": Activation(jnp.tanh, 0, 0),
    "sigmoid": Activation(nn.sigmoid, 0, 0),
    "relu6": Activation(nn.relu6, 0, 0),
    "soft sign": Activation(nn.soft_sign, 0, 0),
    "sine": Activation(jnp.sin, 0, 0),
    "snake": Activation(lambda u: u + jnp.sin(u) ** 2, -1, 1),
    "square": Activation(jnp.square, 2, 2),
    "cube on the left": Activation(lambda u: jnp.where(u > 0, u, u**3), -3, 1),
    "root": Activation(lambda u: (1 + u**2) ** 0.25, 0.5, 0.5),
    "Huber": Activation(lambda u: jnp.where(abs(u) < 1, u**2 / 2, abs(u) - 0.5), 1, 1),
    "bump": Activation(lambda u: jnp.exp(-(u**2)), 0, 0),
    "plain softplus": Activation(plain_softplus, 0, 1),
    "plain log cosh": Activation(lambda u: jnp.log(jnp.cosh(u)), 1, 1),
    "plain swish": Activation(lambda u: u * jnp.exp(u) / (1 + jnp.exp(u)), 0, 1),
    "plain mish": Activation(lambda u: u * jnp.tanh(plain_softplus(u)), 0, 1),
    "plain log sigmoid": Activation(lambda u: -plain_softplus(-u), -1, 0),
    "saturating late": Activation(lambda u: (s := plain_softplus(u)) / (1 + 1e-8 * s), 0, 0),
}
PRIORS = [
    (dist.Normal(), 0.5),
    (dist.Laplace(), 1.0),
    (bp.GeneralizedNormal(4.0), 0.25),
    (bp.DoubleWeibull(0.5), 2.0),
]


class Constructed(NamedTuple):
    """A weight through maps u ↦ φ(scale·u + shift), one more affine map, and maybe a weight."""

    activations: tuple[str, ...]
    affine: tuple[tuple[float, float], ...]
    priors: tuple[int, ...]

    @classmethod
    def random(cls, seed: int) -> "Constructed":
        rng = np.random.default_rng(seed)
        names = rng.choice(list(ACTIVATIONS), rng.choice([1, 1, 2, 3]))
        shape = (len(names) + 1, 2)
        # Half the units keep to the scales at which the probe can be expected to answer.
        numbers = rng.choice([-1, 1], shape) * 10 ** (rng.uniform(-1, 1, shape) * [8, 2][seed % 2])
        priors = rng.integers(len(PRIORS), size=rng.integers(1, 3))
        return cls((*names.tolist(),), (*map(tuple, numbers.tolist()),), (*priors.tolist(),))

    def model(self) -> None:
        u, *last = (numpyro.sample(f"w{i}", PRIORS[p][0]) for i, p in enumerate(self.priors))
        for name, (scale, shift) in zip(self.activations, self.affine, strict=False):
            u = ACTIVATIONS[name].function(scale * u + shift)
        scale, shift = self.affine[-1]
        numpyro.deterministic("unit", math.prod(last, start=scale * u + shift))

    @property
    def beta(self) -> float:
        ends = [-1.0, 1.0]
        for name, (scale, _) in zip(self.activations, self.affine, strict=False):
            _, left, right = ACTIVATIONS[name]
            ends = [abs(end) * (right if end * scale > 0 else left) for end in ends]
        first, *last = (PRIORS[p][1] for p in self.priors)
        theta = first * max(map(abs, ends)) + sum(last)
        return 1 / theta if theta else math.inf

    def theory(self) -> str:
        """Its status, or "wrong"."""
        tail = bp.predict_tails(self.model, sites="unit")["unit"]
        holds = math.isclose(tail.beta, self.beta) or (
            tail.status != "exact" and not tail.beta > self.beta
        )
        return tail.status if holds else "wrong"

    def growth(self) -> str:
        return self.probe("growth")

    def probe(self, method: str = "auto") -> str:
        probe = bp.probe_tail(self.model, site="unit", method=method, progress=False)
        if not probe.resolved:
            return "unresolved"
        return "resolved" if math.isclose(probe.beta, self.beta, rel_tol=0.05) else "wrong"


def run(way: str, seed: int) -> tuple[str, str, str]:
    outcome = getattr(unit := Constructed.random(seed), way)()
    if outcome == "wrong":
        print(way, seed, unit, unit.beta, flush=True)
    return way, ["1e-8 to 1e8", "0.01 to 100"][seed % 2], outcome


def main(by_theory: int = 5000, by_probe: int = 400) -> None:
    counts = {"theory": by_theory, "growth": by_theory, "probe": by_probe}
    tasks = [(way, seed) for way, count in counts.items() for seed in range(count)]
    # Fresh processes now and then, because JAX keeps what it has compiled.
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=40) as pool:
        results = pd.DataFrame(pool.starmap(run, tasks, 5), columns=["way", "scales", "outcome"])
    print(pd.crosstab([results["way"], results["scales"]], results["outcome"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
