"""`compare(..., fit=True)`: the splits, what each fit may see, and the choice."""

from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import FALSE_ALARM, weight
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import GroupKFold

import bnnprior as bp
from bnnprior.analysis.survey.held_out import Observed
from bnnprior.workflow.choice import choice_among
from bnnprior.workflow.fitting.splits import splitting
from bnnprior.workflow.scores import Score, Scorecard

RNG = np.random.default_rng(0)
X = 5 + 3 * RNG.normal(size=(60, 2))
Y = 100 + 4 * X[:, 0] + 6 * RNG.normal(size=60)
OWN = [(np.arange(40), np.arange(40, 60))]


def line(x, y=None, noise=0.5, sd=1.0):
    mean = x @ weight("w", 2, prior=dist.Normal(0, sd))
    numpyro.sample("y", dist.Normal(mean, noise), obs=y)


def compared(candidates, *args, **options):
    return bp.compare(candidates, *args, **{"fit": True, "progress": False} | options)


@given(st.integers(8, 400), st.integers(2, 8), st.integers(1, 5))
def test_folds_hold_each_row_out_once_and_share_each_class_evenly(rows, count, classes):
    labels = np.random.default_rng(rows).integers(classes, size=rows)
    splits = splitting(count, None, rows, labels, 0).splits
    assert sorted(np.concatenate([each.held_out for each in splits])) == [*range(rows)]
    assert all(sorted(np.r_[each]) == [*range(rows)] for each in splits)
    counts = [np.bincount(labels[each.held_out], minlength=classes) for each in splits]
    assert np.ptp(counts, axis=0).max() <= 1


