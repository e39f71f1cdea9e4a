"""Small random models, on which the theory is set against the probe."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import bnnprior as bp
from bnnprior.analysis.results import judge

X, WIDTH = np.array([1.0, -2.0, 0.5, 0.3]), 4
PRIORS = [
    dist.Normal(),
    dist.Normal(),
    dist.Normal(1, 1),
    dist.Laplace(),
    bp.GeneralizedNormal(4),
    bp.DoubleWeibull(0.7),
    dist.Uniform(-1, 1),
    dist.Exponential(),
    dist.MultivariateNormal(np.zeros(WIDTH), (np.eye(WIDTH) + 1) / 2),
]
relu = jax.nn.relu


class Weights:
    """Samples a fresh weight at each call, from a random prior."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.count, self.matrices = rng, 0, []

    def __call__(self, *shape: int, prior: dist.Distribution | None = None) -> jax.Array:
        self.count += 1
        prior = prior or PRIORS[self.rng.integers(len(PRIORS))]
        batch = shape[: len(shape) - prior.event_dim]
        weight = numpyro.sample(f"w{self.count}", prior.expand(batch).to_event())
        if shape == (WIDTH, WIDTH):
            self.matrices.append(weight)
        return weight


def convolved(g: jax.Array, kernel: jax.Array) -> jax.Array:
    return jnp.convolve(g, kernel[:3], mode="same")


def scanned(g: jax.Array, stack: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda h, w: (relu(h) @ w, None), g, stack)[0]


# Each takes the latest value g, an earlier one h (which may be g), and a source of weights.
STEPS: dict[str, Callable[[jax.Array, jax.Array, Weights], jax.Array]] = {
    "layer": lambda g, h, w: g @ w(WIDTH, WIDTH),
    "ReLU layer": lambda g, h, w: relu(g) @ w(WIDTH, WIDTH),
    "a weight used twice": lambda g, h, w: g @ w.matrices[-1],
    "bias": lambda g, h, w: g + w(WIDTH),
    "gain": lambda g, h, w: g * w(WIDTH),
    "learned scale": lambda g, h, w: g @ w(4, 4, prior=dist.Normal(0, w(prior=dist.HalfNormal()))),
    "residual": lambda g, h, w: h + relu(g) @ w(WIDTH, WIDTH),
    "convolution": lambda g, h, w: convolved(g, w(WIDTH)),
    "scan": lambda g, h, w: scanned(g, w(2, WIDTH, WIDTH)),
    "g + h": lambda g, h, w: g + h,
    "g - h": lambda g, h, w: g - h,
    "g * h": lambda g, h, w: g * h,
    "max(g, h)": lambda g, h, w: jnp.maximum(g, h),
    "where(h > 0, g, 1)": lambda g, h, w: jnp.where(h > 0, g, 1),
    "gate": lambda g, h, w: g * jax.nn.sigmoid(h),
    "concatenate": lambda g, h, w: jnp.concatenate([h[2:], g[:2]]),
    "reverse": lambda g, h, w: g[::-1],
    "max pooling": lambda g, h, w: jnp.repeat(g.reshape(2, 2).max(1), 2),
    "mean pooling": lambda g, h, w: jnp.repeat(g.reshape(2, 2).mean(1), 2),
    "centre": lambda g, h, w: g - g.mean(),
    "cumsum": lambda g, h, w: jnp.cumsum(g)[::-1],
    "layer norm": lambda g, h, w: jax.nn.standardize(g),
    "RMS norm": lambda g, h, w: g * jax.lax.rsqrt(jnp.mean(g**2) + 1e-5),
    "softmax": lambda g, h, w: jax.nn.softmax(g),
    "relu": lambda g, h, w: relu(g),
    "elu": lambda g, h, w: jax.nn.elu(g),
    "tanh": lambda g, h, w: jnp.tanh(g),
    "-abs(g)": lambda g, h, w: -jnp.abs(g),
    "g - g": lambda g, h, w: g - g,
    "g * g": lambda g, h, w: g * g,
    "relu(-abs(g))": lambda g, h, w: relu(-jnp.abs(g)),
    "exp(g)": lambda g, h, w: jnp.exp(g),
    "log1p(abs(g))": lambda g, h, w: jnp.log1p(jnp.abs(g)),
    "1 / g": lambda g, h, w: 1 / g,
    "a mask of zeros": lambda g, h, w: g * np.zeros(WIDTH),
    "a mask with zeros": lambda g, h, w: g * np.array([1.0, 0, 1, 0]),
}
# The last eight mostly end a graph's story, and layers are what networks are made of.
_ODDS = np.array([4, 4] + [1] * (len(STEPS) - 10) + [0.3] * 8)


