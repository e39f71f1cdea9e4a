"""The commands and their options."""

import io
import sys
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from bnnprior.cli.options import (
    Acceptance,
    Activation,
    Arg,
    Bias,
    Chains,
    Columns,
    Command,
    Data,
    Decimal,
    Draws,
    Drop,
    Explain,
    Header,
    Index,
    Inference,
    Json,
    Likelihood,
    Method,
    Model,
    Noise,
    Out,
    Prior,
    Probe,
    Rows,
    Scaling,
    Seed,
    Separator,
    Several,
    Sheet,
    Side,
    Sites,
    Standardize,
    Target,
    Times,
    Types,
    Warmup,
    Widths,
    option,
)
from bnnprior.cli.status import distinct_failures
from bnnprior.cli.tables.selection import Selection

app = typer.Typer(
    help="See what a Bayesian neural network's prior does on your data, and mend it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


@app.command(cls=Command)
def check(
    context: typer.Context,
    widths: Widths = None,
    prior: Prior = None,
    activation: Activation = None,
    bias: Bias = None,
    scaling: Scaling = None,
    post: Annotated[bool, typer.Option("--post", help="Also report the activations.")] = False,
    likelihood: Likelihood = None,
    noise: Noise = None,
    model: Model = None,
    arg: Arg = None,
    data: Data = None,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    types: Types = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    posterior: Annotated[
        Path | None,
        option("FILE", "Draws of the weights, to set beside the prior: ArviZ's .nc, or .npz."),
    ] = None,
    fit_data: Annotated[
        Path | None,
        option(
            "FILE",
            "The posterior's training data, if --data holds other inputs or is left out.",
        ),
    ] = None,
    target: Target = None,
    standardize: Standardize = False,
    draws: Draws = None,
    budget: Times = 1,
    seed: Seed = 0,
    probe: Probe = True,
    sites: Sites = None,
    index: Index = None,
    side: Side = "both",
    method: Method = "generalized_gamma",
    distributed: Annotated[
        bool,
        typer.Option("--distributed", help="Share the work between the tasks of a cluster job."),
    ] = False,
    out: Out = None,
    no_draws: Annotated[
        bool, typer.Option("--no-draws", help="Leave draws.nc out of --out.")
    ] = False,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Say what a prior does to the predictions, the units and their tails, and what to change.

    With no options, run the experiment of Vladimirova, Arbel and Girard: four ReLU layers of four
    units, Gaussian weights, one input of 10,000 values, a million draws.

    Exit status: 0 done, 1 a verdict is 'disagrees', 2 bad input or a failed write, 3 a crash,
    130 interrupted, 141 a closed pipe.
    """
    from bnnprior.cli import commands, model_inputs, models, networks, output
    from bnnprior.workflow.report import possible_files

    with output.refusing_bad_input():
        inputs = [data, posterior, fit_data, *models.named_files(model, arg or [])]
        names = partial(possible_files, draws=not no_draws, posterior=bool(posterior), survey=True)
        all_draws = draws is not None or not (data or fit_data)
        folder = output.Destination.of(out, inputs, names, all_draws)
    how = {"as_json": json, "distributed": distributed, "all_tables": bool(target and not fit_data)}
    with output.reporting(context.obj, folder, explain=explain, **how) as deliver:
        network = networks.NetworkOptions(
            widths, prior, activation, bias, scaling, post, likelihood, noise
        )
        selection = Selection(rows, columns, header, decimal, separator, sheet, drop, types)
        files = model_inputs.DataOptions(data, selection, posterior, fit_data, target, standardize)
        candidate = commands.Candidate.of(model, arg or [], network, files)
        options: dict[str, Any] = {"draws": draws, "budget": budget, "seed": seed, "probe": probe}
        options |= {"side": side, "method": method, "on_advice": deliver.early}
        deliver(commands.check(candidate, files, sites, index, **options))


@app.command(cls=Command)
def tune(
    widths: Widths = None,
    prior: Prior = None,
    activation: Activation = None,
    bias: Bias = None,
    scaling: Scaling = None,
    likelihood: Likelihood = None,
    noise: Noise = None,
    model: Model = None,
    arg: Arg = None,
    data: Data = None,
    target: Target = None,
    standardize: Standardize = False,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    types: Types = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    wish: Annotated[
        list[str] | None,
        option("SITE:COLUMN=VALUE", "A figure to reach: y:confidence=0.3. May be repeated."),
    ] = None,
    over: Annotated[
        list[str] | None,
        option("NAME=LOW:HIGH", "Tune this keyword of --model instead. May be repeated."),
    ] = None,
    scale_one: Annotated[
        bool, typer.Option("--scale-one", help="Give each layer scale 1, whatever the evidence.")
    ] = False,
    per_input: Annotated[
        bool, typer.Option("--per-input", help="Give each input column a factor of its own.")
    ] = False,
    draws: Annotated[float | None, option("N", "At most this many draws for each trial.")] = None,
    budget: Times = 1,
    seed: Seed = 0,
    json: Annotated[bool, typer.Option("--json", help="Print the table and code as JSON.")] = False,
) -> None:
    """Rescale a prior to suit the data, and print the tuned model as a Python file."""
    from bnnprior.cli import commands, model_inputs, networks, output, tuned_files

    with output.refusing_bad_input():
        with redirect_stdout(sys.stderr):  # a model's own prints must not spoil the file
            network = networks.NetworkOptions(
                widths, prior, activation, bias, scaling, False, likelihood, noise
            )
            selection = Selection(rows, columns, header, decimal, separator, sheet, drop, types)
            files = model_inputs.DataOptions(data, selection, None, None, target, standardize)
            targets = tuned_files.targets(wish) or ({} if scale_one else None)
            wanted = {"targets": targets, "over": tuned_files.ranges(over), "per_input": per_input}
            candidate = commands.Candidate.of(model, arg or [], network, files)
            tuned = candidate.tune(draws=draws, budget=budget, seed=seed, **wanted)
        # As bytes, since Python reads a source file as UTF-8 whatever the terminal has.
        typer.echo(tuned_files.describe(candidate, tuned, json).encode(errors="backslashreplace"))


@app.command(cls=Command)
def compare(
    context: typer.Context,
    model: Several = None,
    prior: Several = None,
    scaling: Several = None,
    activation: Several = None,
    widths: Several = None,
    bias: Several = None,
    tuned: Annotated[
        bool, typer.Option("--tuned", help="Add each candidate as tune mends it.")
    ] = False,
    adaptive: Annotated[
        bool,
        typer.Option("--adaptive", help="Add each with a learned scale and β for every layer."),
    ] = False,
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit each, score it on held-out rows, and choose.")
    ] = False,
    splits: Annotated[
        str | None, option("N|in-order", "Folds, or in-order for a time series.  [default: 4]")
    ] = None,
    groups: Annotated[
        str | None, option("LIST", "Hold out together the rows that agree in these columns.")
    ] = None,
    inference: Inference = "auto",
    chains: Chains = 4,
    warmup: Warmup = None,
    target_accept_prob: Acceptance = 0.85,
    likelihood: Likelihood = None,
    noise: Noise = None,
    arg: Arg = None,
    data: Data = None,
    target: Target = None,
    standardize: Standardize = False,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    types: Types = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    draws: Draws = None,
    budget: Times = 1,
    seed: Seed = 0,
    probe: Probe = True,
    out: Annotated[
        Path | None, option("DIR", "Write comparison.html, its figure and its table here.")
    ] = None,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Set several priors side by side on the same data; with --fit, say which to take.

    With --fit, --draws counts the posterior's draws, 1,000 by default.
    """
    from bnnprior.cli import commands, model_inputs, models, networks, output
    from bnnprior.workflow.comparison import FILES

    of_fits: dict[str, Any] = {"inference": inference, "chains": chains, "warmup": warmup}
    of_fits |= {"target_accept_prob": target_accept_prob}
    with output.refusing_bad_input():
        if fit and target is None:
            raise ValueError("--fit needs y. Add --data and --target.")
        for name in [] if fit else ["splits", "groups", *of_fits]:
            if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
                raise ValueError(f"--{name.replace('_', '-')} is for fits. Add --fit.")
        named = (path for each in model or [] for path in models.named_files(each, arg or []))
        names = [*FILES, "scores.csv"] if fit else FILES
        folder = output.Destination.of(out, [data, *named], names.copy)
    with output.reporting(context.obj, folder, as_json=json, explain=explain) as deliver:
        network = networks.NetworkOptions(likelihood=likelihood, noise=noise)
        varied = {"widths": widths, "prior": prior, "bias": bias}
        varied |= {"scaling": scaling, "activation": activation}
        selection = Selection(rows, columns, header, decimal, separator, sheet, drop, types)
        files = model_inputs.DataOptions(data, selection, None, None, target, standardize)
        options: dict[str, Any] = {"budget": budget, "seed": seed}
        changes = _changes(tuned, adaptive)
        found = commands.candidates(
            model or [], arg or [], network, varied, files, changes, **options
        )
        if fit:
            options |= {"draws": draws, **of_fits}
            deliver(commands.compare_fits(found, files, splits, groups, **options))
        else:
            deliver(commands.compare(found, draws=draws, probe=probe, **options))


def _changes(tuned: bool, adaptive: bool) -> list[str]:
    return [how for how, is_wanted in {"tuned": tuned, "adaptive": adaptive}.items() if is_wanted]


@app.command(cls=Command)
def fit(
    context: typer.Context,
    widths: Widths = None,
    prior: Prior = None,
    activation: Activation = None,
    bias: Bias = None,
    scaling: Scaling = None,
    likelihood: Likelihood = None,
    noise: Noise = None,
    model: Model = None,
    arg: Arg = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Fit it as tune mends it.")] = False,
    adaptive: Annotated[
        bool, typer.Option("--adaptive", help="Let the fit learn each layer's scale and β.")
    ] = False,
    data: Data = None,
    target: Target = None,
    standardize: Standardize = False,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    types: Types = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    inference: Inference = "auto",
    chains: Chains = 4,
    draws: Annotated[
        float | None, option("N", "In all chains.  [default: 1,000, from chains that go on to mix]")
    ] = None,
    warmup: Warmup = None,
    target_accept_prob: Acceptance = 0.85,
    budget: Times = 1,
    seed: Seed = 0,
    probe: Probe = True,
    out: Out = None,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Fit a network to a table, and say how well it predicts and what is wrong.

    Exit status: as for check, and 1 also if the chains did not mix on the predictions.
    """
    from bnnprior.cli import commands, model_inputs, models, networks, output
    from bnnprior.workflow.report import possible_files

    with output.refusing_bad_input():
        if target is None:
            raise ValueError("fit needs y. Add --data and --target.")
        names = partial(possible_files, draws=True, posterior=True, survey=True)
        inputs = [data, *models.named_files(model, arg or [])]
        folder = output.Destination.of(out, inputs, names, is_fit=True)
    how = {"as_json": json, "explain": explain, "all_tables": True}
    with output.reporting(context.obj, folder, **how) as deliver:
        network = networks.NetworkOptions(
            widths, prior, activation, bias, scaling, False, likelihood, noise
        )
        selection = Selection(rows, columns, header, decimal, separator, sheet, drop, types)
        files = model_inputs.DataOptions(data, selection, None, None, target, standardize)
        candidate = commands.Candidate.of(model, arg or [], network, files)
        options: dict[str, Any] = {"inference": inference, "chains": chains, "draws": draws}
        options |= {"warmup": warmup, "budget": budget, "seed": seed, "probe": probe}
        options |= {"target_accept_prob": target_accept_prob}
        deliver(commands.fit(candidate, _changes(tuned, adaptive), **options))


@app.command(cls=Command)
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
        str | None, option("NAME", "The group of a .nc file.  [default: prior, else posterior]")
    ] = None,
    sites: Sites = None,
    index: Index = None,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    side: Side = "both",
    method: Method = "generalized_gamma",
    exceedances: Annotated[
        int | None, option("N", "Fit the N largest values.  [default: chosen from the draws]")
    ] = None,
    out: Out = None,
    explain: Explain = False,
    json: Json = False,
) -> None:
    """Estimate the tail parameter of draws, or of trained weights and their best prior."""
    from bnnprior.cli import commands, output
    from bnnprior.workflow.report import possible_files

    with output.refusing_bad_input():
        names = partial(possible_files, draws=False, posterior=False, survey=False)
        folder = output.Destination.of(out, [file], names)
    with output.reporting(context.obj, folder, as_json=json, explain=explain) as deliver:
        selection = Selection(rows, columns, header, decimal, separator, sheet, drop)
        options = {"side": side, "method": method, "exceedances": exceedances}
        deliver(commands.estimate(file, selection, group, sites, index, **options))


@app.command(cls=Command)
def design(
    widths: Annotated[str, option("LIST", "Every layer's width, the output included.")] = "4,4,4,4",
    beta: Annotated[float | None, option("NUMBER", "The last layer's β.")] = None,
    kurtosis: Annotated[float | None, option("NUMBER", "Or its kurtosis; 3 is Gaussian.")] = None,
    data: Data = None,
    rows: Rows = None,
    columns: Columns = None,
    drop: Drop = None,
    types: Types = None,
    sheet: Sheet = None,
    header: Header = None,
    decimal: Decimal = None,
    separator: Separator = None,
    json: Annotated[bool, typer.Option("--json", help="Print the table and code as JSON.")] = False,
) -> None:
    """Print the code of a ReLU network that meets a target, with variance 1 in every layer.

    The variances and the kurtosis hold at the first input read.
    """
    from bnnprior.cli import designs, output

    with output.refusing_bad_input():
        selection = Selection(rows, columns, header, decimal, separator, sheet, drop, types)
        typer.echo(designs.describe(widths, beta, kurtosis, data, selection, json))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console without Greek still gets the table
        sys.stdout.reconfigure(errors="backslashreplace")
    with distinct_failures():
        app(prog_name="bnnprior", obj=sys.argv[1:])
