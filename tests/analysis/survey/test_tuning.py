import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import Z, assert_agrees, plain_draws, quick_check, weight, z_score
from hypothesis import given
from hypothesis import strategies as st
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide
from scipy import special, stats

import bnnprior as bp
from bnnprior.workflow.tuning.wishes import TOLERANCE, OutOfReach, Wish, solve

RNG = np.random.default_rng(2)
X, Y = RNG.normal(size=(40, 5)), RNG.normal(size=40)
CLASSIFIER = bp.MLP([16, 4], bias=dist.Normal(0, 0.1), likelihood="classification")
AIM = (TOLERANCE + 0.005) / Z  # the search's tolerance, and factors of three digits
COUNTS = np.random.default_rng(4).poisson(20, len(X))
slow = pytest.mark.slow


def scale(units):
    return np.median(np.abs(units)) / 0.6745


def tune(*args, **options):
    """To wishes, also where there is y."""
    return bp.tune(*args, **{"draws": 1000, "progress": False, "targets": {}} | options)


@pytest.fixture(scope="module")
def tuned(diabetes):
    return tune(*diabetes)


@pytest.mark.slow
def test_numpyros_example_meets_its_wishes_by_predictive_and_gets_no_advice(diabetes, tuned):
    _, x, y = diabetes
    sites = plain_draws(tuned.model, x)
    first = x @ sites["w1"]
    for units in (first, np.tanh(first) @ sites["w2"]):
        assert_agrees(1, 1000, scale, units, extra=AIM)
    assert_agrees(1, 1000, lambda v: stats.iqr(v) / stats.iqr(y), sites["y"], extra=AIM)
    assert quick_check(tuned.model, x).advice == []
    assert np.isnan(tuned.gain)
    assert list(tuned.table["wanted"]) == [1, 1, 1]
    assert tuned.table["before"].min() > 2


@pytest.mark.slow
def test_the_code_makes_the_same_model_which_keeps_its_signature(diabetes, tuned):
    model, x, _ = diabetes
    exec(tuned.code, names := {"bp": bp, "model": model})
    ours, pasted = (plain_draws(each, x[:2], draws=2) for each in (tuned.model, names["tuned"]))
    np.testing.assert_equal(ours, pasted)
    assert inspect.signature(tuned.model) == inspect.signature(model)
    assert f"Normal(loc=0, scale={tuned.values['w2']:g})" in str(tuned)


@slow
def test_the_tuned_model_fits_with_stock_nuts_and_svi(diabetes, tuned):
    x, y = (part[:60] for part in diabetes[1:])
    mcmc = MCMC(NUTS(tuned.model, max_tree_depth=6), num_warmup=150, num_samples=100)
    mcmc.run(jax.random.key(0), x, y)
    # 60 rows say little of 1,024 weights, which so keep about their prior's scale.
    assert np.std(mcmc.get_samples()["w2"]) == pytest.approx(tuned.values["w2"], rel=0.1)
    svi = SVI(
        tuned.model, autoguide.AutoNormal(tuned.model), numpyro.optim.Adam(0.05), Trace_ELBO()
    )
    losses = svi.run(jax.random.key(0), 300, x, y, progress_bar=False).losses
    assert losses[-20:].mean() < losses[0] / 10


@slow
def test_a_flax_cnn_is_overconfident_until_it_is_tuned(digits):
    assert quick_check(*digits[:2]).advice[0].code == "overconfident"
    tuned = tune(*digits[:2])
    assert quick_check(tuned.model, digits[1]).advice == []
    sites = plain_draws(tuned.model, digits[1][::4], draws=400)
    for name, _ in tuned.table.index:
        # Both take a subsample of the images, whose norms vary by a tenth.
        assert_agrees(1, 400, scale, sites[name], extra=AIM + 0.1 / np.sqrt(200))
    assert 0.2 < tuned.values["nn/Dense_0.bias"] < 0.4  # a tenth of the variance


