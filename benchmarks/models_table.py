"""Theory beside probe for every file in models/, by the command that the file itself gives."""

import json
import re
import subprocess
import sys
from pathlib import Path

from laws import print_header, print_row

ROOT = Path(__file__).parent.parent


def listed(rows: list[dict], column: str) -> str:
    def number(value: float | str | None) -> str:
        return "-" if value is None else f"{float(value):.3g}"

    bounds = ["≥ " * (column == "theory" and row["status"] == "bound") for row in rows]
    return ", ".join(bound + number(row[column]) for bound, row in zip(bounds, rows, strict=True))


print_header(["Model", "Sites", "Theory", "Probe", "Kurtosis"])
for path in sorted((ROOT / "models").glob(f"{''.join(sys.argv[1:])}*.py")):
    for reference in re.findall(r"--model (\S+)", path.read_text("utf-8")):
        command = [sys.executable, "-m", "bnnprior", "check", "--json", "--model", reference]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        rows = json.loads(done.stdout or sys.exit(done.stderr))["sites"]
        name = reference.removeprefix("models/").replace(".py", "").removesuffix(":model")
        cells = [listed(rows, column) for column in ("theory", "probe", "kurtosis")]
        sites = ", ".join(row["site"] for row in rows)
        print_row([f"`{name}`", sites, *cells])
