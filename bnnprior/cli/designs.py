"""`bnnprior design`: the network, as code and as options of `check`."""

import json
from pathlib import Path

from bnnprior.cli.lists import whole_numbers
from bnnprior.cli.model_inputs import DataOptions
from bnnprior.cli.output import strict_rows
from bnnprior.cli.tables.selection import Selection
from bnnprior.nn.mlp import MLP
from bnnprior.tails.exact.design import designed_priors, one_input
from bnnprior.tails.exact.moments import unit_moments
from bnnprior.tails.predict import predict_tails


def describe(
    widths: str,
    beta: float | None,
    kurtosis: float | None,
    data: Path | None,
    selection: Selection,
    as_json: bool,
) -> str:
    """A file that `check --model` can run, with the network's table in its comments."""
    sizes = whole_numbers("--widths", widths) or []
    files = DataOptions(data, selection)
    read = files.for_model(MLP(sizes), {}, files.training_file(None))
    (x,) = read.args
    priors = designed_priors(sizes, x, beta, kurtosis, None)
    network = MLP(sizes, prior=[prior.distribution for prior in priors])
    first = one_input(network, x, None)
    table = unit_moments(network, first)
    table.insert(0, "theory", [tail.beta for tail in predict_tails(network, first).values()])
    where = "the first input read" if data else "the default input of bnnprior check"
    notes = list(read.notes) if data else []
    listed = ",".join(map(str, sizes))
    imports = ["import numpyro.distributions as dist"] if priors[0].code.startswith("dist") else []
    code = [
        f"# At {where}:",
        f"# {'site':<10}{'beta':<11}{'variance':<11}kurtosis",
        *(f"# {site:<10}{b:<11.4g}{v:<11.4g}{k:.4g}" for site, b, v, k in table.itertuples()),
        f"# As options of bnnprior check: --widths {listed} --prior {','.join(map(str, priors))}",
        # Escaped, so that no name ends the comment and the file runs whatever saved it.
        *(f"# {ascii(note.replace('×', 'x'))[1:-1]}" for note in notes),
        *imports,
        "import bnnprior as bp",
        "",
        "priors = [",
        *(f"    {prior.code}," for prior in priors),
        "]",
        f"model = bp.MLP({sizes}, prior=priors)",
    ]
    if not as_json:
        return "\n".join(code)
    rows = table.assign(prior=[*map(str, priors)])
    return json.dumps({"sites": strict_rows(rows, notes), "code": "\n".join(code)}, indent=2)
