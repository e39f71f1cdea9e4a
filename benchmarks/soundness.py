"""`predict_tails` against the probe on random graphs. Usage: soundness.py [GRAPHS [FIRST SEED]]."""

import multiprocessing
import sys

import pandas as pd
from random_graphs import Graph


def run(seed: int) -> tuple[str, str]:
    graph = Graph.random(seed)
    tail, probe, verdict = graph.compare()
    if verdict == "disagrees":
        print(graph, tail, probe, sep="\n  ", flush=True)
    return tail.status, verdict


def main(graphs: int = 400, first: int = 0) -> None:
    # Fresh processes now and then, because JAX keeps what it has compiled.
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=30) as pool:
        results = pool.map(run, range(first, first + graphs), chunksize=1)
    table = pd.DataFrame(results, columns=["theory", "verdict"])
    print(pd.crosstab(table["theory"], table["verdict"], margins=True))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
