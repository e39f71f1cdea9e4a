"""A random scale counts like one more weight: β is 1, then 1/2, and 0 under a gamma precision.

bnnprior check --model models/learned_scales.py:model
"""

import jax
import numpyro
import numpyro.distributions as dist

import bnnprior as bp


def model(x: jax.Array) -> None:
    for name in ("layer1", "layer2"):
        scale = numpyro.sample(f"{name}_scale", dist.HalfNormal(x.shape[-1] ** -0.5))
        x = jax.nn.relu(bp.dense(name, x, 8, prior=dist.Normal(0, scale)))
    precision = numpyro.sample("precision", dist.Gamma(3.0, 1.0))
    bp.dense("output", x, 1, prior=dist.Normal(0, precision**-0.5))
