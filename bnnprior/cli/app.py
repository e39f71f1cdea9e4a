"""The commands and their options."""

import io
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from bnnprior.cli.status import distinct_failures

app = typer.Typer(
    help="See what a Bayesian neural network's prior does to the tails of its hidden units.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Data = Annotated[
    Path | None,
    _option("FILE", "Inputs, one per row: a text table or .npy.  [default: 10,000 normal values]"),
]
Rows = Annotated[str | None, _option("LIST", "Rows of the file, counted from 0: 3 or 0,5,10:20.")]
Columns = Annotated[
    str | None, _option("LIST", "Columns of the file, by name or from 0: age,bmi or 0:64.")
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
    str | None, _option("MARK", "A text file's decimal mark, '.' or ','. Detected by default.")
]
Separator = Annotated[
    str | None,
    _option("MARK", "Between a text file's cells: , ; | tab space or none. Detected by default."),
]
Sites = Annotated[str | None, _option("LIST", "Only these sites: layer1,layer3.")]
Index = Annotated[
    str | None,
    _option("LIST", "The element of each site to describe: 3, or 3,1 for unit 1 at input 3."),
]
Side = Annotated[str, _option("NAME", "The tail: both (magnitudes), left or right.")]
Method = Annotated[
    str,
    _option(
        "NAME", "The estimator: generalized_gamma, girard, least_squares, bias_reduced, moments."
    ),
]
Out = Annotated[Path | None, _option("DIR", "Write report.html, figures, tables and draws here.")]
Json = Annotated[bool, typer.Option("--json", help="Print only the table and notes, as JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"bnnprior {version('bnnprior')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def check(
    context: typer.Context,
    widths: Annotated[
        str | None, _option("LIST", "Every layer's width, the output included.  [default: 4,4,4,4]")
    ] = None,
    prior: Annotated[
        str | None,
        _option(
            "LIST",
            "The weight prior, or one per layer: normal, laplace, logistic, uniform, cauchy, "
            "gennorm:BETA, dweibull:BETA, dgamma:SHAPE or student-t:DF. One more number is the "
            "scale: normal:0.1, gennorm:0.8:2.  [default: normal]",
        ),
    ] = None,
    activation: Annotated[
        str | None, _option("NAME", "A function in jax.nn, or linear.  [default: relu]")
    ] = None,
    bias: Annotated[
        str | None, _option("LIST", "The bias prior, written as --prior is.  [default: none]")
    ] = None,
    scaling: Annotated[
        str | None,
        _option("NAME", "Rescale the prior to variance 2/fan_in (he) or 1/fan_in (lecun)."),
    ] = None,
    post: Annotated[bool, typer.Option("--post", help="Also report the activations.")] = False,
    likelihood: Annotated[
        str | None, _option("NAME", "For a posterior: regression or classification.")
    ] = None,
    noise: Annotated[
        float | None, _option("SD", "A regression's fixed noise.  [default: 1]")
    ] = None,
    model: Annotated[
        str | None, _option("FILE:NAME", "Your own NumPyro model, instead of the options above.")
    ] = None,
    arg: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "A keyword for that model: width=8 or y=None. May be repeated."),
    ] = None,
    data: Data = None,
    rows: Rows = None,
    columns: Columns = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    posterior: Annotated[
        Path | None,
        _option("FILE", "Draws of the weights, to set beside the prior: ArviZ's .nc, or .npz."),
    ] = None,
    fit_data: Annotated[
        Path | None,
        _option(
            "FILE",
            "The posterior's training data, which its probe needs. Also the inputs, "
            "unless --data gives others.",
        ),
    ] = None,
    target: Annotated[
        str | None, _option("LIST", "The columns of the training data that hold y.")
    ] = None,
    draws: Annotated[
        float | None, _option("N", "How many draws.  [default: 1e6, or fewer for a slow model]")
    ] = None,
    seed: Annotated[int, _option("N", "The seed of the draws and the probe.")] = 0,
    probe: Annotated[
        bool, typer.Option(help="Measure β itself, far beyond the draws, and give a verdict.")
    ] = True,
    sites: Sites = None,
    index: Index = None,
    side: Side = "both",
    method: Method = "generalized_gamma",
    distributed: Annotated[
        bool,
        typer.Option("--distributed", help="Share the work between the tasks of a cluster job."),
    ] = False,
    out: Out = None,
    json: Json = False,
) -> None:
    """Compare the tails of a network's units with the theory.

    With no options, run the experiment of Vladimirova, Arbel and Girard: four ReLU layers of four
    units, Gaussian weights, one input of 10,000 values, a million draws.

    Exit status: 0 done, 1 a verdict is 'disagrees', 2 bad input or a failed write, 3 a crash,
    130 interrupted, 141 a closed pipe.
    """
    from bnnprior.cli import commands, data_files, model_inputs, models, output

    with output.refusing_bad_input():
        inputs = [data, posterior, fit_data, *models.named_files(model, arg or [])]
        folder = output.Destination.of(out, inputs, draws=True, posterior=posterior is not None)
    with output.reporting(context.obj, folder, as_json=json, distributed=distributed) as deliver:
        network = models.NetworkOptions(
            widths, prior, activation, bias, scaling, post, likelihood, noise
        )
        selection = data_files.Selection(rows, columns, header, decimal, separator=separator)
        files = model_inputs.DataOptions(data, selection, posterior, fit_data, target)
        options = {"draws": draws, "seed": seed, "probe": probe, "side": side, "method": method}
        deliver(commands.check(model, arg or [], network, files, sites, index, **options))


@app.command()
def estimate(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="ArviZ's .nc; .npy shaped (draw,), (chain, draw) or (chain, draw, unit); "
            "a text table, such as .csv or .csv.gz, "
            "with a row per draw and a column per variable; "
            "or trained weights in .safetensors or .npz.",
        ),
    ],
    group: Annotated[
        str | None, _option("NAME", "The group of a .nc file.  [default: prior, else posterior]")
    ] = None,
    sites: Sites = None,
    index: Index = None,
    rows: Rows = None,
    columns: Columns = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    side: Side = "both",
    method: Method = "generalized_gamma",
    exceedances: Annotated[
        int | None, _option("N", "Fit the N largest values.  [default: chosen from the draws]")
    ] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Estimate the tail parameter of draws, or of trained weights and their best prior."""
    from bnnprior.cli import commands, data_files, output

    with output.refusing_bad_input():
        folder = output.Destination.of(out, [file], draws=False, posterior=False)
    with output.reporting(context.obj, folder, as_json=json) as deliver:
        selection = data_files.Selection(rows, columns, header, decimal, separator=separator)
        options = {"side": side, "method": method, "exceedances": exceedances}
        deliver(commands.estimate(file, selection, group, sites, index, **options))


@app.command()
def design(
    widths: Annotated[
        str, _option("LIST", "Every layer's width, the output included.")
    ] = "4,4,4,4",
    beta: Annotated[float | None, _option("NUMBER", "The last layer's β.")] = None,
    kurtosis: Annotated[float | None, _option("NUMBER", "Or its kurtosis; 3 is Gaussian.")] = None,
    data: Data = None,
    rows: Rows = None,
    columns: Columns = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    json: Annotated[bool, typer.Option("--json", help="Print the table and code as JSON.")] = False,
) -> None:
    """Print the code of a ReLU network that meets a target, with variance 1 in every layer.

    The variances and the kurtosis hold at the first input read.
    """
    from bnnprior.cli import data_files, designs, output

    with output.refusing_bad_input():
        selection = data_files.Selection(rows, columns, header, decimal, separator=separator)
        typer.echo(designs.describe(widths, beta, kurtosis, data, selection, json))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console without Greek still gets the table
        sys.stdout.reconfigure(errors="backslashreplace")
    with distinct_failures():
        app(prog_name="bnnprior", obj=sys.argv[1:])
