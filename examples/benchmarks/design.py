"""AutoCDE on the tables that its design is chosen on, and its gain on an earlier run.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/design.py --rows 750

To judge a change, run it again with other ``--results``, and name the first file after
``--before``.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from _design_tables import REAL, SIMULATED, design_split
from _results import add_arguments, read_results, run_missing, timed_fit
from breadth import scores

import skcde

TABLES = [*SIMULATED, *REAL]
VALUES = ["log_lik", "log_crps", "coverage", "seconds"]


def measure(options, data, name, seed):
    X, y, X_test, y_test = design_split(data, options.rows, seed)
    kind = "auto" if data == "rules" else None  # Elsewhere, likelihoods are densities.
    model = skcde.AutoCDE(
        resolution=kind, atoms=kind, effort=options.effort, random_state=seed
    )
    seconds, dist = timed_fit(model, X, y), model.predict_distribution(X_test)
    crps, _, coverage = scores(dist, y_test)
    figures = dist.logpdf(y_test).mean(), np.log(crps), coverage, seconds
    return dict(zip(VALUES, figures, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=750)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--before", type=Path, help="the results to subtract")
    add_arguments(parser, "design", ["AutoCDE"], ["AutoCDE"], TABLES, TABLES)
    options = parser.parse_args()
    seeds = range(options.splits)
    table = run_missing(options, options.data, seeds, partial(measure, options))
    table = table.set_index(["data", "seed"])[VALUES]
    if options.before:
        table -= read_results(options.before).set_index(["data", "seed"])[VALUES]
    table = table.groupby("data", sort=False).mean()
    print(table.round(3).to_string(), table.agg(["mean", "median"]).round(3), sep="\n")
