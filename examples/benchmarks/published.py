"""AutoCDE on the rows and scores of Izbicki and Rodrigues (2026), beside TabPFN-2.5.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/published.py --size 1000

The folder ``published``, in or beside SKCDE_DATA, holds ``published.csv``, and in
``data/NAME.csv.gz`` the first rows of their permutation of each table, target last.
TabPFN's figures are read from there; it is not run.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from _data import folder
from _results import add_arguments, run_missing, timed_fit
from scipy.integrate import cumulative_trapezoid
from sklearn.model_selection import train_test_split

import skcde

CONTINUOUS = [
    "Kin8nm",
    "Puma8NH",
    "GridStability",
    "SpaceGA",
    "Protein",
    "BikeSharing",
    "Bank8FM",
    "CalHousing",
    "CPUact",
]
TIED = ["Abalone", "WhiteWine", "Digits", "Pol", "VisualizingSoil"]
MODELS = ["AutoCDE", "ResidualKCEF"]


def split(name, size, seed):
    """Return X and y to train on, and to test on: a quarter of the first rows."""
    path = folder("published") / "data" / f"{name}.csv.gz"
    table = pd.read_csv(path, keep_default_na=False)
    train, test = train_test_split(table[:size], test_size=0.25, random_state=seed)
    parts = (
        (part.iloc[:, :-1], part.iloc[:, -1].to_numpy(float)) for part in (train, test)
    )
    return [item for pair in parts for item in pair]


def grid_scores(heights, grid, y):
    """Score densities that are tabulated on `grid`, and normalised on it."""
    cdf = cumulative_trapezoid(heights, grid, initial=0)
    totals = np.where(cdf[:, -1:] > 0, cdf[:, -1:], 1)
    heights, cdf = heights / totals, cdf / totals
    at_y = [np.interp(v, grid, row, 0, 0) for v, row in zip(y, heights, strict=True)]
    ends = np.array([np.interp([0.05, 0.95], row, grid) for row in cdf])
    return {
        "log_lik": np.log(np.maximum(at_y, 1e-10)).mean(),
        "crps": np.trapezoid(np.square(cdf - (y[:, None] <= grid)), grid).mean(),
        "coverage": np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])),
    }


def measure(size, effort, data, name, seed):
    X, y, X_test, y_test = split(data, size, seed)
    kind = "auto" if data in TIED else None
    model = getattr(skcde, name)(resolution=kind, atoms=kind, random_state=seed)
    if name == "AutoCDE":
        model.set_params(effort=effort)
    seconds, dist = timed_fit(model, X, y), model.predict_distribution(X_test)
    margin = 0.05 * np.ptp(y)
    grid, step = np.linspace(y.min() - margin, y.max() + margin, 200, retstep=True)
    if data in TIED:  # Each point gets the mass between its midpoints.
        heights = (
            np.diff(dist.cdf_grid(np.append(grid, grid[-1] + step) - step / 2)) / step
        )
    else:
        heights = dist.pdf_grid(grid)
    return {"seconds": seconds} | grid_scores(heights, grid, y_test)


def report(results, theirs):
    for name, runs in results.groupby("model"):
        scores = runs.groupby("data", sort=False)[
            ["log_lik", "crps", "coverage", "seconds"]
        ]
        ours, errors = scores.mean(), scores.sem()
        own, is_tied = theirs.loc[ours.index], ours.index.isin(TIED)
        table = pd.DataFrame(
            {
                "splits": scores.size(),
                "log_lik": ours.log_lik,
                "se": errors.log_lik,
                "TabPFN": own.log_lik,
                "its se": own.log_lik_se,
                "lead": (ours.log_lik - own.log_lik).mask(is_tied),
                "CRPS ratio": ours.crps / own.crps,
                "ratio's se": errors.crps / own.crps,
                "coverage": ours.coverage,
                "seconds": ours.seconds,
            }
        )
        print(f"\n{name}\n{table.round(3).to_string()}")
        for kind, part in table.groupby(np.where(is_tied, "tied", "continuous")):
            ratio = np.exp(np.log(part["CRPS ratio"]).mean())
            print(f"{kind}: lead {part.lead.mean():+.3f}, CRPS ratio {ratio:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, choices=[50, 1000, 5000], default=1000)
    parser.add_argument("--splits", type=int, help="run only the first so many")
    parser.add_argument("--effort", type=float, default=1.0, help="of AutoCDE")
    add_arguments(
        parser, "published", MODELS, MODELS[:1], CONTINUOUS + TIED, CONTINUOUS + TIED
    )
    options = parser.parse_args()
    options.results = options.results.with_stem(
        f"{options.results.stem}_{options.size}_{options.effort:g}"
    )
    theirs = pd.read_csv(folder("published") / "published.csv", index_col="dataset")
    theirs = theirs[(theirs.method == "TabPFN-2.5") & (theirs.n == options.size)]
    names = [name for name in options.data if name in theirs.index]
    seeds = range(options.splits or (50 if options.size == 50 else 5))
    measured = partial(measure, options.size, options.effort)
    report(run_missing(options, names, seeds, measured), theirs)
