import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, draw, z_score
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import handlers
from scipy import signal

import bnnprior as bp

RNG = np.random.default_rng(0)
IMAGE = RNG.normal(size=(5, 5, 2))


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.lists(st.sampled_from([1, 3]), min_size=1, max_size=2),
    st.sampled_from([(), (2,), (2, 3)]),
    st.sampled_from([("same", 1), ("valid", 1), ("valid", 2)]),
)
def test_it_is_scipys_correlation(kernel, batch, walk):
    (padding, stride), rank = walk, len(kernel)
    x = np.random.default_rng(0).normal(size=(*batch, *(6, 5)[:rank], 2))
    options = {"prior": dist.Laplace(), "bias": dist.Normal(), "stride": stride, "padding": padding}
    with jax.enable_x64(True), handlers.seed(rng_seed=0), handlers.trace() as trace:
        units = bp.conv("c", x, 3, kernel, **options)
    weight, bias = (np.asarray(trace[name]["value"]) for name in ("c_weight", "c_bias"))
    for row in np.ndindex(batch):
        for channel in range(3):
            full = sum(
                signal.correlate(x[row][..., i], weight[channel, i], padding) for i in (0, 1)
            )
            expected = full[(slice(None, None, stride),) * rank] + bias[channel]
            np.testing.assert_allclose(np.asarray(units)[row][..., channel], expected, atol=1e-12)


def correlations(lengthscale):
    points = np.array([(i, j) for i in range(3) for j in range(3)])
    return np.exp(-np.hypot(*(points[:, None] - points).T) / lengthscale)


ROW, COLUMN = np.tril(np.ones((3, 3))), np.diag([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("prior", "scaling", "covariance"),
    [
        (dist.Laplace(), "he", np.eye(9) * 2 / 18),
        (bp.CorrelatedNormal((3, 3), 2.0, scale=3.0), None, 9 * correlations(2)),
        (bp.CorrelatedNormal((3, 3), 2.0, scale=3.0), "lecun", correlations(2) / 18),
        (dist.MultivariateNormal(np.zeros(9), correlations(1)), None, correlations(1)),
        (dist.MatrixNormal(0 * ROW, ROW, COLUMN), None, np.kron(ROW @ ROW.T, COLUMN**2)),
    ],
)
def test_a_units_variance(prior, scaling, covariance):
    def model(x):
        bp.conv("c", x, 1, (3, 3), prior=prior, scaling=scaling, padding="valid")

    patch = IMAGE[:3, :3].reshape(9, 2)
    units = draw(model, IMAGE, draws=20_000)["c"][:, 0, 0, 0]
    assert z_score(units**2, np.trace(patch.T @ covariance @ patch)) < Z


def test_channels_are_pooled_and_positions_are_not():
    def model(x):
        bp.conv("c", x, 4, (3, 3), prior=bp.CorrelatedNormal((3, 3)))
        h = bp.conv("d", x, 4, (3, 3), prior=dist.Normal())
        numpyro.deterministic("channels_first", h.transpose(2, 0, 1))

    table = bp.estimate_tails(bp.sample_units(model, IMAGE, draws=2000, progress=False))
    assert table["pooled_units"].tolist() == [4, 4, 1]


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 5, 2), {"kernel_size": 3}, "one image or a batch of sequences"),
        ((5, 5), {"kernel_size": (3, 3)}, r"pass h\[..., None\]"),
        ((5, 2), {"kernel_size": 7, "padding": "valid"}, "larger than its input"),
        ((5, 2), {"kernel_size": 3, "padding": "full"}, "Unknown padding"),
        ((5, 2), {"kernel_size": 3, "stride": (1, 1)}, "one number or 1"),
        ((5, 2), {"kernel_size": 0}, "at least 1"),
        ((5, 5, 5, 2), {"kernel_size": (3, 3, 3)}, "one or two sizes"),
        ((5, 2), {"kernel_size": 3, "prior": bp.CorrelatedNormal((4,))}, "its prior has shape"),
    ],
)
def test_bad_input(shape, options, message):
    with pytest.raises(ValueError, match=message), handlers.seed(rng_seed=0):
        bp.conv("c", np.ones(shape), 2, **{"prior": dist.Normal(), **options})
