"""The result of `tune`, and the code that makes its model again."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bnnprior.analysis.advice.problems import Advice
from bnnprior.analysis.survey.priors import described
from bnnprior.fitting.rescaling import rescaled
from bnnprior.graph.model import Graph
from bnnprior.graph.nodes import Node
from bnnprior.graph.rewrites.knobs import FACTOR, SHIFT, Settings, by_site, centre_node
from bnnprior.render import layout
from bnnprior.render.layout import Section, number, printable


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The result of `tune`. Print it for the table and the code.

    Attributes:
        model: A NumPyro model with the same signature and sites.
        values: The factor of each rescaled site, or with `over` the value of each keyword.
        table: A row per site and column: `wanted`, `before` and `after`, which has the sampling
            error `after_se`. `wanted` is NaN where the evidence chose the scales.
        code: Python that makes `model` from the original.
        advice: What `check` still has to say of it.
        shifts: How far each output bias was moved.
        gain: The rise in evidence per row, which is never negative. NaN where wishes or a
            convention chose the scales.
        has_seen_y: Then `compare(..., fit=True)` tunes it again on each training part.
    """

    model: Callable[..., Any]
    values: dict[str, Any]
    table: pd.DataFrame
    code: str
    advice: list[Advice]
    notes: tuple[str, ...] = ()
    shifts: dict[str, Any] = field(default_factory=dict)
    gain: float = math.nan
    has_seen_y: bool = False

    def section(self) -> Section:
        title, table = "The tuned prior, measured on fresh draws", self.table
        if not math.isnan(self.gain):
            title = f"The tuned prior raises the evidence by {self.gain:.3g} a row"
            title, table = (
                title if self.gain else "No prior was changed",
                table.drop(columns="wanted"),
            )
        cells = table.map(number).rename(columns={"after_se": "its error"}).reset_index()
        advice = [f"[{each.code}] {each.message}" for each in self.advice]
        paragraphs = {"Advice that remains": advice or ["None."], "Notes": list(self.notes)}
        paragraphs = {heading: [*map(printable, lines)] for heading, lines in paragraphs.items()}
        return Section(title, [cells.map(printable)], paragraphs)

    def __repr__(self) -> str:
        return f"{layout.as_text(self.section())}\n\n{self.code}"


def table_of(rows: Mapping[tuple[str, str], tuple[float, ...]]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=["site", "column"])
    return pd.DataFrame(
        list(rows.values()), index, ["wanted", "before", "after", "after_se"], float
    )


@dataclass(frozen=True)
class Rescaling:
    """The arguments of `rescaled` that a setting of the knobs stands for."""

    factors: dict[str, Any]
    shifts: dict[str, Any]
    about: Any

    @classmethod
    def of(cls, settings: Settings, graph: Graph) -> "Rescaling":
        """Where every centre is 0, the default `about` keeps them too."""
        factors = {n: _written(each, 3) for n, each in by_site(settings, FACTOR).items()}
        shifts = {n: _written(each, 12) for n, each in by_site(settings, SHIFT).items()}
        centres = (centre_node(graph.sites[name].distribution) for name in factors)
        return cls(factors, shifts, "centre" if any(map(_is_off_zero, centres)) else 0)

    def applied(self, model: Callable[..., Any]) -> Callable[..., Any]:
        return rescaled(model, self.factors, self.about, self.shifts)

    def code(self, tuned: Graph) -> str:
        """The Python that tunes the model, with each resulting prior in a comment."""
        lines = ["tuned = bp.rescaled(model, {", *_entries(self.factors, tuned)]
        closing = '}, about="centre"' if self.about else "}"
        if self.shifts:
            lines, closing = [*lines, f"{closing}, shifts={{", *_entries(self.shifts, tuned)], "}"
        return "\n".join([*lines, f"{closing})"])


def _is_off_zero(centre: Node) -> bool:
    return centre.is_random or bool(centre.compact.any())


def _written(value: Any, digits: int) -> Any:
    """A float, or an array if it has several values."""
    array = np.vectorize(lambda each: float(f"{each:.{digits}g}"))(value)
    return array.item() if array.size == 1 else array


def _entries(values: Mapping[str, Any], tuned: Graph) -> list[str]:
    lines = []
    for site, value in values.items():
        numbers = textwrap.fill(repr(np.asarray(value).tolist()), 80, subsequent_indent=" " * 8)
        law = printable(described(tuned.sites[site].distribution))
        lines.append(f"    {site!r}: {numbers},  # {law}")
    return lines
