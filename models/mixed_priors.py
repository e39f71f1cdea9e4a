"""A prior of its own in each layer: 1/β adds up to 1/2, 3/2 and 11/4.

bnnprior check --model models/mixed_priors.py:model
"""

import jax
import numpyro.distributions as dist

import bnnprior as bp


def model(x: jax.Array) -> None:
    h = jax.nn.relu(bp.dense("layer1", x, 8, prior=dist.Normal(), scaling="he"))
    h = jax.nn.gelu(bp.dense("layer2", h, 8, prior=dist.Laplace(), scaling="he"))
    bp.dense("output", h, 1, prior=bp.GeneralizedNormal(0.8), scaling="lecun")
