"""Each of NumPyro's distributions, as a function of a real number m that moves a parameter.

GaussianCopulaBeta is left out, because NumPyro draws it only with TensorFlow Probability.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

up, share = jax.nn.softplus, jax.nn.sigmoid
RAMP, ONES = np.array([0.5, 1.0, 2.0]), np.ones(3)
CORRELATION = (np.eye(3) + 1) / 2
TRIL = np.linalg.cholesky(CORRELATION)
HALVES = np.array([0.5, 0.5])


def mixture(*components: dist.Distribution, **options: Any) -> dist.Distribution:
    return dist.MixtureGeneral(dist.Categorical(HALVES), list(components), **options)


def transformed(base: dist.Distribution, *steps: transforms.Transform) -> dist.Distribution:
    return dist.TransformedDistribution(base, list(steps))


def _motion(m: Any) -> dist.Distribution:
    return dist.EulerMaruyama(jnp.arange(3.0), lambda x, t: (-x / 2, 1.0), dist.Normal(m))


_PARAMETERS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "AsymmetricLaplace": lambda m: (m, 1.0, 2.0),
    "AsymmetricLaplaceQuantile": lambda m: (m, 1.0, 0.3),
    "BernoulliLogits": lambda m: (m,),
    "BernoulliProbs": lambda m: (share(m),),
    "Beta": lambda m: (1 + up(m), 2.0),
    "BetaBinomial": lambda m: (up(m), 2.0, 5),
    "BetaNegativeBinomial": lambda m: (3 + up(m), 2.0, 5.0),
    "BetaProportion": lambda m: (share(m), 4.0),
    "BinomialLogits": lambda m: (m, 5),
    "BinomialProbs": lambda m: (share(m), 5),
    "CAR": lambda m: (m * ONES, 0.5, 1.0, 1 - np.eye(3)),
    "CategoricalLogits": lambda m: (m * RAMP,),
    "CategoricalProbs": lambda m: (jax.nn.softmax(m * RAMP),),
    "Cauchy": lambda m: (m,),
    "Chi2": lambda m: (2 + up(m),),
    "CirculantNormal": lambda m: (m * ONES, CORRELATION[0]),
    "Dagum": lambda m: (2.0, 3.0, up(m)),
    "Delta": lambda m: (m,),
    "Dirichlet": lambda m: (1 + up(m) * RAMP,),
    "DirichletMultinomial": lambda m: (up(m) * RAMP, 5),
    "DiscreteUniform": lambda m: (-2, 3),
    "DoublyTruncatedPowerLaw": lambda m: (-1 - up(m), 1.0, 5.0),
    "ExpandedDistribution": lambda m: (dist.Laplace(m), (3,)),
    "Exponential": lambda m: (up(m),),
    "FoldedDistribution": lambda m: (dist.Laplace(m),),
    "Gamma": lambda m: (2.0, up(m)),
    "GammaPoisson": lambda m: (2.0, up(m)),
    "GaussianCopula": lambda m: (dist.Laplace(m), CORRELATION),
    "GaussianRandomWalk": lambda m: (up(m), 3),
    "GaussianStateSpace": lambda m: (2, np.eye(3) / 2, up(m) * CORRELATION),
    "GeometricLogits": lambda m: (m,),
    "GeometricProbs": lambda m: (share(m),),
    "Gompertz": lambda m: (1.0, up(m)),
    "Gumbel": lambda m: (m,),
    "HalfCauchy": lambda m: (up(m),),
    "HalfNormal": lambda m: (up(m),),
    "HurdleGamma": lambda m: (share(m), 2.0),
    "HurdleLogNormal": lambda m: (0.3, m),
    "HurdleLogits": lambda m: (dist.Poisson(2.0), m),
    "HurdlePoisson": lambda m: (0.3, up(m)),
    "HurdleProbs": lambda m: (dist.Poisson(up(m)), 0.3),
    "ImproperUniform": lambda m: (constraints.real, (), ()),
    "Independent": lambda m: (dist.Laplace(m * ONES), 1),
    "IntervalCensoredDistribution": lambda m: (dist.Normal(m), False, False),
    "InverseGamma": lambda m: (3.0, up(m)),
    "InverseWishart": lambda m: (6.0, up(m) * CORRELATION),
    "InverseWishartCholesky": lambda m: (6.0, up(m) * CORRELATION),
    "Kumaraswamy": lambda m: (1 + up(m), 2.0),
    "LKJ": lambda m: (3, up(m)),
    "LKJCholesky": lambda m: (3, up(m)),
    "Laplace": lambda m: (m,),
    "LeftCensoredDistribution": lambda m: (dist.Normal(m), True),
    "LeftTruncatedDistribution": lambda m: (dist.Normal(m), -1.0),
    "LeftTruncatedGamma": lambda m: (dist.Gamma(2.0, up(m)), 1.0),
    "Levy": lambda m: (0.0, up(m)),
    "LogNormal": lambda m: (m,),
    "LogUniform": lambda m: (0.1, 20 + up(m)),
    "Logistic": lambda m: (m,),
    "LowRankMultivariateNormal": lambda m: (m * ONES, RAMP[:, None], RAMP),
    "LowerTruncatedPowerLaw": lambda m: (-2 - up(m), 1.0),
    "MaskedDistribution": lambda m: (dist.Normal(m * ONES), RAMP > 0.7),
    "MatrixNormal": lambda m: (m * np.ones((3, 3)), TRIL, 2 * TRIL),
    "MixtureGeneral": lambda m: (dist.Categorical(HALVES), [dist.Normal(m), dist.Laplace()]),
    "MixtureSameFamily": lambda m: (dist.Categorical(HALVES), dist.Normal(m * RAMP[:2], RAMP[1:])),
    "MultinomialLogits": lambda m: (m * RAMP, 5),
    "MultinomialProbs": lambda m: (jax.nn.softmax(m * RAMP), 5),
    "MultivariateNormal": lambda m: (m * ONES, CORRELATION),
    "MultivariateStudentT": lambda m: (4.0, m * ONES, TRIL),
    "NegativeBinomial2": lambda m: (up(m), 2.0),
    "NegativeBinomialLogits": lambda m: (3.0, m),
    "NegativeBinomialProbs": lambda m: (3.0, share(m)),
    "Normal": lambda m: (m,),
    "OrderedLogistic": lambda m: (m, RAMP),
    "Pareto": lambda m: (1.0, 2 + up(m)),
    "Poisson": lambda m: (up(m),),
    "ProjectedNormal": lambda m: (m * RAMP,),
    "RelaxedBernoulliLogits": lambda m: (2.0, m),
    "RightCensoredDistribution": lambda m: (dist.Weibull(up(m), 2.0), True),
    "RightTruncatedDistribution": lambda m: (dist.Laplace(m), 1.0),
    "RightTruncatedGamma": lambda m: (dist.Gamma(2.0, up(m)), 3.0),
    "SineBivariateVonMises": lambda m: (jnp.tanh(m), 0.0, 2.0, 2.0, 0.5),
    "SineSkewed": lambda m: (dist.VonMises(jnp.tanh(m) * ONES, 2.0).to_event(1), ONES / 4),
    "SoftLaplace": lambda m: (m, 1.0),
    "StudentT": lambda m: (4.0, m),
    "TransformedDistribution": lambda m: (dist.Laplace(m), transforms.AffineTransform(1.0, -2.0)),
    "TruncatedPolyaGamma": lambda m: (),
    "TwoSidedTruncatedDistribution": lambda m: (dist.Cauchy(m), -1.0, 2.0),
    "TwoSidedTruncatedGamma": lambda m: (dist.Gamma(2.0, up(m)), 1.0, 3.0),
    "Uniform": lambda m: (-1.0, 2 + up(m)),
    "Unit": lambda m: (-(m**2),),
    "VonMises": lambda m: (jnp.tanh(m), 2.0),
    "Weibull": lambda m: (up(m), 0.7),
    "Wishart": lambda m: (5.0, up(m) * CORRELATION),
    "WishartCholesky": lambda m: (5.0, up(m) * CORRELATION),
    "ZeroInflatedLogits": lambda m: (dist.Poisson(2.0), m),
    "ZeroInflatedPoisson": lambda m: (0.3, up(m)),
    "ZeroInflatedProbs": lambda m: (dist.Poisson(up(m)), 0.3),
    "ZeroSumNormal": lambda m: (up(m), (3,)),
}
# By name, because older NumPyro releases lack a few.
LAWS: dict[str, Callable[[Any], dist.Distribution]] = {
    name: lambda m, name=name: getattr(dist, name)(*_PARAMETERS[name](m))
    for name in _PARAMETERS
    if hasattr(dist, name)
} | {
    "EulerMaruyama": _motion,
    "a mixture of intervals": lambda m: mixture(dist.Uniform(-1, 0), dist.Uniform(0, 1 + up(m))),
    "a mixture with a transformed part": lambda m: mixture(
        dist.Normal(), transformed(dist.Laplace(m), transforms.AffineTransform(1.0, 2.0))
    ),
    "a mixture with a log-normal part": lambda m: mixture(dist.LogNormal(m), dist.HalfNormal()),
    "a folded log-normal": lambda m: dist.FoldedDistribution(dist.LogNormal(m)),
    "a batch of Cholesky maps": lambda m: transformed(
        dist.Laplace(m * np.ones((2, 3))).to_event(1),
        transforms.LowerCholeskyAffine(np.zeros((2, 3)), np.stack([TRIL, 2 * TRIL])),
    ),
    "ordered": lambda m: transformed(dist.Normal(m * ONES), transforms.OrderedTransform()),
    "stick breaking": lambda m: transformed(
        dist.Normal(m * ONES), transforms.StickBreakingTransform()
    ),
    "an inverse transform": lambda m: transformed(
        dist.Gamma(2.0, up(m)), transforms.ExpTransform().inv
    ),
    "a reciprocal": lambda m: transformed(
        dist.Uniform(0.0, 2 + up(m)), transforms.PowerTransform(-1.0)
    ),
}
