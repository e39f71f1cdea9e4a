import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, quick_check, weight
from scipy import stats

import bnnprior as bp
from bnnprior.graph.inputs import ModelCall
from bnnprior.graph.model import Target
from bnnprior.graph.trace import trace_model
from bnnprior.theory.power_laws import tail_index

X = np.array([0.5, -1.0, 2.0])


def one(name, prior):
    return numpyro.sample(name, prior)


def two_layers(first, second, activation=jax.nn.relu):
    return activation(X @ weight("w1", 3, 4, prior=first)) @ weight("w2", 4, prior=second)


def shared_scale():
    prior = dist.Normal(0, one("tau", dist.HalfCauchy()))
    return two_layers(prior, prior)


def tied():
    w = weight("w", 3, 3, prior=dist.StudentT(4.0))
    return w[0, 1] * w[1, 2]


@pytest.mark.parametrize(
    ("unit", "index"),
    [
        (lambda: two_layers(dist.StudentT(3.0), dist.StudentT(5.0)), 3),
        (lambda: two_layers(dist.Cauchy(), dist.StudentT(5.0), jnp.tanh), 5),
        (lambda: two_layers(dist.Cauchy(), dist.StudentT(5.0), jax.nn.standardize), 5),
        (lambda: two_layers(dist.StudentT(3.0), dist.Normal(), jnp.square), 1.5),
        (shared_scale, 0.5),
        (lambda: one("z", dist.Normal()) * one("p", dist.Gamma(2.5, 7.0)) ** -0.5, 5),
        (lambda: one("z", dist.Normal(0, jnp.sqrt(one("v", dist.InverseGamma(2.0))))), 4),
        (lambda: one("t", dist.StudentT(3.0)) / one("s", dist.HalfNormal()), 1),
        # Something else sets the index, or there is none.
        (lambda: jnp.exp(one("a", dist.Laplace())) * one("t", dist.StudentT(3.0)), np.nan),
        (lambda: one("t", dist.StudentT(3.0)) / one("z", dist.Normal()), np.nan),
        (lambda: one("t", dist.StudentT(3.0)) / (one("a", dist.Gamma(9.0)) - 1) ** 2, np.nan),
        (lambda: one("t", dist.StudentT(3.0)) * one("p", dist.Pareto(1.0, 1.0)), np.nan),
        (lambda: one("s", dist.LogNormal()) * one("z", dist.Normal()), np.nan),
        (tied, np.nan),
    ],
)
def test_the_index_is_the_known_one_or_none(unit, index):
    graph = trace_model(ModelCall.of(lambda: numpyro.deterministic("g", unit()), [], None))
    assert tail_index(Target.of(graph, "g", None, "both")) == pytest.approx(index, nan_ok=True)


def test_the_report_has_the_index_by_theory_probe_and_draws():
    report = quick_check(bp.MLP([1], prior=dist.StudentT(2.0)), [1.0], draws=10**6, probe=True)
    row = report.table.loc["layer1"]
    assert (row["tail_index"], row["probe_index"]) == pytest.approx((2, 2), rel=0.01)
    assert row["visible_index"] == pytest.approx(2, rel=Z / np.sqrt(1000))
    assert "tail index" in str(report)


def test_the_gaussians_visible_slope_is_what_a_gaussian_shows():
    values = stats.norm.ppf((np.arange(10**6) + 0.5) / 10**6)
    shown = quick_check(bp.MLP([1]), [1.0]).table.loc["layer1", "visible_gaussian"]
    assert shown == pytest.approx(bp.estimate_tail(values).visible_beta, rel=0.005)
