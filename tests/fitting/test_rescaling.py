import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, z_score

import bnnprior as bp

SPIKE_AND_SLAB = dist.MixtureSameFamily(
    dist.Categorical(np.array([0.5, 0.5])), dist.Normal(2.0, np.array([0.1, 1.0]))
)
# A prior, its centre, and whether stretching keeps its class.
PRIORS = [
    (dist.Normal(1.0, 2.0), 1, True),
    (dist.StudentT(3.0, -2.0), -2, True),
    (bp.GeneralizedNormal(0.7, 0.5), 0.5, True),
    (dist.Uniform(-1, 3), 1, True),
    (dist.Uniform(0.5, 3), 0, True),
    (dist.MultivariateNormal(np.ones(2), np.array([[2, 1], [1, 2.0]])), 1, True),
    (bp.CorrelatedNormal((2,), loc=3.0), 3, True),
    (dist.HalfCauchy(2.0), 0, True),
    (dist.HalfNormal(2.0), 0, True),
    (dist.Exponential(2.0), 0, True),
    (dist.Gamma(2.0), 0, True),
    (dist.InverseGamma(3.0, 2.0), 0, True),
    (dist.LogNormal(1.0, 0.5), 0, True),
    (dist.Weibull(2.0, 1.5), 0, True),
    (dist.FoldedDistribution(dist.StudentT(4.0)), 0, True),
    (dist.TruncatedNormal(1.0, 2.0, low=-3.0, high=5.0), 1, False),
    (dist.TruncatedNormal(1.0, 2.0, low=0.0), 0, False),
    (dist.Pareto(1.0, 3.0), 0, False),
    (SPIKE_AND_SLAB, 2, False),
]


def site_of(model):
    return numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace()["w"]


def in_a_plate(prior):
    def model():
        with numpyro.plate("units", 3):
            numpyro.sample("w", prior)

    return model


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("about", [0, "centre"])
@pytest.mark.parametrize(("prior", "centre", "keeps_its_class"), PRIORS)
def test_a_rescaled_prior_has_the_density_of_the_stretched_value(
    prior, centre, keeps_its_class, about
):
    site = site_of(bp.rescaled(in_a_plate(prior), {"w": 0.25}, about))
    fixed = centre if about else 0
    before = fixed + 4 * (site["value"] - fixed)
    expected = prior.log_prob(before) + np.prod(prior.event_shape) * np.log(4)
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected, atol=1e-5)
    assert (type(site["fn"].base_dist) is type(prior)) == keeps_its_class
    assert site["fn"].support(site["value"]).all()


@pytest.mark.parametrize(
    "prior", [dist.Laplace(1.0), dist.Uniform(-1, 3), dist.TruncatedNormal(1.0, low=-1.0, high=3.0)]
)
def test_arrays_stretch_and_move_each_element_by_its_own(prior):
    def model():
        numpyro.sample("w", prior.expand([2, 3]).to_event())

    factors, shifts = np.array([[2.0], [0.5]]), np.array([0.0, 1.0, -4.0])
    law = site_of(bp.rescaled(model, {"w": factors}, "centre", {"w": shifts}))["fn"]
    assert (law.batch_shape, law.event_shape) == ((), (2, 3))
    standard = (np.asarray(law.sample(jax.random.key(0), (4000,))) - 1 - shifts) / factors
    assert z_score(standard, 0).max() < Z
    assert z_score(standard**2, float(jnp.asarray(prior.variance))).max() < Z


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"w": 0},), "factor of 'w' must be a number above 0"),
        (({"w": [1, -1, 1]},), "above 0"),
        (({"w": "2"},), "above 0"),
        (({"w": [1, 2]},), r"has shape \(3,\), and cannot be rescaled by an array of shape \(2,\)"),
        (({"w": 2}, "center"), 'about must be 0 or "centre"'),
        (({}, 0, {"w": np.nan}), "shift of 'w' must be a finite number"),
        (({}, 0, {"v": 1}), "Unknown sample site to rescale"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        site_of(bp.rescaled(in_a_plate(dist.Normal()), *arguments))