@pytest.mark.slow
def test_wishes_replace_the_defaults_and_a_small_bias_stays():
    tuned = tune(CLASSIFIER, X, targets={"layer1": {"scale": 0.5}, "y": {"confidence": 0.4}})
    sites = plain_draws(tuned.model, X, draws=2000)
    assert_agrees(0.5, 1000, scale, sites["layer1"], extra=AIM / 2)
    top = special.softmax(sites["layer2"], -1).max(-1)
    assert_agrees(0.4, 1000, np.mean, top, extra=AIM / 2)
    assert list(tuned.values) == ["layer1_weight", "layer2_weight"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": {"y": {"confidence": 0.1}}}, r"cannot be 0.1: .* from 0.25 to 1\b"),
        ({"targets": {"layer2": {"scale": 0.5}, "y": {"confidence": 0.9}}}, "Keep one of the two"),
        ({"targets": {"layer2": {"flat": 0.5}}}, "has no flat of 'layer2'"),
        ({"targets": {"layer_1": {"scale": 1}}}, "Did you mean 'layer1'"),
        ({"targets": {"y": {"confidense": 1}}}, "Did you mean 'confidence'"),
        ({"targets": {"y": {"confidence": np.nan}}}, "finite number"),
        ({"over": {"shape": (1, 2)}}, "Unknown keyword of the model"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_with_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        tune(CLASSIFIER, X, draws=200, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "y", "wanted"),
    [
        pytest.param(lambda f: dist.Poisson(4 * jnp.exp(f)), RNG.poisson(4, 40), 1, marks=slow),
        (lambda f: dist.Normal(f, 2.0), Y, 0.7),
    ],
)
def test_counts_and_wide_noise_get_a_signal_as_wide_as_suits_the_data(likelihood, y, wanted):
    def model(x, y=None):
        law = likelihood(x @ weight("w", 5))
        numpyro.deterministic("mean", law.mean)
        numpyro.sample("y", law, obs=y)

    means = plain_draws(tune(model, X, y).model, X, draws=2000)["mean"]
    assert_agrees(wanted, 1000, lambda v: stats.iqr(v) / stats.iqr(y), means, extra=AIM)


@slow
def test_learned_scales_and_tied_weights_are_tuned():
    def model(x):
        tau = numpyro.sample("tau", dist.HalfNormal(3.0))
        h = jnp.tanh(bp.dense("first", x, 8, prior=dist.Laplace(0, tau)))
        w = weight("w", 8, 8)
        numpyro.deterministic("last", jnp.tanh(h @ w) @ w)

    tuned = tune(model, X, draws=4000)
    sites = plain_draws(tuned.model, X, draws=4000)
    assert list(tuned.values) == ["first_weight", "w"]
    for name in ("first", "last"):
        assert_agrees(1, 4000, scale, sites[name], extra=AIM)


def shaped(x, y=None, shape=2.0, size=1.0):
    bp.MLP([8, 8], prior=bp.GeneralizedNormal(shape, 0, size))(x)


def test_a_keyword_is_tuned_for_a_wish_on_the_tail():
    over = {"shape": (0.3, 4)}
    tuned = tune(shaped, X[0], targets={"layer2": {"theory": 0.4}}, over=over)
    assert tuned.values["shape"] == pytest.approx(0.8, rel=TOLERANCE)
    assert bp.predict_tails(tuned.model, X[0], None, 3.0)["layer1"].beta == 3
    with pytest.raises(ValueError, match=r"from 0\.15 to 2\b"):
        tune(shaped, X[0], targets={"layer2": {"theory": 3}}, over=over)


@slow
def test_two_keywords_meet_two_wishes():
    wishes = {"layer1": {"kurtosis": 6, "scale": 1}}
    tuned = tune(shaped, [1.0], targets=wishes, over={"shape": (0.5, 4), "size": (0.1, 5)})
    # Laplace weights, whose median size is their scale times log 2.
    assert tuned.values["shape"] == pytest.approx(1, rel=0.01)
    error = Z / np.log(2) / np.sqrt(8000)
    assert tuned.values["size"] == pytest.approx(0.6745 / np.log(2), rel=error)


def test_a_prior_that_no_handler_reaches_is_never_left_as_it_was_in_silence():
    def model(x):
        scan(lambda h, _: (h @ weight("w", 5, 5), None), jnp.asarray(x), None, length=2)

    with pytest.raises(ValueError, match="no layer whose prior can be rescaled"):
        tune(model, X)
    with pytest.raises(ValueError, match="Unknown sample site to rescale"):
        numpyro.handlers.seed(bp.rescaled(model, {"w": 2}), 0)(X)


@given(st.floats(-30, 30), st.floats(0.1, 5), st.sampled_from([-1, 1]))
def test_the_search_finds_the_root_of_any_power(root, power, sign):
    def measure(at):
        return np.exp(sign * power * (at - root))

    found = solve(Wish("a", "scale", 1), measure, 0, (-40, 40), "a lever")
    assert abs(found - root) * power <= TOLERANCE
    with pytest.raises(OutOfReach):
        solve(Wish("a", "scale", 1), lambda at: 2 + measure(at), 0, (-40, 40), "a lever")


@pytest.mark.slow
def test_a_classifier_is_told_of_confidence_unless_it_has_a_wish():
    wishes = [{}, {"y": {"confidence": 0.75}}]
    notes = [" ".join(tune(CLASSIFIER, X, targets=each, draws=100).notes) for each in wishes]
    assert ["labels are clean" in each for each in notes] == [True, False]


@slow
def test_tuned_models_can_be_pickled():
    by_keyword = tune(shaped, X[0], targets={"layer2": {"theory": 0.4}}, over={"shape": (0.3, 4)})
    model = bp.rescaled(by_keyword.model, {"layer1_weight": 0.5})
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_equal(*(plain_draws(each, X[0], draws=2) for each in (model, copy)))


def spread_beside(y):
    return lambda values: stats.iqr(values) / stats.iqr(y)


def with_bias(prior, likelihood):
    def model(x, y=None):
        units = numpyro.deterministic("part", x @ weight("w", 5)) + numpyro.sample("b", prior)
        numpyro.sample("y", likelihood(units), obs=y)

    return model


def poisson(units):
    return dist.Poisson(jnp.exp(units))


@slow
@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        (lambda f, g: dist.NegativeBinomial2(20 * jnp.exp(f), jax.nn.softplus(g)), COUNTS),
        (lambda f, g: dist.ZeroInflatedPoisson(jax.nn.sigmoid(g), 30 * jnp.exp(f)), COUNTS),
        (lambda f, g: dist.Normal(f, jnp.exp(g)), 50 * Y),
    ],
)
def test_a_head_that_does_not_set_the_mean_gets_scale_one(likelihood, y):
    def model(x, y=None):
        mean, other = x @ weight("w", 5), numpyro.deterministic("other", x @ weight("v", 5))
        numpyro.sample("y", likelihood(mean, other), obs=y)

    tuned = tune(model, X, y)
    assert list(tuned.values) == ["w", "v"]
    assert_agrees(1, 1000, scale, plain_draws(tuned.model, X)["other"], extra=AIM)


