"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand


class Command(TyperCommand):
    """Refuses an option that takes one value and is given several. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args([*args])[2]
        for each in given:
            if given.count(each) > 1 and not (each.multiple or each.is_flag):
                raise typer.BadParameter(
                    f"It takes one value, and was given {given.count(each)} times. Give it once; "
                    "'bnnprior compare --help' lists the options that can name several candidates.",
                    ctx,
                    each,
                )
        return super().parse_args(ctx, args)


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _file_or_example(path: Path | None) -> Path | None:
    kind, _, name = str(path).partition(":")
    if path is None or kind != "example" or path.exists():
        return path
    tables = {each.stem: each for each in (Path(__file__).parent / "examples").glob("*.csv")}
    if name not in tables:
        raise typer.BadParameter(f"There is no example {name!r}. Choose from: {', '.join(tables)}.")
    return tables[name]


Data = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Inputs, one per row: a text table, .xlsx, .parquet, .npy, or example:diabetes.  "
        "[default: 10,000 normal values]",
        callback=_file_or_example,
    ),
]
Rows = Annotated[str | None, option("LIST", "Rows of the file, counted from 0: 3 or 0,5,10:20.")]
Columns = Annotated[
    str | None, option("LIST", "Columns of the file, by name or from 0: age,bmi or 0:64.")
]
Drop = Annotated[
    list[str] | None, option("LIST", "Columns to leave out, written as --columns. May be repeated.")
]
Types = Annotated[
    list[str] | None,
    typer.Option(
        "--type",
        metavar="COLUMN=KIND",
        help="What a column holds: number, words, date, day-first, month-first or year-first. "
        "May be repeated.  [default: what its cells show]",
    ),
]
Sheet = Annotated[
    str | None, option("NAME", "A workbook's sheet, by name or from 0.  [default: the first]")
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether a text file's first row names its columns. Detected by default.",
        show_default=False,
    ),
]
Decimal = Annotated[
    str | None, option("MARK", "A text file's decimal mark, '.' or ','. Detected by default.")
]
Separator = Annotated[
    str | None,
    option("MARK", "Between a text file's cells: , ; | tab space or none. Detected by default."),
]
Sites = Annotated[
    str | None, option("LIST", "Only these sites: layer1,layer3. all gives every layer.")
]
Index = Annotated[
    str | None,
    option("LIST", "The element of each site to describe: 3, or 3,1 for unit 1 at input 3."),
]
Side = Annotated[str, option("NAME", "The tail: both (magnitudes), left or right.")]
Method = Annotated[
    str,
    option(
        "NAME", "The estimator: generalized_gamma, girard, least_squares, bias_reduced, moments."
    ),
]
Out = Annotated[Path | None, option("DIR", "Write report.html, figures, tables and draws here.")]
Json = Annotated[bool, typer.Option("--json", help="Print only the table and notes, as JSON.")]
Explain = Annotated[
    bool, typer.Option("--explain", help="Print every table and note, and how to read them.")
]
Widths = Annotated[
    str | None,
    option(
        "LIST",
        "Every layer's width, the output included.  "
        "[default: 4,4,4,4; with --target, 32,32 and the output]",
    ),
]
Prior = Annotated[
    str | None,
    option(
        "LIST",
        "The weight prior, or one per layer: normal, laplace, logistic, uniform, cauchy, "
        "gennorm:BETA, dweibull:BETA, sinh-arcsinh:BETA, dgamma:SHAPE or student-t:DF. One more "
        "number is the scale: normal:0.1, gennorm:0.8:2.  [default: normal]",
    ),
]
Activation = Annotated[
    str | None, option("NAME", "A function in jax.nn, or linear.  [default: relu]")
]
Bias = Annotated[
    str | None,
    option("LIST", "The bias prior, as --prior, or none.  [default: none; with --target, normal]"),
]
Scaling = Annotated[
    str | None,
    option("NAME", "Rescale the prior to variance 2/fan_in (he) or 1/fan_in (lecun)."),
]
Likelihood = Annotated[
    str | None,
    option(
        "NAME",
        "regression, classification, counts or poisson.  [default: what --target calls for]",
    ),
]
Noise = Annotated[
    str | None,
    option(
        "SD|PRIOR",
        "The noise: a number, or half-normal, half-cauchy, exponential or log-normal, with any "
        ":SCALE.  [default: 1; with --target, half-normal]",
    ),
]
Model = Annotated[
    str | None, option("FILE:NAME", "Your own NumPyro model, instead of the options above.")
]
Arg = Annotated[
    list[str] | None,
    option("NAME=VALUE", "A keyword for that model: width=8 or y=None. May be repeated."),
]
Target = Annotated[
    str | None, option("LIST", "The columns that hold y: numbers, or the names of classes.")
]
Draws = Annotated[
    float | None, option("N", "How many draws.  [default: 1e6, or fewer for a slow model]")
]
Times = Annotated[
    float, option("TIMES", "Multiply the work: 0.1 is quick and rough, 10 is for a large model.")
]
Seed = Annotated[int, option("N", "The seed of the draws and the probe.")]
Probe = Annotated[
    bool, typer.Option(help="Measure β itself, far beyond the draws, and give a verdict.")
]
Standardize = Annotated[
    bool,
    typer.Option("--standardize", help="Give each column, and a regression's y, mean 0 and sd 1."),
]
Several = Annotated[list[str] | None, option("VALUE", "As in check. Repeat it for each candidate.")]
Inference = Annotated[
    str, option("NAME", "nuts or guide; auto takes a guide for a model too large for NUTS.")
]
Chains = Annotated[int, option("N", "How many chains of NUTS.")]
Warmup = Annotated[int | None, option("N", "Warm-up steps in each chain.  [default: 250]")]
Acceptance = Annotated[float, option("SHARE", "NUTS's; with a higher one, fewer steps diverge.")]
