import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import log_likelihood
from numpyro.infer.util import initialize_model
from scipy import stats

import bnnprior as bp

X, WEIGHT, COUNTS = np.array([[-1.0], [0.5], [2.0]]), np.array([[[1.5]]]), np.array([0, 3, 17])
MEANS = np.exp(1.5 * X[:, 0])


@pytest.mark.parametrize(
    ("noise", "latent", "law"),
    [
        (None, {}, stats.poisson(MEANS)),
        (0.5, {}, stats.nbinom(4, 4 / (4 + MEANS))),
        (dist.HalfNormal(), {"noise": np.array([0.5])}, stats.nbinom(4, 4 / (4 + MEANS))),
    ],
)
def test_counts_have_the_density_that_scipy_gives(noise, latent, law, x64):
    model = bp.MLP([1], likelihood="counts", noise=noise)
    found = log_likelihood(model, {"layer1_weight": WEIGHT, **latent}, X, COUNTS)["y"]
    np.testing.assert_allclose(found[0], law.logpmf(COUNTS), rtol=1e-6)


@pytest.mark.parametrize("bad", [-1, 2.5, np.nan])
def test_counts_are_whole_numbers_from_zero(bad):
    model = bp.MLP([1], likelihood="counts")
    with pytest.raises(ValueError, match=f"whole numbers from 0, but it holds '{bad}"):
        log_likelihood(model, {"layer1_weight": WEIGHT}, X, np.array([0, bad, 1]))


def test_overdispersed_counts_start_where_stock_nuts_does(rng):
    model = bp.MLP([32, 32, 1], likelihood="counts", noise=dist.HalfNormal())
    data = 5 * rng.normal(size=(50, 20)), rng.poisson(3, 50)
    with numpyro.validation_enabled():
        start = initialize_model(jax.random.key(0), model, model_args=data).param_info
    assert np.isfinite(start.potential_energy)
