import re

import numpy as np
import pytest
from helpers import FALSE_ALARM, Z
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, signal, special, stats

import bnnprior as bp
from bnnprior.estimators.thresholds import METHODS

N = 200_000


def rng(seed=0):
    return np.random.default_rng(seed)


def standard_error(estimate):
    return np.ptp(estimate.interval) / 4


def assert_near(estimate, beta):
    assert abs(estimate.beta - beta) < Z * standard_error(estimate) < 0.4 * beta


@pytest.mark.parametrize(
    ("law", "beta"),
    [
        (stats.norm(), 2),
        (stats.norm(1e3, 1e-2), 2),
        (stats.laplace(-3, 1e150), 1),
        (stats.gamma(0.3, scale=1e-150), 1),
        (stats.gamma(4), 1),
        (stats.weibull_min(0.4), 0.4),
        (stats.weibull_min(5), 5),
        (stats.gennorm(0.1), 0.1),
        (stats.gennorm(0.5, 7), 0.5),
        (stats.gennorm(50, 0.5), 50),
        (stats.dweibull(3, 1), 3),
    ],
)
def test_the_default_finds_beta_at_any_location_and_scale(law, beta):
    estimate = bp.estimate_tail(law.rvs(N, random_state=0))
    assert_near(estimate, beta)
    assert estimate.warnings == ()
    assert estimate.theta == 1 / estimate.beta


def test_classical_methods_equal_their_formulas():
    y = np.sort(rng().gamma(2, size=20_000))[::-1]
    for wanted, tolerance in [(150, 1e-10), (5000, 2e-3)]:  # past 200, values are binned by 0.5%
        k = bp.estimate_tail(rng(1).permutation(y), method="girard", exceedances=wanted).exceedances
        assert k == pytest.approx(wanted, rel=0.005)
        n, logs, i = len(y), np.log(y[: k + 1]), np.arange(1, k + 2)
        levels, z = np.log(np.log((n + 1) / i)), (i * np.log(n / i))[:k] * -np.diff(logs)
        thetas = {
            "girard": np.sum(logs[:k] - logs[k]) / np.sum(levels[:k] - levels[k]),
            "least_squares": np.polyfit(levels[:k], logs[:k], 1)[0],
            "bias_reduced": np.polyfit(np.log(n / k) / np.log(n / i[:k]), z, 1)[1],
        }
        for method, theta in thetas.items():
            estimate = bp.estimate_tail(rng(1).permutation(y), method=method, exceedances=wanted)
            assert estimate.theta == pytest.approx(theta, rel=tolerance), method
            assert estimate.threshold == pytest.approx(y[k])


def test_generalized_gamma_maximises_scipys_likelihood():
    draws = rng().gamma(3, size=20_000) ** 1.5
    estimate = bp.estimate_tail(draws, exceedances=10_000)
    top = draws[draws > estimate.threshold]

    def loss(logs):
        law = stats.gengamma(*np.exp(logs[:2]), scale=np.exp(logs[2]))
        return law.logsf(estimate.threshold) - law.logpdf(top).mean()

    best = optimize.minimize(loss, [1, -0.4, 0], method="Nelder-Mead", tol=1e-9)
    assert abs(estimate.beta - np.exp(best.x[1])) < 0.02 * standard_error(estimate)


def test_moments_equal_the_fit_to_exact_moments():
    draws = rng().exponential(size=N) ** 0.5
    estimate = bp.estimate_tail(draws, method="moments", exceedances=5000)

    def log_moment(q):
        return special.gammaln(1 + q / 2)

    share = estimate.exceedances / N
    top = optimize.brentq(lambda q: 2 * log_moment(q) - log_moment(2 * q) - np.log(share), 1, 50)
    q = np.geomspace(top / 4, top, 8)
    terms = np.transpose([q * np.log(q), q, np.log(q), q**0])
    assert_near(estimate, 1 / np.linalg.lstsq(terms, log_moment(q))[0][0])


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@given(scale=st.floats(-100, 100), power=st.floats(0.3, 3))
def test_scale_changes_nothing_and_a_power_divides_beta(method, scale, power):
    draws = rng().exponential(size=2000)
    plain = bp.estimate_tail(draws, method=method, centre=0, exceedances=1000)
    moved = bp.estimate_tail(draws**power * 10**scale, method=method, centre=0, exceedances=1000)
    assert moved.beta * power == pytest.approx(plain.beta, rel=1e-3)


def test_sides():
    r = rng()
    draws = np.where(r.random(N) < 0.5, r.weibull(2, N), -r.weibull(0.7, N))
    assert_near(bp.estimate_tail(draws, side="right"), 2)
    assert_near(bp.estimate_tail(draws, side="left"), 0.7)
    assert "negative" in bp.estimate_tail(np.abs(draws), side="left").warnings[0]