@pytest.mark.slow
def test_parallel_branches_are_stretched_together():
    def model(x, y=None):
        deep = numpyro.deterministic("deep", jnp.tanh(x @ weight("w1", 5, 8)) @ weight("w2", 8))
        skip = numpyro.deterministic("skip", x @ (9 * weight("w3", 5)))
        numpyro.sample("y", dist.Normal(deep + skip, 0.3), obs=y)

    sites = plain_draws(tune(model, X, Y).model, X)
    assert_agrees(1, 1000, spread_beside(Y), sites["y"], extra=AIM)
    both = np.stack([sites["deep"], sites["skip"]], 1)
    assert_agrees(1, 500, lambda v: scale(v[:, 0]) / scale(v[:, 1]), both, extra=AIM)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "likelihood", "y"),
    [
        (dist.Normal(-4, 0.3), dist.BernoulliLogits, (np.arange(len(X)) < 2) * 1),
        pytest.param(dist.Normal(0, 3), poisson, COUNTS, marks=slow),
        pytest.param(dist.Normal(0, 3), poisson, (COUNTS > 28) * 1, marks=slow),
    ],
)
def test_a_bias_that_sets_the_level_is_left_alone(prior, likelihood, y):
    tuned = tune(with_bias(prior, likelihood), X, y)
    assert list(tuned.values) == ["w"]
    assert "left as it is" in " ".join(tuned.notes)
    assert_agrees(1, 1000, scale, plain_draws(tuned.model, X)["part"], extra=AIM)


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior", [dist.Normal(10, 5), pytest.param(dist.Normal(0, 20), marks=slow)]
)
def test_beside_a_wide_term_the_weights_get_half_of_the_variance(prior):
    tuned = tune(with_bias(prior, lambda units: dist.Normal(units, 0.3)), X, Y + 10)
    part = plain_draws(tuned.model, X)["part"]
    assert_agrees(0.5**0.5, 1000, spread_beside(Y), part, extra=AIM)
    assert list(tuned.values) == ["w"]


def test_a_default_out_of_reach_leaves_its_layer_and_says_so():
    def model(x):
        numpyro.deterministic("out", jnp.tanh(x @ weight("w1", 5, 8) + 5) @ weight("w2", 8))

    tuned = tune(model, X)
    assert list(tuned.values) == ["w2"]
    assert "No width of its prior suits w1_units" in " ".join(tuned.notes)


