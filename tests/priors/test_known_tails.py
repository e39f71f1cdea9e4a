import inspect
import math

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions import transforms

import bnnprior as bp

INF = math.inf


def mixture(*components, probs=(0.5, 0.5)):
    return dist.MixtureGeneral(dist.Categorical(jnp.array(probs)), list(components))


# Each is checked against its own density far out on the right.
MEASURED = {
    "normal": lambda: dist.Normal(1.0, 2.0),
    "half normal": dist.HalfNormal,
    "laplace": dist.Laplace,
    "asymmetric laplace": lambda: dist.AsymmetricLaplace(0.0, 1.0, 2.0),
    "soft laplace": lambda: dist.SoftLaplace(0.0, 1.0),
    "logistic": dist.Logistic,
    "gumbel": dist.Gumbel,
    "exponential": dist.Exponential,
    "gamma": lambda: dist.Gamma(3.0),
    "chi2": lambda: dist.Chi2(3.0),
    "weibull": lambda: dist.Weibull(1.0, 0.7),
    "student": lambda: dist.StudentT(3.0),
    "cauchy": dist.Cauchy,
    "half cauchy": dist.HalfCauchy,
    "log normal": dist.LogNormal,
    "pareto": lambda: dist.Pareto(1.0, 3.0),
    "inverse gamma": lambda: dist.InverseGamma(3.0),
    "levy": lambda: dist.Levy(0.0, 1.0),
    "generalized normal": lambda: bp.GeneralizedNormal(0.3),
    "double weibull": lambda: bp.DoubleWeibull(4.0),
    "double gamma": lambda: bp.DoubleGamma(5.0),
    "truncated": lambda: dist.TruncatedNormal(low=1.0),
    "folded": lambda: dist.FoldedDistribution(dist.Laplace(1.0)),
    "mixture": lambda: mixture(dist.Normal(), dist.Laplace()),
    "affine": lambda: dist.TransformedDistribution(
        dist.Laplace(), transforms.AffineTransform(1, -2)
    ),
    "power": lambda: dist.TransformedDistribution(
        dist.HalfNormal(), transforms.PowerTransform(3.0)
    ),
    "exp": lambda: dist.TransformedDistribution(dist.Laplace(), transforms.ExpTransform()),
}


@pytest.mark.parametrize("make", MEASURED.values(), ids=MEASURED)
def test_declared_beta_is_that_of_the_density(make, x64):
    law = make()
    near, far = (float(-law.log_prob(jnp.array(t))) for t in (1e30, 1e60))
    slope = math.log(far / near) / math.log(1e30)
    tail = bp.tail_of(law)
    assert tail.status == "exact"
    # A power law or a log-normal shows log(4) / log(1e30) = 0.02 at most.
    assert slope == pytest.approx(tail.beta, abs=1e-6 if tail.beta else 0.021)


@pytest.mark.parametrize(
    ("law", "beta", "status"),
    [
        (dist.Uniform(-1, 1), INF, "exact"),
        (dist.Beta(2, 2), INF, "exact"),
        (dist.LogUniform(1, 2), INF, "exact"),
        (dist.Dirichlet(np.ones(3)), INF, "exact"),
        (dist.LKJ(3), INF, "exact"),
        (dist.VonMises(0, 1), INF, "exact"),
        (dist.Gompertz(1.0), INF, "exact"),
        (dist.TruncatedCauchy(low=-1, high=1), INF, "exact"),
        (dist.TruncatedCauchy(low=-1), 0, "exact"),
        (dist.MultivariateNormal(np.zeros(2), np.eye(2)), 2, "exact"),
        (dist.Laplace().expand([3, 2]).to_event(1).mask(False), 1, "exact"),
        (bp.GeneralizedNormal(jnp.float32(0.8)), 0.8, "exact"),
        (bp.GeneralizedNormal(np.array([0.5, 2])), 0.5, "bound"),
        (mixture(dist.Normal(), dist.Cauchy(), probs=(1.0, 0.0)), 2, "exact"),
    ],
)
def test_other_tails(law, beta, status):
    assert (bp.tail_of(law).beta, bp.tail_of(law).status) == (beta, status)


def test_every_continuous_numpyro_distribution_is_known():
    bounded_by_support = set(
        "Beta BetaProportion Dirichlet DoublyTruncatedPowerLaw Kumaraswamy LKJCholesky "
        "ProjectedNormal SineBivariateVonMises SineSkewed TruncatedPolyaGamma Uniform "
        "VonMises".split()
    )
    no_law_of_their_own = {"Distribution", "EulerMaruyama", "Unit"}
    counts = ("Bernoulli", "Binomial", "Categorical", "Discrete", "Geometric", "Multinomial")
    counts += ("Ordered", "Poisson")
    missing = [
        name
        for name, family in inspect.getmembers(dist, inspect.isclass)
        if issubclass(family, dist.Distribution)
        and bp.tail_of.dispatch(family) is bp.tail_of.dispatch(object)
        and not any(word in name for word in counts)
    ]
    assert set(missing) <= bounded_by_support | no_law_of_their_own


def test_a_new_prior_needs_one_registration():
    class Quartic(dist.Distribution):
        support = dist.constraints.real

        def __init__(self):
            self.power = 4.0  # not a pytree field, so it would vanish on flattening
            super().__init__()

        def sample(self, key, sample_shape=()):
            return bp.GeneralizedNormal(self.power).sample(key, sample_shape)

    network = bp.MLP([2, 2], prior=Quartic())
    assert "Quartic" in bp.predict_tails(network, [1.0])["layer2"].reason
    assert bp.tail_of(Quartic()).status == "unknown"
    bp.tail_of.register(Quartic, lambda prior: bp.Tail(prior.power))
    assert bp.predict_tails(network, [1.0])["layer2"].beta == 2


def test_tail_record():
    assert [bp.Tail(beta).theta for beta in (0, 0.5, INF)] == [INF, 2, 0]
    with pytest.raises(ValueError, match="0 or more"):
        bp.Tail(-1)
    with pytest.raises(ValueError, match="NaN exactly when"):
        bp.Tail(math.nan)
    with pytest.raises(TypeError, match="NumPyro distribution"):
        bp.tail_of(dist.Normal)
