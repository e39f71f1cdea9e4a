import os
import re
import runpy
import subprocess
import sys

import pytest
from helpers import ROOT

import bnnprior as bp


def run_python(code, **options):
    subprocess.run([sys.executable, "-c", code], check=True, **options)


def test_help_needs_no_jax():
    run_python(
        "import sys; from bnnprior.cli.app import app\n"
        "for command in ([], ['check'], ['estimate']):\n"
        "    app([*command, '--help'], standalone_mode=False)\n"
        "assert not {'jax', 'numpy'} & set(sys.modules)"
    )


def test_importing_changes_no_global_state():
    run_python(
        "import os, warnings, jax, matplotlib as mpl, numpy, numpyro, pandas, scipy.stats, xarray\n"
        "def state():\n"
        "    colours = list(mpl.colormaps)\n"
        "    return dict(os.environ), dict(jax.config.values), dict.copy(mpl.rcParams), colours\n"
        "before = state()\n"
        "from bnnprior import *\n"
        "assert state() == before and not jax.live_arrays()"
    )


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_manuals_code_runs(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    run_python(code, cwd=tmp_path, env={**os.environ, "MPLBACKEND": "Agg"})


def test_the_probe_takes_nothing_from_the_theory():
    run_python(
        "import sys, bnnprior as bp\n"
        "assert bp.probe_tail(bp.MLP([2]), [1.0], site='layer1').resolved\n"
        "assert not {'bnnprior.theory', 'bnnprior.priors.known_tails'} & set(sys.modules)"
    )


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in bp.__all__ if name not in manual] == []


def test_the_digits_example(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "digits.py"))
    reports = example["compare"](tmp_path / "digits.png", draws=10_000, probe=False)
    assert reports["Gaussian"].table["theory"].tolist() == pytest.approx([2, 1, 2 / 3])
    assert reports["Laplace"].table["theory"].tolist() == pytest.approx([1, 1 / 2, 1 / 3])
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
