"""The evidence against closed forms and quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, quick_check, weight
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import sample
from scipy import special, stats

import bnnprior as bp
from bnnprior.analysis.evidence.gaussians import ByColumn, JointGaussian
from bnnprior.analysis.evidence.sizes import MOST_ROWS
from bnnprior.analysis.evidence.surface import Surface

RNG = np.random.default_rng(0)
N = 60
X = RNG.normal(size=(N, 3))
F = 0.3 + X[:, 0]
Y = F + 0.5 * RNG.normal(size=N)
CENSORED = RNG.random(N) < 0.5
APPROXIMATE = 0.002  # a row: Laplace's error falls as 1/n², and is below this at 60 rows
slow = pytest.mark.slow


def gaussian(y, mean, covariance):
    return stats.multivariate_normal(mean, covariance).logpdf(y) / len(y)


def test_the_report_has_the_closed_form_of_a_linear_gaussian_model():
    def model(x, y):
        mean = x @ weight("w", 3, prior=dist.Normal(0.2, 0.7)) + sample("b", dist.Normal(1, 2))
        sample("y", dist.Normal(mean, 0.5), obs=y)

    report = quick_check(model, X, Y)
    expected = gaussian(Y, 0.2 * X.sum(1) + 1, 0.49 * X @ X.T + 4 + 0.25 * np.eye(N))
    assert report.predictive.loc["y", "evidence"] == pytest.approx(expected, abs=1e-9)
    assert "The evidence rests on all 60 rows." in report.notes


@settings(max_examples=10)
@given(st.floats(-3, 4), st.floats(-2, 2), st.integers(0, 100))
def test_it_is_exact_at_any_scale_of_inputs_and_noise(evidence, size, noise, seed):
    x, noise = X * 10.0**size, np.full(N, 10.0**noise)
    y = np.random.default_rng(seed).normal(x[:, 0], noise)
    found = evidence(lambda x, y: sample("y", dist.Normal(x @ weight("w", 3), noise), obs=y), x, y)
    # In the space of the weights, which stays accurate when the noise is tiny beside the signal.
    precision = np.eye(3) + x.T @ x / noise[0] ** 2
    w = np.linalg.solve(precision, x.T @ y / noise[0] ** 2)
    expected = stats.norm.logpdf(y, x @ w, noise).sum() - w @ w / 2
    expected -= np.linalg.slogdet(precision)[1] / 2
    assert found.by_site["y"] == pytest.approx(expected / N, abs=1e-4)


def line(x):
    return numpyro.deterministic(
        "f", sample("a", dist.Normal()) + sample("b", dist.Normal()) * x[:, 0]
    )


def by_quadrature(log_density, x=X):
    """Of a line with a standard normal intercept and slope."""
    grid = np.linspace(-4, 4, 321)
    a, b = (each.reshape(-1, 1) for each in np.meshgrid(grid, grid))
    terms = log_density(a + b * x[:, 0]).sum(1) + stats.norm.logpdf(np.c_[a, b]).sum(1)
    return (special.logsumexp(terms) + 2 * np.log(grid[1] - grid[0])) / len(x)


LABELS, COUNTS = (RNG.random(N) < special.expit(F)) * 1, RNG.poisson(np.exp(F))
CUTS = np.array([-1.0, 0.0, 1.5])
RANKS, TOTALS = np.digitize(F + RNG.logistic(size=N), CUTS), RNG.integers(1, 9, N)
SUCCESSES, EDGES = RNG.binomial(TOTALS, special.expit(F)), np.r_[-np.inf, CUTS, np.inf]
LIKELIHOODS = {
    "logistic": (dist.BernoulliLogits, LABELS, lambda f: special.log_expit((2 * LABELS - 1) * f)),
    "Poisson": (
        lambda f: dist.Poisson(jnp.exp(f)),
        COUNTS,
        lambda f: stats.poisson.logpmf(COUNTS, np.exp(f)),
    ),
    "binomial": (
        lambda f: dist.Binomial(TOTALS, logits=f),
        SUCCESSES,
        lambda f: stats.binom.logpmf(SUCCESSES, TOTALS, special.expit(f)),
    ),
    "ordinal": (
        lambda f: dist.OrderedLogistic(f, CUTS),
        RANKS,
        lambda f: np.log(special.expit(EDGES[RANKS + 1] - f) - special.expit(EDGES[RANKS] - f)),
    ),
    "Laplace": (lambda f: dist.Laplace(f, 0.4), Y, lambda f: stats.laplace.logpdf(Y, f, 0.4)),
    "Student": (lambda f: dist.StudentT(3.0, f, 0.3), Y, lambda f: stats.t.logpdf(Y, 3, f, 0.3)),
    "its own noise": (
        lambda f: dist.Normal(f, jnp.exp(f / 4)),
        Y,
        lambda f: stats.norm.logpdf(Y, f, np.exp(f / 4)),
    ),
}


@pytest.mark.parametrize(("law", "y", "log_density"), LIKELIHOODS.values(), ids=LIKELIHOODS)
def test_a_line_agrees_with_quadrature(evidence, law, y, log_density):
    found = evidence(lambda x, y: sample("y", law(line(x)), obs=y), X, y)
    assert found.by_site["y"] == pytest.approx(by_quadrature(log_density), abs=APPROXIMATE)


def censored_by_class(x, y):
    sample("y", dist.RightCensoredDistribution(dist.Normal(line(x), 0.5), CENSORED), obs=y)


def censored_by_factor(x, y):
    survival = jax.scipy.stats.norm.logsf(y, f := line(x), 0.5)
    numpyro.factor("y", jnp.where(CENSORED, survival, dist.Normal(f, 0.5).log_prob(y)).sum())


@pytest.mark.parametrize("model", [censored_by_class, censored_by_factor])
def test_censored_data_agree_with_quadrature(evidence, model):
    if model is censored_by_class and not hasattr(dist, "RightCensoredDistribution"):
        pytest.skip("this NumPyro has no such class")
    expected = by_quadrature(
        lambda f: np.where(CENSORED, stats.norm.logsf(Y, f, 0.5), stats.norm.logpdf(Y, f, 0.5))
    )
    assert evidence(model, X, Y).by_site["y"] == pytest.approx(expected, abs=APPROXIMATE)


def test_each_site_has_the_evidence_of_its_own_rows(evidence):
    def model(x, y):
        f = line(x)
        sample("y", dist.Normal(f[~CENSORED], 0.5), obs=y[~CENSORED])
        numpyro.factor("later", jax.scipy.stats.norm.logsf(y[CENSORED], f[CENSORED], 0.5))

    found = evidence(model, X, Y)
    seen = by_quadrature(lambda f: stats.norm.logpdf(Y[~CENSORED], f, 0.5), X[~CENSORED])
    assert (found.by_site["y"], found.rows) == (pytest.approx(seen, abs=1e-6), N)
    assert set(found.by_site) == {"y", "later"}


@pytest.mark.parametrize("learned", ["noise", "scale"])
def test_a_learned_noise_or_scale_is_integrated_out(evidence, learned):
    def model(x, y):
        size = sample("size", dist.HalfCauchy())
        scale, noise = (1.0, size) if learned == "noise" else (size, 0.5)
        sample("y", dist.Normal(x @ weight("w", 3, prior=dist.Normal(0, scale)), noise), obs=y)

    sizes = np.exp(logs := np.linspace(-3, 4, 300))
    pairs = ((1, size) if learned == "noise" else (size, 0.5) for size in sizes)
    terms = [N * gaussian(Y, 0 * Y, a**2 * X @ X.T + b**2 * np.eye(N)) for a, b in pairs]
    total = special.logsumexp(terms + stats.halfcauchy.logpdf(sizes) + logs, b=logs[1] - logs[0])
    assert evidence(model, X, Y).by_site["y"] == pytest.approx(total / N, abs=APPROXIMATE)


@pytest.mark.parametrize("shared", [0, 1])
def test_several_outputs_have_the_closed_form_whether_or_not_they_share_a_term(evidence, shared):
    def model(x, y):
        means = x @ weight("w", 3, 2) + (x @ weight("v", 3, 1) if shared else 0)
        sample("y", dist.Normal(means, np.array([0.5, 2.0])).to_event(1), obs=y)

    y = np.c_[Y, X[:, 1]]
    covariance = np.kron(X @ X.T, np.eye(2) + shared) + np.diag([0.25, 4.0] * N)
    expected = 2 * gaussian(y.ravel(), np.zeros(2 * N), covariance)
    assert evidence(model, X, y).by_site["y"] == pytest.approx(expected, abs=1e-8)


def test_two_softmax_classes_are_a_logistic_model_of_twice_the_variance(evidence):
    def two(x, y):
        sample("y", dist.Categorical(logits=x @ weight("w", 3, 2)), obs=y)

    def one(x, y):
        sample("y", dist.Bernoulli(logits=np.sqrt(2) * x @ weight("w", 3)), obs=y)

    first, second = (evidence(model, X, LABELS).by_site["y"] for model in (two, one))
    assert first == pytest.approx(second, abs=1e-6)


@pytest.mark.parametrize("hidden", ["mask", "masked array", "rows as one event"])
def test_hidden_values_do_not_count(evidence, hidden):
    def model(x, y):
        law = dist.Normal(x @ weight("w", 3), 0.5)
        law = law if hidden == "masked array" else law.mask(~CENSORED)
        sample("y", law.to_event(1) if "event" in hidden else law, obs=y)

    y = np.ma.masked_array(Y, CENSORED)
    found, x = evidence(model, X, y if hidden == "masked array" else y.filled(np.nan)), X[~CENSORED]
    expected = gaussian(Y[~CENSORED], 0 * x[:, 0], x @ x.T + 0.25 * np.eye(len(x)))
    assert (found.by_site["y"], found.rows) == (pytest.approx(expected), len(x))


@pytest.mark.parametrize("picks", [slice(None), slice(None, None, -1), slice(1500)])
def test_many_rows_get_a_subsample_in_which_each_row_keeps_its_own_y(rng, evidence, picks):
    x = np.ones((3000, 1)) * rng.uniform(1, 2, (3000, 1))
    y, rows = x[:, 0], np.arange(3000)[picks]

    def model(x, y):
        sample("y", dist.Normal((x @ weight("w", 1))[rows], 0.01), obs=y[rows])

    found = evidence(model, x, y)
    if picks.step:  # few terms read a chosen row from a chosen place
        assert 2 <= found.rows <= MOST_ROWS
    else:
        assert found.rows == pytest.approx(
            MOST_ROWS * len(rows) / 3000, abs=Z * 0.5 * MOST_ROWS**0.5
        )
    # Every residual is 0. The sum of squares of the inputs lies between 1 and 4 times their number.
    occam = 0.5 + np.log(np.array([4, 1]) * found.rows / 0.01**2) / 2
    low, high = stats.norm.logpdf(0, 0, 0.01) - occam / found.rows
    assert low < found.by_site["y"] < high


@slow
def test_a_relu_layer_has_the_evidence_of_the_arc_cosine_kernel(evidence):
    model = bp.MLP([256, 1], scaling="he", likelihood="regression", noise=0.5)
    norms = np.linalg.norm(X, axis=1)
    angles = np.arccos(np.clip(X @ X.T / np.outer(norms, norms), -1, 1))
    shape = (np.sin(angles) + (np.pi - angles) * np.cos(angles)) / (2 * np.pi)
    kernel = 2 * (2 / 3) * np.outer(norms, norms) * shape

    def from_features(seed):
        h = np.maximum(X @ np.random.default_rng(seed).normal(0, (2 / 3) ** 0.5, (3, 2048)), 0)
        return gaussian(Y, 0 * Y, 2 * h @ h.T / 2048 + 0.25 * np.eye(N))

    error = np.std([*map(from_features, range(30))])
    expected = gaussian(Y, 0 * Y, kernel + 0.25 * np.eye(N))
    assert evidence(model, X, Y).by_site["y"] == pytest.approx(expected, abs=Z * error)


@given(st.integers(0, 1000), st.booleans())
def test_the_algebra_by_column_equals_that_of_whole_matrices(seed, is_softmax):
    rng = np.random.default_rng(seed)
    root, (logits, force, other) = rng.normal(size=(5, 4)), rng.normal(size=(3, 5, 3))
    shares, kernel = special.softmax(logits, 1), root @ root.T
    precision = shares[..., None] * (np.eye(3) - is_softmax * shares[:, None])
    precision *= rng.integers(3, size=5)[:, None, None]
    prior, curvature = np.kron(kernel, np.eye(3)), np.einsum("rs,rcd->rcsd", np.eye(5), precision)
    inner = np.eye(15) + prior @ curvature.reshape(15, 15)
    posterior = np.linalg.solve(inner, prior)
    held = curvature.reshape(15, 15) @ np.linalg.inv(inner)
    gradient = (np.outer(force, other) + np.outer(other, force) - held).reshape(5, 3, 5, 3) / 2
    for each in (ByColumn(kernel, is_softmax), JointGaussian(kernel, (5, 3))):
        found = each.given(precision, logits)
        assert found.log_determinant == pytest.approx(np.linalg.slogdet(inner)[1], abs=1e-8)
        for ours, theirs in [
            (found.step(force)[1].ravel(), posterior @ force.ravel()),
            (found.marginals, np.einsum("rcrd->rcd", posterior.reshape(5, 3, 5, 3))),
            (found.in_covariance(force, other), np.einsum("rcsc->rs", gradient)),
        ]:
            np.testing.assert_allclose(ours, theirs, atol=1e-8)


def pretrained(x, y):
    h = jnp.tanh(x @ weight("w", 3, 4, prior=dist.Normal(0.5, 0.3)))
    rate = jnp.exp(h @ weight("v", 4, prior=dist.Normal(0.2, 0.3)) + sample("b", dist.Normal()))
    sample("y", dist.NegativeBinomial2(rate, sample("k", dist.Gamma(2.0))), obs=y)


@slow
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (pretrained, COUNTS),
        (bp.MLP([8, 4], bias=dist.Normal(), likelihood="classification"), RANKS),
        (bp.MLP([8, 1], activation="tanh", likelihood="regression", noise=dist.HalfNormal()), Y),
    ],
)
def test_the_gradient_is_that_of_the_value(rng, subject, model, y):
    with jax.enable_x64(True):
        surface = Surface(subject(model, X, y), 0, per_input=True)
        point, step = surface.rest + rng.normal(0, 0.2, (2, len(surface.rest)))
        step = 0.1 * (step - surface.rest)
        slope = surface.height(point, np.ones(len(point), bool)).gradient @ step
        rise = (surface.value(point + step) - surface.value(point - step)) / 2
    # The step leaves an error of its own square, and a bound is settled to 0.005.
    assert slope == pytest.approx(rise, rel=0.01, abs=0.005)