def test_groups_stay_together_and_time_runs_forwards():
    groups = np.repeat([*"abcdefgh"], 5)
    for splits in (None, GroupKFold(4)):
        found = splitting(splits, groups, 40, None, 0).splits
        assert len(found) == 4
        assert not any({*groups[train]} & {*groups[held_out]} for train, held_out in found)
    found = splitting("in order", None, 40, None, 0).splits
    assert [(len(train), *held_out[[0, -1]]) for train, held_out in found[::3]] == [
        (20, 20, 24),
        (35, 35, 39),
    ]
    assert [len(splitting(None, None, n, None, 0).splits) for n in (600, 1000, 5000)] == [4, 2, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"splits": [(range(40), range(39, 60))]}, "trains on row 39 and holds it out"),
        ({"splits": [(range(40), range(40, 61))]}, "from 0 to 59"),
        ({"splits": (np.arange(40), np.arange(40, 60))}, "pairs of rows"),
        ({"splits": []}, "empty"),
        ({"splits": 1}, "at least 2"),
        ({"splits": "random"}, "in order"),
        ({"groups": [1, 2]}, "each of the 60 rows"),
        ({"groups": np.arange(60) % 2}, "2 rows or groups"),
        ({"splits": 3, "fit": False}, "Add fit=True"),
        ({"drawz": 3}, "drawz"),
    ],
)
def test_bad_splits_are_refused(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        compared({"line": line}, X, Y, **options)


def card(densities, size=1, has_mixed=True, **more):
    score = Score(densities, Observed(np.zeros(len(densities)), 0), **more)
    return Scorecard(held_out=score, complexity=(size, 0), has_mixed=has_mixed)


def test_the_sentence_gives_the_paired_gap_or_the_simplest(rng):
    rows, noise = 5 * rng.normal(size=400), rng.normal(size=400)
    noise -= noise.mean()
    cards = {"big": card(rows + 0.02 + noise, 9), "small": card(rows), "bad": card(rows - 1)}
    best, sentence = choice_among(cards)
    assert best == ["small", "big"]
    assert str(sentence).endswith("take the simplest, 'small'.")
    best, sentence = choice_among(cards | {"big": card(rows + 0.5 + noise, 9)})
    assert best == ["big"]
    assert f"'small', by 0.500 ± {stats.sem(noise):.3f}" in str(sentence)
    assert choice_among(cards | {"big": card(rows + 0.5, has_mixed=False)}).is_withheld
    cards = {"big": cards["big"], "small": card(rows, has_mixed=False)}
    assert "whose chains mixed. The chains of 'small' did not" in str(choice_among(cards).sentence)
    assert choice_among({"sure": card(np.r_[-np.inf, rows[1:] + 9]), "b": card(rows)}).best == ["b"]


def winners(make, trials=400):
    return sum(len(choice_among(make()).best) == 1 for _ in range(trials))


def test_equal_candidates_seldom_have_a_winner(rng):
    def of_rows():
        return {name: card(-rng.chisquare(1, 200) / 2) for name in "ab"}

    def of_blocks(keyword):
        blocks = np.repeat(np.arange(5), 40)
        more = {keyword: blocks} if keyword else {}
        return {
            name: card(rng.normal(size=5)[blocks] + rng.normal(size=200), **more) for name in "ab"
        }

    def of_samplers():
        return {name: card(np.full(200, rng.normal()), sampling_error=1) for name in "ab"}

    most = stats.binom.isf(FALSE_ALARM, 400, 0.02)
    for make in (of_rows, partial(of_blocks, "groups"), partial(of_blocks, "splits"), of_samplers):
        assert winners(make) <= most
    assert winners(partial(of_blocks, None)) > 200  # had the rows been taken for independent


@pytest.mark.slow
def test_scores_are_the_conjugate_ones_in_ys_own_units(tmp_path):
    def broken(x, y):
        raise RuntimeError("out of cheese")

    candidates = {"broken": broken, "vague": partial(line, noise=5), "line": line}
    comparison = compared(candidates, X, Y, splits=OWN, standardize=True)
    x, y = ((each - each[:40].mean(0)) / each[:40].std(0) for each in (X, Y))
    covariance = np.linalg.inv(np.eye(2) + 4 * x[:40].T @ x[:40])
    mean = x[40:] @ covariance @ x[:40].T @ y[:40] * 4
    sd = np.sqrt(0.25 + np.sum(x[40:] @ covariance * x[40:], 1))
    law = stats.norm(Y[:40].mean() + Y[:40].std() * mean, Y[:40].std() * sd)
    row = comparison.scores.loc["line"]
    assert row["held_out"] == pytest.approx(law.logpdf(Y[40:]).mean(), abs=0.02)
    assert row["rmse"] == pytest.approx(np.sqrt(np.mean((law.mean() - Y[40:]) ** 2)), rel=0.02)
    assert comparison.best == ["line"]
    assert "out of cheese" in comparison.scores.loc["broken", "warnings"]
    text = " ".join(repr(comparison).split())
    assert text.endswith(comparison.decision)
    assert "vague: [miscalibrated]" in text
    comparison.save(tmp_path)
    assert "Take &#x27;line&#x27;" in (tmp_path / "comparison.html").read_text("utf-8")


@pytest.mark.slow
def test_nothing_that_was_made_from_y_sees_a_held_out_row(rng):
    """Priors made from other data must give the very same fits."""
    x = rng.normal(size=(60, 2))
    y, narrow = 30 * x[:, 0] + rng.normal(size=60), partial(line, sd=0.01)
    candidates = {"wrapped": partial(bp.tune(narrow, x, y, progress=False).model, noise=1)}
    for name, seen in [("these", y), ("others", rng.normal(size=60) / 100)]:
        tuned = bp.tune(narrow, x, seen, progress=False)
        candidates[f"tuned on {name}"] = tuned if name == "these" else tuned.model
        candidates[f"adapted on {name}"] = bp.adaptive(narrow, x, seen, beta=2, progress=False)
    comparison = compared(candidates, x, y, splits=OWN, draws=200)
    score = comparison.scores["held_out"]
    assert score["tuned on these"] == score["tuned on others"] > -10
    assert score["adapted on these"] == score["adapted on others"] > -10
    assert "wraps a model that was tuned" in comparison.scores.loc["wrapped", "warnings"]


def closed(x, y):
    line(X, Y)


def by_row(x, y):
    numpyro.sample("y", dist.Normal(x @ weight("w", 2) + weight("own", len(x))), obs=y)


def centring(x, y):
    numpyro.sample("y", dist.Normal(y.mean() + x @ weight("w", 2)), obs=y)


def embedding(x, y):
    rows = weight("w", 30, 2)[np.abs(x[:, 0]).astype(int)]
    numpyro.sample("y", dist.Normal(rows @ weight("v", 2)), obs=y)


@pytest.mark.parametrize(
    ("model", "standardize", "words"),
    [
        (closed, False, "first axis"),
        (by_row, False, "'own' has the shape"),
        (centring, False, "reads the y of other rows"),
        (embedding, True, "holds indices"),
    ],
)
def test_a_model_that_cannot_be_scored_fails_by_name_before_its_fit(model, standardize, words):
    comparison = compared({"it": model}, X, Y, standardize=standardize)
    assert words in comparison.scores.loc["it", "warnings"]
    assert comparison.best == []
    assert repr(comparison).endswith("every candidate failed.")


@pytest.mark.slow
def test_standardising_finds_y_and_heeds_a_mask(rng):
    def masked(x, known, y):
        numpyro.sample("y", dist.Normal(x @ weight("w", 2), 0.5).mask(known["y"]), obs=y)

    x = rng.normal(size=(400, 2))
    y, known = 100 * (0.75**0.5 * x[:, 0] + 0.5 * rng.normal(size=400)), np.arange(400) % 2 == 0
    options = {"standardize": True, "splits": [(range(200), range(200, 400))], "draws": 400}
    row = compared({"it": masked}, x, {"y": known}, np.where(known, y, -999), **options).scores
    terms = stats.norm(100 * 0.75**0.5 * x[200::2, 0], 50).logpdf(y[200::2])
    assert row.loc["it", "held_out"] == pytest.approx(terms.mean(), abs=2 * stats.sem(terms))
