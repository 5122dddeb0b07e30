"""Forecasts from raw dates, on four tasks of fev-bench (Shchur et al. 2025).

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/forecasts.py AutoCDE

The folder ``forecasts``, in or beside SKCDE_DATA, holds ``tasks.csv``, the published
scores in ``published.csv``, and ``data/TASK.csv.gz`` with a column for each series. The
model gets the columns series, time and x_..., and the last 2,000 rows of each series,
and is fitted again for each window. SQL is twice the pinball loss at the nine deciles,
over the series' mean absolute seasonal difference; lower is better.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from _data import folder
from joblib import Parallel, delayed

import skcde

DECILES, N_ROWS = np.arange(1, 10) / 10, 2000
PEERS = ["AutoARIMA", "TabPFN-TS", "Chronos-2"]


def window(name, task, spec, left):
    """Return the SQL and the coverage of the window that is `left` from the end."""
    path = folder("forecasts") / "data" / f"{task}.csv.gz"
    wide, start = pd.read_csv(path, parse_dates=["time"]), -left * spec.horizon
    known = ["time", *wide.filter(regex="^x_")]
    past, future = (
        part.melt(known, var_name="series", value_name="y")
        for part in (wide[:start][-N_ROWS:], wide[start:][: spec.horizon])
    )
    past, clock = past.dropna(subset="y"), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = getattr(skcde, name)(random_state=0)
        model.fit(past.drop(columns="y"), past["y"])
    quantiles = model.predict_distribution(future.drop(columns="y")).quantile(DECILES)
    errors = future[["y"]].to_numpy() - quantiles
    scales = wide[:start].drop(columns=known).diff(spec.season).abs().mean()
    losses = 2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(1)
    losses = losses / future["series"].map(scales.where(scales > 0))
    variables = future["series"].str.partition("|")[2]  # Each counts equally.
    errors = errors[future["y"].notna()]
    return {
        "task": task,
        "SQL": losses.groupby(variables).mean().mean(),
        "covered": np.sum((errors[:, 0] >= 0) & (errors[:, -1] <= 0)),
        "rows": len(errors),
        "seconds": time.process_time() - clock,
    }


def report(results):
    groups = results.groupby("task")
    path = folder("forecasts") / "published.csv"
    theirs = pd.read_csv(path).pivot_table("SQL", "task", "method")
    table = pd.concat([groups["SQL"].mean(), theirs[PEERS]], axis=1, join="inner")
    ratios = table.div(theirs["Seasonal Naive"], axis=0).dropna(how="all")
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    ratios["80% coverage"] = groups["covered"].sum() / groups["rows"].sum()
    ratios["seconds a fit"] = groups["seconds"].mean()
    print(f"SQL over seasonal naive's\n{ratios.round(3).to_string()}")


if __name__ == "__main__":
    tasks = pd.read_csv(folder("forecasts") / "tasks.csv", index_col="task")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimator")
    parser.add_argument("--tasks", nargs="+", choices=tasks.index, default=tasks.index)
    parser.add_argument("--every", type=int, default=1, help="skip windows, for speed")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    jobs = (
        delayed(window)(options.estimator, task, spec, left)
        for task, spec in tasks.loc[options.tasks].iterrows()
        for left in range(1, spec.windows + 1, options.every)
    )
    report(pd.DataFrame(Parallel(options.jobs)(jobs)))
