"""A million rows of 20 mixed columns, against pandas' own reading plus the check of 1,000 of them.

Each run is a new process, and the best of three counts. About four minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from laws import print_header, print_row

ROWS, FEW_ROWS, REPEATS = 1_000_000, 1000, 3


def orders(rows: int) -> pd.DataFrame:
    """A key, eight numbers, two with gaps, four words, two dates, an amount, a share, and y."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(10, rows)).round(4)
    price = np.exp(5 + 0.3 * numbers[0] + 0.1 * rng.normal(size=rows))
    numbers[8:][rng.random((2, rows)) < 0.02] = np.nan
    seconds = pd.to_timedelta(rng.integers(0, 10**8, (2, rows)).ravel(), "s")
    times = pd.Timestamp("2020-01-01") + seconds
    words = {"region": 4, "channel": 2, "product": 12, "town": 300}
    return pd.DataFrame(
        {
            "order_id": [f"A{i:07}" for i in range(rows)],
            **{f"x{i}": values for i, values in enumerate(numbers)},
            **{
                name: np.char.add(f"{name} ", (rng.zipf(1.3, rows) % levels).astype(str))
                for name, levels in words.items()
            },
            "ordered": times[:rows].strftime("%Y-%m-%d %H:%M:%S"),
            "paid": times[rows:].strftime("%d/%m/%Y"),
            "freight": pd.Series(rng.lognormal(4, 1, rows)).map("${:,.2f}".format),
            "discount": pd.Series(rng.integers(0, 40, rows)).map("{}%".format),
            "price": pd.Series(price).map("${:,.2f}".format),
        }
    )


def cost(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a new Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def save(folder: str) -> None:
    table = orders(ROWS)
    table.to_csv(Path(folder, "large.csv"), index=False)
    table[:FEW_ROWS].to_csv(Path(folder, "small.csv"), index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # Apart, since a child's peak memory starts from its parent's.
        here = str(Path(__file__).parent)
        subprocess.run(
            [sys.executable, "-c", f"from large_table import save; save({folder!r})"],
            cwd=here,
            check=True,
        )
        large, small = Path(folder, "large.csv"), Path(folder, "small.csv")
        check = ["-m", "bnnprior", "check", "--target", "price", "--standardize", "--data"]
        runs = {
            "`pandas.read_csv`": ["-c", f"import pandas; pandas.read_csv({str(large)!r})"],
            f"`check` of {FEW_ROWS:,} rows": [*check, small],
            f"`check` of {ROWS:,} rows": [*check, large],
        }
        print_header(["Run", "Seconds", "Peak GB"])
        seconds = []
        for name, arguments in runs.items():
            times, peaks = zip(*(cost(*arguments) for _ in range(REPEATS)), strict=True)
            seconds.append(min(times))
            print_row([name, f"{min(times):.1f}", f"{max(peaks):.2f}"])
        print(f"\nThe last takes {seconds[2] / sum(seconds[:2]):.1f} times the other two together.")
