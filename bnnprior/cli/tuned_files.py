"""`bnnprior tune`: its wishes, and its result as a file that `check --model` can run."""

import json
import math
import textwrap
from dataclasses import fields, replace
from typing import Any

from bnnprior.cli.commands import Candidate
from bnnprior.cli.output import strict_advice, strict_rows
from bnnprior.encoding.columns import Column
from bnnprior.encoding.encoding import Encoding
from bnnprior.render.layout import as_text
from bnnprior.workflow.tuning.tuned import Tuned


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
    tuned = replace(tuned, notes=(*candidate.data.notes, *tuned.notes))
    code = _code(candidate, tuned)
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
    return "\n".join([*comments, code])


def _code(candidate: Candidate, tuned: Tuned) -> str:
    mending = tuned.code.replace("tuned = ", "model = ", 1).replace("import functools\n\n", "")
    lines = ["import functools"] if "functools." in mending else []
    if candidate.code.startswith("bp.MLP"):
        lines.append("import numpyro.distributions as dist")
    lines += ["import bnnprior as bp", "", f"model = {candidate.code}", mending]
    if (encoding := candidate.data.encoding) not in (None, Encoding()):
        lines += [
            "",
            "# model(x, y) takes a raw DataFrame and a raw y, or the arrays that encoding.x and",
            "# encoding.y make of them. encoding.raw_y gives predictions in the table's terms.",
            f"encoding = {_as_code(encoding)}",
            "model = bp.with_encoding(model, encoding)",
        ]
    return "\n".join(lines)


def _as_code(encoding: Any) -> str:
    lines = ["bp.Encoding("]
    for name, value in _given_fields(encoding).items():
        if name in ("inputs", "target"):
            lines += [f"    {name}=[", *map(_column_code, value), "    ],"]
        elif isinstance(value, list) and isinstance(value[0], float):
            indent = " " * 8
            numbers = textwrap.fill(
                f"{name}={value},", 96, subsequent_indent=indent, break_on_hyphens=False
            )
            lines.append(f"    {numbers}")
        else:
            lines.append(f"    {name}={value!r},")
    return "\n".join([*lines, ")"])


def _column_code(column: Column) -> str:
    given = (f"{name}={value!r}" for name, value in _given_fields(column).items() if name != "name")
    return f"        bp.{type(column).__name__}({', '.join([repr(column.name), *given])}),"


def _given_fields(record: Any) -> dict[str, Any]:
    """A dataclass's fields, apart from those that have their default."""
    values = ((each, getattr(record, each.name)) for each in fields(record))
    return {each.name: value for each, value in values if value not in (each.default, [])}
