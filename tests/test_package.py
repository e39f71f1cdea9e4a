import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from helpers import ROOT

import bnnprior as bp


def run_python(code, **options):
    subprocess.run([sys.executable, "-c", code], check=True, **options)


def test_help_needs_no_jax():
    run_python(
        "import sys; from bnnprior.cli.app import app\n"
        "for command in ([], ['check'], ['estimate'], ['design'], ['tune'], ['compare'],\n"
        "                ['fit']):\n"
        "    app([*command, '--help'], standalone_mode=False)\n"
        "assert not {'jax', 'numpy'} & set(sys.modules)"
    )


@pytest.mark.slow
def test_importing_changes_no_global_state():
    # scikit-learn has set these in this process, where they would hide a change.
    env = {name: value for name, value in os.environ.items() if not name.startswith("KMP_")}
    run_python(
        "import os, warnings, jax, matplotlib as mpl, numpy, numpyro, pandas, scipy.stats, xarray\n"
        "def state():\n"
        "    colours = list(mpl.colormaps)\n"
        "    return dict(os.environ), dict(jax.config.values), dict.copy(mpl.rcParams), colours\n"
        "before = state()\n"
        "from bnnprior import *\n"
        "assert state() == before and not jax.live_arrays()",
        env=env,
    )


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_manuals_code_runs(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    run_python(code, cwd=tmp_path, env={**os.environ, "MPLBACKEND": "Agg"})


@pytest.mark.slow
def test_the_probe_takes_nothing_from_the_theory():
    run_python(
        "import sys, bnnprior as bp\n"
        "assert bp.probe_tail(bp.MLP([2]), [1.0], site='layer1').resolved\n"
        "assert not {'bnnprior.tails.rules', 'bnnprior.priors.known_tails'} & set(sys.modules)"
    )


def test_every_public_name_is_in_the_manual_and_in_the_reference():
    texts = {page.name: page.read_text("utf-8") for page in PAGES}
    assert sorted(re.findall(r"::: bnnprior\.(\w+)", texts.pop("api.md"))) == sorted(bp.__all__)
    assert [name for name in bp.__all__ if name not in "".join(texts.values())] == []


def test_each_class_name_has_one_meaning():
    sources = (path.read_text("utf-8") for path in (ROOT / "bnnprior").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class (\w+)", text))
    assert [name for name, count in names.items() if count > 1] == []
