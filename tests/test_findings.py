"""Each finding is worded only when it is shown, so its figures are checked from the source."""

import ast
import string
from pathlib import Path

import bnnprior
from bnnprior.findings import WORDING, Finding

ROOT = Path(bnnprior.__file__).parent
NODES = [
    node
    for path in ROOT.rglob("*.py")
    if path.parent.name != "findings"
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
]


def codes_in(argument):
    if isinstance(argument, ast.IfExp):
        return codes_in(argument.body) + codes_in(argument.orelse)
    return [argument.value] if isinstance(argument, ast.Constant) else []


def test_each_finding_gives_just_the_figures_of_its_sentence():
    calls = [n for n in NODES if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "Finding"]
    pairs = [(code, call) for call in calls for code in codes_in(call.args[0])]
    assert len(pairs) > 100
    for code, call in pairs:
        fields = {name for _, name, _, _ in string.Formatter().parse(WORDING[code]) if name}
        assert fields - {"site"} == {keyword.arg for keyword in call.keywords}, code
        assert "site" not in fields or len(call.args) == 2, code


def test_each_sentence_is_used():
    assert not WORDING.keys() - {node.value for node in NODES if isinstance(node, ast.Constant)}


def test_lists_and_causes_are_worded_in_place():
    def dead(*others):
        return str(Finding("layer.dead", "{w}", value=0.5, others=others))

    assert "of {w} are flat at every input, so" in dead()
    assert "input (also a, b, c and 2 more), so" in dead(*"abcde")
    cause = Finding("draws.other_density", "w")
    assert str(Finding("no_figure", cause=cause)) == f"There is no figure, since {cause}."
