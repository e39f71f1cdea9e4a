"""At what width does depth stop mattering, and how do a layer's units depend on each other?

python examples/width_and_depth.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import bnnprior as bp


def draw_map(table: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    for quantity, ax in zip(["kurtosis", "visible", "log10_onset"], axes, strict=True):
        bp.plot_width_map(table, quantity=quantity, ax=ax)
    figure.savefig(path, dpi=110)


def draw_dependence(path: Path, widths: tuple[int, ...] = (4, 16, 64), draws: int = 10**6) -> None:
    tables = {}
    for width in widths:
        idata = bp.sample_units(bp.MLP([width] * 6, scaling="he"), [1.0], draws=draws, units=4)
        tables[f"width {width}"] = table = bp.unit_dependence(idata, probability=0.01)
        print(table[["correlation", "square_ratio", "tail_dependence"]].round(3), end="\n\n")
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    for quantity, ax in zip(["correlation", "square_ratio", "tail_dependence"], axes, strict=True):
        bp.plot_dependence(tables, quantity=quantity, ax=ax)
    axes[0].set_ylim(-0.1, 0.1)
    axes[1].set_yscale("log")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw_map(bp.width_map(), Path("width_map.png"))
    draw_dependence(Path("dependence.png"))
    print("Saved width_map.png and dependence.png")
