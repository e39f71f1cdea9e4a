import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pytest
from flax import linen
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale

import bnnprior as bp


def tanh_network(x, y=None):
    """Standard normal weights, and a gamma prior on the noise's precision."""
    h = x
    for depth, width in enumerate([32, 32, 1], 1):
        units = h @ numpyro.sample(f"w{depth}", dist.Normal(jnp.zeros((h.shape[1], width)), 1))
        h = jnp.tanh(units)
    precision = numpyro.sample("precision", dist.Gamma(3.0, 1.0))
    with numpyro.plate("data", len(x)):
        numpyro.sample("y", dist.Normal(units, 1 / jnp.sqrt(precision)).to_event(1), obs=y)


class Convolutional(linen.Module):
    @linen.compact
    def __call__(self, images):
        h = linen.avg_pool(linen.relu(linen.Conv(4, (3, 3))(images)), (2, 2), (2, 2))
        h = linen.relu(linen.Conv(8, (3, 3))(h)).reshape(len(h), -1)
        h = linen.relu(linen.Dense(32)(h))
        return linen.Dense(10)(h)


def convolutional(x, y=None):
    logits = bp.apply_module("nn", Convolutional(), x, prior=dist.Normal())
    numpyro.sample("y", dist.Categorical(logits=logits), obs=y)


@pytest.fixture(scope="session")
def diabetes():
    data = load_diabetes()
    return tanh_network, scale(data.data), scale(data.target)[:, None]


@pytest.fixture(scope="session")
def digits():
    data = load_digits()
    return convolutional, data.images[..., None] / 16, data.target


@pytest.fixture(scope="session")
def diabetes_report(diabetes):
    return bp.check(*diabetes, draws=2000, probe=False, progress=False)
