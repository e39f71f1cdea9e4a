"""What a likelihood predicts, also under a prior so wide that its parameters overflow."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bnnprior.priors.anatomy import unwrap
from bnnprior.priors.family import Family

_BERNOULLI = (dist.BernoulliLogits, dist.BernoulliProbs)
_CATEGORICAL = (dist.CategoricalLogits, dist.CategoricalProbs)
_MULTINOMIAL = (dist.MultinomialLogits, dist.MultinomialProbs)
_LARGEST_RATE = 1e4  # JAX draws a Poisson count in float32, and at an infinite rate never ends


def class_count(law: Any) -> int:
    """0 unless its value is one class."""
    if isinstance(law, _BERNOULLI):
        return 2
    if isinstance(law, _MULTINOMIAL):
        totals = law.total_count
        is_one_hot = not isinstance(totals, jax.core.Tracer) and np.all(np.asarray(totals) == 1)
        return law.event_shape[0] if is_one_hot else 0
    if isinstance(law, _CATEGORICAL):
        return np.shape(vars(law).get("logits", vars(law).get("probs")))[-1]
    return 0


def expected(whole: Any) -> jax.Array:
    """Each class's probability, along a last axis; for a number its location, or else its mean."""
    law = unwrap(whole)
    if classes := class_count(law):
        is_binary = isinstance(law, _BERNOULLI)
        shares = jnp.stack([1 - law.probs, law.probs], -1) if is_binary else law.probs
        return jnp.broadcast_to(shares, (*whole.batch_shape, classes))
    return jnp.broadcast_to(law.loc if Family.of(law).shifts else law.mean, whole.shape())


def simulated(whole: Any, key: jax.Array) -> jax.Array:
    law, shape = unwrap(whole), whole.shape()
    if isinstance(law, dist.Poisson):
        return _counts(key, law.rate, shape)
    first, second = jax.random.split(key)
    if type(law) in (dist.GammaPoisson, *_NEGATIVE_BINOMIAL):
        rate = jax.random.gamma(first, law.concentration, shape) / law.rate
        return _counts(second, rate, shape)
    if isinstance(law, dist.discrete.ZeroInflatedProbs):
        counts = simulated(law.base_dist.expand(whole.batch_shape), first)
        return jnp.where(jax.random.bernoulli(second, law.gate, shape), 0, counts)
    if isinstance(law, _MULTINOMIAL):  # NumPyro's own needs one total that is known beforehand
        totals = jnp.broadcast_to(law.total_count, whole.batch_shape).astype(float)
        return jax.random.multinomial(key, totals, jnp.broadcast_to(law.probs, shape))
    return whole.sample(key)


_NEGATIVE_BINOMIAL = (
    dist.NegativeBinomial2,
    dist.NegativeBinomialLogits,
    dist.NegativeBinomialProbs,
)


def _counts(key: jax.Array, rate: Any, shape: tuple[int, ...]) -> jax.Array:
    """Poisson counts, and at a large rate the Gaussian that they then follow."""
    small = jax.random.poisson(key, jnp.minimum(rate, _LARGEST_RATE), shape)
    large = jnp.round(jnp.sqrt(rate) * (jnp.sqrt(rate) + jax.random.normal(key, shape)))
    return jnp.where(rate <= _LARGEST_RATE, small, large)