@pytest.mark.slow
def test_a_layer_on_one_feature_needs_no_matrix_product():
    def model(x, y=None):
        units = numpyro.deterministic("z", x[:, None] * weight("w1", 8) + weight("b1", 8))
        numpyro.sample("y", dist.Normal(jnp.tanh(units) @ weight("w2", 8), 0.3), obs=y)

    x = 30 * X[:, 0]
    assert "unscaled inputs" in " ".join(a.message for a in quick_check(model, x).advice)
    tuned = tune(model, x, Y)
    assert_agrees(1, 1000, scale, plain_draws(tuned.model, x)["z"], extra=AIM)
    assert quick_check(tuned.model, x).advice == []


def test_a_wish_that_only_sampling_noise_could_meet_is_refused():
    model = with_bias(dist.Normal(), lambda units: dist.Normal(units, 0.3))
    with pytest.raises(ValueError, match=r"median of 'y' cannot be 3: .* from 0 to 0\."):
        tune(model, X, targets={"y": {"median": 3}})


def test_a_base_rate_is_met_by_moving_the_bias():
    model = with_bias(dist.Normal(), dist.BernoulliLogits)
    tuned = tune(model, X, targets={"y": {"base_rate": 0.05}})
    sites = plain_draws(tuned.model, X, draws=2000)
    shares = special.expit(sites["part"] + sites["b"][:, None]).mean(1)
    assert_agrees(0.05, 1000, np.median, shares, extra=0.05 * AIM)
    assert list(tuned.shifts) == ["b"]


def test_an_r2_is_met(rng):
    model = with_bias(dist.Normal(0, 0.1), lambda units: dist.Normal(units, 2.0))
    part = plain_draws(tune(model, X, targets={"y": {"r2": 0.3}}).model, X, draws=2000)["part"]
    noise = 4 * rng.chisquare(len(X), len(part)) / len(X)
    assert_agrees(0.3, 1000, np.median, part.var(1) / (part.var(1) + noise), extra=0.3 * AIM)


@slow
def test_a_length_scale_is_met_by_the_first_layer():
    def features(x, y=None):
        angles = x @ weight("w", 5, 64) + weight("b", 64, prior=dist.Uniform(0, 2 * np.pi))
        numpyro.sample("y", dist.Normal(jnp.cos(angles) @ weight("v", 64), 0.1), obs=y)

    tuned = tune(features, X / X.std(0), targets={"y": {"length_scale": 0.25}})
    # The kernel is exp(-(factor × step)² / 2). A correlation from 500 draws is good to 0.03.
    assert tuned.values["w"] == pytest.approx(np.sqrt(-2 * np.log(0.6)) / 0.25, rel=Z * 0.03 / 0.6)


def test_a_centre_stays_where_it_is():
    centre = np.arange(1.0, 6) / 10

    def model(x):
        numpyro.deterministic("units", x @ numpyro.sample("w", dist.Normal(centre, 0.05)))

    tuned = tune(model, X)
    exec(tuned.code, names := {"bp": bp, "model": model})
    w = plain_draws(names["tuned"], X, draws=2000)["w"]
    assert tuned.values["w"] > 2
    assert z_score(w, centre).max() < Z
    assert_agrees(1, 1000, scale, w @ X.T, extra=AIM)


def test_the_bias_of_a_rare_class_stays_wide_enough_to_reach_it():
    model = bp.MLP([1], bias=dist.Normal(0, 3), likelihood="classification")
    assert "layer1_bias" not in tune(model, X, (np.arange(len(X)) < 2) * 1).values
    assert "layer1_bias" in tune(model, X, np.arange(len(X)) % 2).values


def test_a_layer_gets_scale_one_where_its_activation_receives_it(rng):
    def model(x):
        units = numpyro.deterministic("received", (x @ weight("w", 400, 8) + weight("b", 8)) / 20)
        numpyro.deterministic("out", jnp.tanh(3 * (jax.nn.relu(units) @ weight("v", 8, 4))))

    x = rng.normal(size=(20, 400))
    sites = plain_draws(tune(model, x).model, x)
    assert_agrees(1, 1000, scale, sites["received"], extra=AIM)
    assert_agrees(1, 1000, scale, 3 * np.maximum(sites["received"], 0) @ sites["v"], extra=AIM)
