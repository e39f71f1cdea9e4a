"""The HTML page, and names that must stay text wherever they are written."""

import base64
import csv
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import quick_check
from typer.testing import CliRunner

import bnnprior as bp
from bnnprior.cli.app import app

NAMES = ["<b>$x_1$</b>", "[red]", "=1+1", r"_a$\b{$ &amp;"]
MODEL = f"""
import numpyro.distributions as dist, bnnprior as bp
def model(x=(1.0, 2.0)):
    for name in {NAMES!r}:
        x = bp.dense(name, x, 2, prior=dist.Normal())
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("[red]")
    (folder / "&lt;.py").write_text(MODEL, "utf-8")
    arguments = ["check", "--model", f"{folder}/&lt;.py", "--draws", "2e4", "--no-probe"]
    arguments += ["--out", str(folder)]
    result = CliRunner().invoke(app, arguments, obj=arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return folder, result


def test_the_page_needs_no_other_file_and_says_how_it_was_made(run):
    page = Page(run[0] / "report.html")
    links = [value for _, named in page.tags for k, value in named.items() if k in ("src", "href")]
    images = {base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in links}
    assert images == {path.read_bytes() for path in run[0].glob("*.png")}
    assert f"bnnprior check --model '{run[0]}/&lt;.py' --draws 2e4" in "".join(page.texts)


def test_names_stay_text_in_the_page_the_terminal_and_the_table(run):
    folder, result = run
    page = Page(folder / "report.html")
    for name in NAMES:
        assert page.texts.count(name) == 4  # the verdict and three tables
        assert f"\n{name} " in result.stdout
    assert str(folder) in result.stderr
    with (folder / "table.csv").open(encoding="utf-8-sig") as file:
        sites = [row["site"] for row in csv.DictReader(file)]
    assert sites == [name.replace("=", "'=") for name in NAMES]


# The map shows no names, and the posterior's plot has the axis of plot_depth.
OF_FITS = {"plot_predicted", "plot_calibration", "plot_learned"}
PLOTS = {n for n in bp.__all__ if n.startswith("plot_")} - {
    *OF_FITS,
    "plot_width_map",
    "plot_posterior",
    "plot_movement",
}


OF_REPORTS = {f"plot_{name}" for name in "predictive classes functions scales shares sizes".split()}


@pytest.fixture(scope="module")
def two_outcomes():
    def model(x):
        units = bp.dense(NAMES[0], x, 2, prior=dist.Normal())
        numpyro.sample(NAMES[3], dist.Normal(units[:, 0]), obs=x[:, 0])
        numpyro.sample(NAMES[3] * 2, dist.Categorical(logits=units), obs=np.arange(len(x)) % 2)

    return quick_check(model, np.random.default_rng(0).normal(size=(12, 3)))


@pytest.mark.parametrize("plot", sorted(PLOTS))
def test_names_stay_text_in_every_plot(plot, run, two_outcomes, tmp_path):
    draws = np.random.default_rng(0).laplace(size=20_000)
    result = dict.fromkeys(NAMES, 1 if plot == "plot_unit_balls" else bp.estimate_tail(draws))
    if plot in OF_REPORTS:
        result = dict.fromkeys(NAMES, two_outcomes)
    if plot == "plot_tail_shares":
        result = bp.TailProbe(beta=1, se=0, resolved=True, reason="", shares=pd.Series(0.25, NAMES))
    if plot == "plot_dependence":
        result = bp.unit_dependence(run[0] / "draws.nc")
    with mpl.rc_context({"svg.fonttype": "none"}):
        getattr(bp, plot)(result).figure.savefig(tmp_path / "plot.svg")
    shown = Page(tmp_path / "plot.svg").texts
    assert all(any(text.startswith(name) for text in shown) for name in NAMES)


@pytest.mark.slow
def test_names_stay_text_in_the_plots_of_a_fit(rng, tmp_path):
    def model(x, y):
        prior = bp.SinhArcsinh(numpyro.sample("beta", dist.Uniform(1, 2)))
        numpyro.sample(
            NAMES[3], dist.Normal(x @ numpyro.sample(NAMES[3] * 2, prior.expand([2]))), obs=y
        )

    draws = {"beta": rng.uniform(1, 2, 400), NAMES[3] * 2: rng.normal(size=(400, 2))}
    report = quick_check(model, rng.normal(size=(12, 2)), rng.normal(size=12), posterior=draws)
    for plot in OF_FITS:
        with mpl.rc_context({"svg.fonttype": "none"}):
            getattr(bp, plot)(report).figure.savefig(tmp_path / "plot.svg")
        assert any(text.startswith(NAMES[3]) for text in Page(tmp_path / "plot.svg").texts)


@pytest.mark.slow
def test_the_verdicts_are_in_words(paper_report, tmp_path):
    paper_report.save(tmp_path)
    text = "".join(Page(tmp_path / "report.html").texts)
    assert "layer1: agrees. Its tail is as light as a Gaussian's (β = 2)" in text
    assert "layer4: agrees. Its tail is heavier than a Laplace law's (β = 0.5)" in text
    assert "bnnprior.check(model, x, draws=1000000, seed=0," in text