def switch(w: Weights, probability: float, *shape: int) -> jax.Array:
    return w(*shape, prior=dist.Bernoulli(probability))


def dropout(g: jax.Array) -> jax.Array:
    return jnp.where(jax.random.bernoulli(numpyro.prng_key(), 0.5, g.shape), 2 * g, 0)


GATES: dict[str, Callable[[jax.Array, jax.Array, Weights], jax.Array]] = {
    "Bernoulli mask": lambda g, h, w: g * switch(w, 0.3, WIDTH),
    "rare choice": lambda g, h, w: jnp.where(switch(w, 1e-6), g, h),
    "a choice that is never made": lambda g, h, w: jnp.where(switch(w, 0.0), g, h),
    "two gates that exclude each other": lambda g, h, w: h + (z := switch(w, 0.5)) * (1 - z) * g,
    "expert": lambda g, h, w: jnp.stack([g, h, -h])[w(prior=dist.Categorical(np.ones(3) / 3))],
    "cond": lambda g, h, w: jax.lax.cond(h[1] > 0, lambda: g, lambda: h),
    "dropout": lambda g, h, w: dropout(g),
    "narrow window": lambda g, h, w: jnp.where(abs(w(prior=dist.Normal()) - 1) < 0.01, g, h),
}


class Graph(NamedTuple):
    """A `harsh` one has discrete gates too, and half its steps scaled by 1e-6 to 1e6."""

    seed: int
    steps: tuple[str, ...]
    side: str = "both"
    harsh: bool = False

    @classmethod
    def random(cls, seed: int, harsh: bool = False) -> "Graph":
        rng = np.random.default_rng(seed)
        names, odds = [*STEPS, *GATES], np.r_[_ODDS, [1.0 * harsh] * len(GATES)]
        steps = rng.choice(names, rng.integers(2, 7), p=odds / odds.sum())
        side = str(rng.choice(["both", "both", "left", "right"]))
        return cls(seed, tuple(steps.tolist()), side, harsh)

    def model(self) -> None:
        rng = np.random.default_rng([self.seed, 1])
        weights = Weights(rng)
        values = [X @ weights(WIDTH, WIDTH)]
        for step in self.steps:
            value = (STEPS | GATES)[step](values[-1], values[rng.integers(len(values))], weights)
            is_scaled = self.harsh and rng.random() < 0.5
            values.append(value * 10 ** rng.uniform(-6, 6) if is_scaled else value)
        numpyro.deterministic("unit", values[-1][0])

    def probe(self, method: str) -> bp.TailProbe:
        return bp.probe_tail(self.model, site="unit", side=self.side, method=method, progress=False)

    def compare(self, method: str = "auto") -> tuple[bp.Tail, bp.TailProbe, str]:
        """The theory, the probe and the verdict."""
        tail = bp.predict_tails(self.model, sites="unit", side=self.side)["unit"]
        probe = self.probe(method)
        always_zero = "points tried" in probe.reason or "no tail there" in probe.reason
        if always_zero and tail.status != "unknown":
            claims_a_tail = tail.status == "exact" and tail.beta < np.inf
            return tail, probe, "disagrees" if claims_a_tail else "agrees"
        return tail, probe, judge(tail, probe)[0]
