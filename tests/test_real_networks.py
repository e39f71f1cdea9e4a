"""The large networks in models/: the theory against the β that each docstring derives."""

import pytest
from helpers import quick_check
from real_networks import NETWORKS, loaded

import bnnprior as bp


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_the_theory_gives_the_derived_beta(name):
    model, x = loaded(name)
    x = x if name == "graph_network" else x[:2]
    *_, output = bp.predict_tails(model, x, index=0).values()
    assert (output.beta, output.status) == (pytest.approx(NETWORKS[name]), "exact")


@pytest.mark.slow
def test_a_large_network_is_cut_down_in_the_open():
    model, x = loaded("resnet20")
    report = quick_check(model, x, draws=200)
    notes = " ".join(report.notes)
    assert report.survey.rows < len(x)
    assert report.survey.basis in notes
    assert "{} functions at {} points".format(*report.survey.line.values.shape) in notes
    assert len(report.layers) == 22  # 19 convolutions, 2 projections and the read-out
