"""A prior that is generalized Weibull-tail but not Weibull-tail: its slope never settles.

P(|w| > t) = exp(−t^β l(t)) with l(t) = 1 + cos²(ln t) (Vladimirova, Arbel and Girard, section 2).

    python examples/oscillating_prior.py
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist

import bnnprior as bp

# With s = ln t, the exponent rises if β (3 + cos 2s) / 2 ≥ sin 2s everywhere: that is 2β² ≥ 1.
SMALLEST_BETA = 0.5**0.5


class Oscillating(dist.Distribution):
    support = dist.constraints.real

    def __init__(self, beta: float) -> None:
        if not beta >= SMALLEST_BETA:
            raise ValueError(f"Below β = 1/√2 the density would be negative in places; got {beta}.")
        self.beta = beta
        super().__init__()

    def log_depth(self, s: jax.Array) -> jax.Array:
        """log(−log P(|w| > eˢ))."""
        return self.beta * s + jnp.log1p(jnp.cos(s) ** 2)

    def log_prob(self, value: jax.Array) -> jax.Array:
        s = jnp.log(jnp.abs(value))
        rate = self.beta * (1 + jnp.cos(s) ** 2) - jnp.sin(2 * s)
        return jnp.log(rate / 2) + (self.beta - 1) * s - jnp.exp(self.log_depth(s))

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        signed = jax.random.laplace(key, sample_shape)
        target = jnp.log(jnp.abs(signed))

        def halve(
            i: int, s: jax.Array
        ) -> jax.Array:  # l is at most 2, so s is within 1 of its start
            return s + jnp.where(self.log_depth(s) > target, -1, 1) * 0.5 ** (i + 1)

        return jnp.sign(signed) * jnp.exp(jax.lax.fori_loop(0, 52, halve, target / self.beta))


@bp.tail_of.register
def _(prior: Oscillating) -> bp.Tail:
    return bp.Tail(prior.beta, reason="l(t) lies between 1 and 2")


def draw(path: Path, betas: tuple[float, ...] = (1, 2, 4)) -> None:
    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    for beta in betas:
        growth, chains = (
            bp.probe_tail(bp.MLP([1], prior=Oscillating(beta)), [1.0], site="layer1", method=method)
            for method in ("growth", "chains")
        )
        print(f"β = {beta}: growth gives {growth.beta:.3g} ± {growth.se:.2g}.", end=" ")
        print(f"Chains give {chains.beta:.3g}. {chains.reason}")
        height = chains.path.median(axis=1)
        (line,) = ax.plot(height - np.log(height.index) / beta, "o-", markersize=3)
        line.set_label(f"β = {beta}")
    ax.set(xscale="log", xlabel="power $k$ of the tilt", ylabel="E log|w| − (log $k$) / β")
    ax.set_title("A Weibull tail would level off", fontsize="medium")
    figure.legend(frameon=False, loc="outside right center")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path("oscillating_prior.png"))
    print("Saved oscillating_prior.png")
