import os
import threading

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import quick_check

import bnnprior as bp
from bnnprior.analysis import site_tails
from bnnprior.graph import programs

X = np.random.default_rng(0).normal(size=(40, 3))


def network(scale=1.0):
    prior = dist.Normal(0, scale)
    return bp.MLP([4, 1], prior=prior, bias=prior, activation="tanh", likelihood="regression")


def tasks():
    return [each for each in threading.enumerate() if each.name.startswith("ThreadPool")]


@pytest.mark.slow
def test_threads_change_no_figure():
    options = {"draws": 200_000, "progress": False}
    beside = bp.check(network(), X, X[:, 0], **options)
    with jax.default_device(jax.devices()[0]):
        in_turn = bp.check(network(), X, X[:, 0], **options)
    for table in "table", "layers", "predictive":
        pd.testing.assert_frame_equal(getattr(beside, table), getattr(in_turn, table), rtol=1e-12)
    assert beside.advice == in_turn.advice


def test_the_advice_comes_before_any_tail_is_drawn(monkeypatch):
    seen, draw = [], site_tails.draw_labelled
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(
        site_tails,
        "draw_labelled",
        lambda *args, **kwargs: seen.append("tails") or draw(*args, **kwargs),
    )
    report = quick_check(network(30.0), X, on_advice=seen.append)
    early, later = seen
    assert (early.advice, later) == (report.advice, "tails")
    assert "[saturated]" in str(early)
    assert str(report).startswith(str(early))


def test_an_interruption_ends_the_work_on_the_tails(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before, slow = tasks(), bp.MLP([300] * 3, prior=dist.StudentT(5.0))  # its draws take hours
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    with pytest.raises(KeyboardInterrupt):
        quick_check(slow, X[0], draws=10**7, budget=0.01, on_advice=interrupt)
    assert tasks() == before


@pytest.mark.slow
def test_a_check_at_other_scales_compiles_no_program_anew():
    def misses():
        return [cache.cache_info().misses for cache in (programs._spread, programs._jitted)]

    reports = [bp.check(network(5.0), X, X[:, 0], draws=1000, progress=False)]
    before = misses()
    reports.append(bp.check(network(10.0), X, X[:, 0], draws=1000, progress=False))
    assert misses() == before
    first, second = (each.layers.loc["layer1", "scale"] for each in reports)
    assert second == pytest.approx(2 * first)


def test_another_check_may_run_on_the_advice():
    inner = []
    outer = quick_check(network(), X, on_advice=lambda _: inner.append(quick_check(network(), X)))
    assert str(inner[0]) == str(outer)
