"""Spatially correlated Gaussian filters on a digit. Pooling and correlation change no β: 2, 1, 2/3.

bnnprior check --model models/correlated_convnet.py:model
"""

import jax
import numpy as np
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import bnnprior as bp

DIGIT = load_digits().data[0] / 16
FILTER = bp.CorrelatedNormal((3, 3), lengthscale=2.0)


def model(x: np.ndarray = DIGIT) -> None:
    images = x.reshape(-1, 8, 8, 1)
    h = jax.nn.relu(bp.conv("conv1", images, 4, 3, prior=FILTER, scaling="he", padding="valid"))
    h = h.reshape(-1, 3, 2, 3, 2, 4).max(axis=(2, 4))  # 2 × 2 max pooling
    h = jax.nn.relu(bp.conv("conv2", h, 4, 3, prior=FILTER, scaling="he"))
    bp.dense("logits", h.reshape(len(h), -1), 10, prior=dist.Normal(), scaling="lecun")
