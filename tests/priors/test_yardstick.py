"""The manual's table of bnn_priors' priors runs as written, and gives the β that it states."""

import math
import re
from fractions import Fraction

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import ROOT

import bnnprior as bp

SECTION = (ROOT / "docs/priors.md").read_text("utf-8").split("## The priors of bnn_priors")[1]
ROWS = re.findall(r"^\| `([\w-]+)`.*? \| `(.*)` \| (\S+) \|$", SECTION, re.MULTILINE)
NAMES = {"bp": bp, "dist": dist, "np": np, "numpyro": numpyro, "sample": numpyro.sample, "s": 0.5}
exec(re.search(r"```python\n(.*?)```", SECTION, re.DOTALL)[1], NAMES)
IMAGE = np.random.default_rng(0).normal(size=(3, 3, 1))


def test_every_row_is_read():
    assert len(ROWS) == SECTION.count("\n| `") - 1  # all but the improper prior


@pytest.mark.parametrize(("code", "beta"), [row[1:] for row in ROWS], ids=[row[0] for row in ROWS])
def test_a_row(code, beta):
    def model():
        bp.conv("unit", IMAGE, 2, (3, 3), prior=eval(code, NAMES), padding="valid")

    tail = bp.predict_tails(model)["unit"]
    if beta == "unknown":
        assert tail.status == "unknown"
    else:
        stated = math.inf if beta == "inf" else float(Fraction(beta))
        assert (tail.beta, tail.status) == (pytest.approx(stated), "exact"), tail.reason