@pytest.mark.parametrize("method", METHODS)
def test_zeros_do_not_change_beta(method):
    draws = rng().normal(size=N)
    after_relu = bp.estimate_tail(np.maximum(draws, 0), method=method, exceedances=50_000)
    without = bp.estimate_tail(draws[draws > 0], method=method, exceedances=50_000)
    assert after_relu.beta == pytest.approx(without.beta, rel=1e-6)


@pytest.mark.parametrize(("side", "tails"), [("right", 1), ("both", 2)])
def test_visible_slope_of_a_gaussian(side, tails):
    t = stats.norm.isf(1e-3 / tails)
    exact = t * stats.norm.pdf(t) / stats.norm.sf(t) / np.log(1e3)
    quantiles = rng().permutation(stats.norm.ppf((np.arange(N) + 0.5) / N))  # no sampling error
    assert bp.estimate_tail(quantiles, side=side).visible_beta == pytest.approx(exact, rel=0.005)


DEPENDENT = {
    "independent": lambda r: r.normal(size=10_000),
    "copied units": lambda r: np.repeat(r.normal(size=(1, 10_000, 1)), 6, axis=2),
    "sticky chains": lambda r: signal.lfilter([1], [1, -0.9], r.normal(size=(4, 10_000))),
}


@pytest.mark.slow
@pytest.mark.parametrize("make", DEPENDENT.values(), ids=DEPENDENT)
def test_intervals_cover_under_dependence(make):
    seeds = 100
    estimates = [bp.estimate_tail(make(rng(seed))) for seed in range(seeds)]
    covered = sum(low <= 2 <= high for low, high in (e.interval for e in estimates))
    assert covered >= stats.binom.ppf(FALSE_ALARM, seeds, 0.95)
    # Nor are they too wide: the errors match the spread, which is known to within 7%.
    ratio = np.mean([standard_error(e) for e in estimates]) / stats.iqr(
        [e.beta for e in estimates], scale="normal"
    )
    assert abs(np.log(ratio)) < Z * 1.17 / np.sqrt(seeds)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda r: r.standard_t(3, N), "does not look Weibull"),
        (lambda r: r.standard_cauchy(N), "does not look Weibull"),
        (lambda r: 1 + r.pareto(3, N), "does not look Weibull"),
        (lambda r: r.uniform(-1, 1, N), "bounded"),
        (lambda r: np.clip(r.normal(size=N), -2, 2), "bounded or discrete"),
        (lambda r: r.poisson(2, N), "bounded or discrete"),
        (lambda r: np.full(N, 3.0), "Every draw is 3"),
        (lambda r: np.zeros(N), "Every draw is 0"),
        (lambda r: np.append(r.normal(size=N), np.inf), "1 of 200,001 values are infinite"),
        (lambda r: np.append(np.zeros(N), r.normal(size=50)), "Only 50 of"),
    ],
)
def test_no_number_and_a_reason(make, message):
    estimate = bp.estimate_tail(make(rng()))
    assert np.isnan([estimate.beta, *estimate.interval]).all()
    assert message in " ".join(estimate.warnings)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_warns_on_student_t(method):
    assert "Weibull" in bp.estimate_tail(rng().standard_t(3, N), method=method).warnings[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda r: r.logistic(size=N), "gets heavier as the threshold rises"),
        (lambda r: np.maximum(r.normal(1, size=N), 0), "a shift biases"),
        (lambda r: r.gumbel(size=N), "a shift biases"),
        (lambda r: 100 + r.gamma(3, size=N), "a shift biases"),
        (lambda r: r.lognormal(size=N), "log-normal"),
        (lambda r: np.sort(r.exponential(size=N)), "depend on each other"),
        (lambda r: r.normal(size=N).round(1), "share one value"),
        (lambda r: r.normal(size=1000), "visible slope .* needs 10,000"),
        (lambda r: r.normal(5, size=50_000), "pass centre=0"),
    ],
)
def test_doubts(make, message):
    assert re.search(message, " ".join(bp.estimate_tail(make(rng())).warnings))


@pytest.mark.parametrize(
    ("draws", "options", "message"),
    [
        (np.ones(50), {}, "Too few draws.*got 50"),
        (np.ones((5000, 4)), {}, "more draws than chains"),
        (np.ones((1, 300, 2, 2)), {}, "must have shape"),
        (["a"] * 300, {}, "real numbers"),
        ([np.nan] * 300, {}, "300 of 300 are NaN"),
        (np.ones(300), {"method": "girad"}, "Did you mean 'girard'"),
        (np.ones(300), {"side": "upper"}, "Unknown side"),
        (np.ones(300), {"visible_probability": 2}, "between 0 and 0.5"),
    ],
)
def test_bad_input(draws, options, message):
    with pytest.raises(ValueError, match=message):
        bp.estimate_tail(draws, **options)
