"""`predict_tails` on 50 layers of 448, so 10⁷ weights. Usage: theory_speed.py [WIDTH]."""

import resource
import sys
import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

import bnnprior as bp

WIDTH, LAYERS = int(sys.argv[1]) if sys.argv[1:] else 448, 50


def plain(x: np.ndarray) -> None:
    bp.MLP([WIDTH] * LAYERS, prior=dist.Laplace(), activation="gelu", bias=dist.Normal())(x)


def by_hand(x: np.ndarray) -> None:
    """Pre-norm residual blocks, with priors written as NumPyro's tutorials do."""
    for i in range(LAYERS):
        zeros = jax.numpy.zeros((WIDTH, WIDTH))
        x = x + jax.nn.standardize(x) @ numpyro.sample(f"w{i}", dist.Normal(zeros, 1 + zeros))


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


x = np.random.default_rng(0).normal(size=WIDTH)
bp.predict_tails(bp.MLP([2]), x)
print(f"The weights would take {8 * LAYERS * WIDTH**2 / 1e6:.0f} MB.")
for model in (plain, by_hand):
    start = time.perf_counter()
    jax.eval_shape(lambda model=model: numpyro.handlers.seed(model, 0)(x))
    traced, before = time.perf_counter(), peak_mb()
    last = [*bp.predict_tails(model, x).values()][-1]
    seconds = time.perf_counter() - traced
    print(
        f"{model.__name__}: β = {last.beta:.3g} ({last.status}) in {seconds:.1f} s, "
        f"{seconds / (traced - start):.0f} times the tracing; {peak_mb() - before:.0f} MB more."
    )
