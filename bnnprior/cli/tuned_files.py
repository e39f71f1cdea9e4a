"""`bnnprior tune`: its wishes, and its result as a file that `check --model` can run."""

import json
import math
from dataclasses import replace

from bnnprior.cli.commands import Candidate
from bnnprior.cli.output import strict_advice, strict_rows
from bnnprior.report.layout import as_text
from bnnprior.report.tuned import Tuned


def targets(wishes: list[str] | None) -> dict[str, dict[str, float]] | None:
    found: dict[str, dict[str, float]] = {}
    for wish in wishes or []:
        name, _, value = wish.rpartition("=")
        try:
            site, column = name.rsplit(":", 1)
            found.setdefault(site.strip(), {})[column.strip().lower()] = float(value)
        except ValueError:
            raise ValueError(
                f"Write --wish SITE:COLUMN=VALUE, such as y:confidence=0.3; got {wish!r}."
            ) from None
    return found or None


def ranges(texts: list[str] | None) -> dict[str, tuple[float, float]] | None:
    found = {}
    for text in texts or []:
        try:
            name, ends = text.split("=")
            low, high = map(float, ends.split(":"))
        except ValueError:
            raise ValueError(
                f"Write --over NAME=LOW:HIGH, such as shape=0.3:4; got {text!r}."
            ) from None
        found[name.strip()] = low, high
    return found or None


def describe(candidate: Candidate, tuned: Tuned, as_json: bool) -> str:
    tuned = replace(tuned, notes=(*filter(None, [candidate.note]), *tuned.notes))
    body = f"model = {candidate.code}\n{tuned.code.replace('tuned = ', 'model = ', 1)}"
    imports = {
        "functools.": "import functools",
        "runpy.": "import runpy",
        "dist.": "import numpyro.distributions as dist",
        "bp.": "import bnnprior as bp",
    }
    head = [line for name, line in imports.items() if name in body]
    code = "\n".join([*head, "", body.replace("import functools\n\n", "")])
    if as_json:
        content = {
            "wishes": strict_rows(tuned.table, tuned.notes),
            "values": tuned.values,
            "shifts": tuned.shifts,
            "gain": None if math.isnan(tuned.gain) else tuned.gain,
            "advice": [*map(strict_advice, tuned.advice)],
            "code": code,
        }
        return json.dumps(content, allow_nan=False, indent=2, default=lambda array: array.tolist())
    comments = [f"# {line}".rstrip() for line in as_text(tuned.section()).splitlines()]
    # Escaped, so that the file runs whatever encoding saved it.
    text = "\n".join([*comments, code]).replace("×", "x")
    return text.encode("ascii", "backslashreplace").decode()
