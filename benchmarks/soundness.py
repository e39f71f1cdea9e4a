"""Theory, growth and chains against each other on random graphs with gates and extreme scales.

Usage: soundness.py [GRAPHS [GRAPHS WITH CHAINS [FIRST SEED]]]. Chains run where growth has an
answer that no exact theory confirms.
"""

import math
import multiprocessing
import sys
from contextlib import suppress

import pandas as pd
from random_graphs import Graph

from bnnprior.tails.measurement import CannotProbe


def run(seed: int) -> tuple[int, str, str, float]:
    graph = Graph.random(seed, harsh=True)
    tail, probe, verdict = graph.compare("growth")
    if verdict == "disagrees":
        print(graph, tail, probe, sep="\n  ", flush=True)
    if verdict == "unresolved" and probe.resolved:
        verdict = "growth alone"
    return seed, tail.status, verdict, probe.beta


def by_chains(seed: int, beta: float) -> str:
    with suppress(CannotProbe):
        if (probe := (graph := Graph.random(seed, harsh=True)).probe("chains")).resolved:
            if math.isclose(probe.beta, beta, rel_tol=0.05):
                return "agree"
            print(graph, beta, probe, sep="\n  ", flush=True)
            return "disagree"
    return "have no answer"


def main(graphs: int = 5000, with_chains: int = 100, first: int = 0) -> None:
    # Fresh processes now and then, because JAX keeps what it has compiled.
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=20) as pool:
        results = pool.map(run, range(first, first + graphs), chunksize=10)
        table = pd.DataFrame(results, columns=["seed", "theory", "verdict", "beta"])
        print(pd.crosstab(table["theory"], table["verdict"], margins=True), flush=True)
        alone = table[(table["theory"] != "exact") & table["beta"].notna()].head(with_chains)
        outcomes = pool.starmap(by_chains, zip(alone["seed"], alone["beta"], strict=True), 1)
    print(pd.Series(outcomes, name="Chains", dtype=str).value_counts())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
