"""How much an estimator on its defaults loses to simple methods on ordinary tables.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/breadth.py AutoCDE

The folder ``breadth``, in or beside SKCDE_DATA, holds the tables as
``data/NAME.csv.gz``, target last, and in ``references.csv`` the scores of y's marginal,
a ridge regression and a quantile forest. "Best" is the best of those three on a table's
test rows: a random quarter of it, or the last quarter.

ratio        CRPS over the best, each with 1% of the marginal's added
regret       CRPS less the best, over the marginal's; above 0.1 it is a loss
mean_regret  the same for the root mean square error of the mean
cover        the share of the test rows in their 90% intervals
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from _data import folder
from joblib import Parallel, delayed

import skcde

LEVELS = (np.arange(50) + 0.5) / 50
LOSS, LOW_COVER = 0.1, 0.7


def split(name, order):
    """Return X and y to train on, and to test on."""
    table = pd.read_csv(folder("breadth") / "data" / f"{name}.csv.gz")
    if order == "random":
        table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    n_train = 3 * len(table) // 4
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def scores(distribution, y):
    """Return the CRPS by the pinball loss, the mean's error, and the coverage."""
    errors = y[:, None] - distribution.quantile(LEVELS)
    crps = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()
    rmse = np.sqrt(np.square(y - distribution.mean()).mean())
    slack = 1e-9 * np.abs(y).max()  # A y on an end counts, however the end is rounded.
    is_inside = (errors[:, 2] >= -slack) & (errors[:, -3] <= slack)  # 5% and 95%
    return crps, rmse, is_inside.mean()


def evaluate(estimator, name, order, references):
    """Return one table's figures. Those of an estimator that fails are infinite."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = split(name, order)
    start = time.process_time()
    try:
        model = getattr(skcde, estimator)(random_state=0).fit(X, y)
        crps, rmse, cover = scores(model.predict_distribution(X_test), y_test)
    except Exception as error:
        print(f"{name} failed: {error!r:.150}", flush=True)
        crps, rmse, cover = np.inf, np.inf, 0.0
    best, marginal = references.min(), references.loc["marginal"]
    floor = 0.01 * marginal["crps"]
    return {
        "ratio": (crps + floor) / (best["crps"] + floor),
        "regret": (crps - best["crps"]) / marginal["crps"],
        "mean_regret": (rmse - best["rmse"]) / marginal["rmse"],
        "cover": cover,
        "seconds": time.process_time() - start,
    }


def summary(results):
    """Return the figures over all tables. `ratio` and `worst` leave out failures."""
    ran = results[np.isfinite(results["ratio"])]
    return (
        f"tables {len(results)}, failed {len(results) - len(ran)}, "
        f"ratio {np.exp(np.log(ran['ratio']).mean()):.3f}, "
        f"losses {(results['regret'] > LOSS).sum()}, "
        f"worst {ran['regret'].max():.2f}, "
        f"mean_losses {(results['mean_regret'] > LOSS).sum()}, "
        f"cover_under_70 {(results['cover'] < LOW_COVER).sum()}, "
        f"processor seconds {results['seconds'].sum():.0f}"
    )


def worst(results, n_tables):
    """Return the tables of most regret, and any other that the summary counts."""
    results = results.sort_values("regret", ascending=False)
    is_loss = (results[["regret", "mean_regret"]] > LOSS).any(axis=1)
    is_first = np.arange(len(results)) < n_tables
    return results[is_first | is_loss | (results["cover"] < LOW_COVER)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("estimator", help="a conditional estimator, such as AutoCDE")
    parser.add_argument("tables", nargs="*", help="all by default")
    parser.add_argument("--order", choices=["random", "last"], default="random")
    parser.add_argument("--jobs", type=int, default=1, help="tables fitted at once")
    parser.add_argument("--worst", type=int, default=8, help="tables to list")
    parser.add_argument("--output", help="a CSV file for every table's figures")
    arguments = parser.parse_intermixed_args()
    estimator, order = arguments.estimator, arguments.order
    if not hasattr(getattr(skcde, estimator, None), "predict_distribution"):
        parser.error(f"{estimator} is no conditional estimator of skcde")

    references = pd.read_csv(folder("breadth") / "references.csv")
    references = references[references["order"] == order].set_index(["table", "method"])
    known = sorted(references.index.unique("table"))
    names = arguments.tables or known
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"there is no table {', '.join(unknown)}")

    rows = Parallel(arguments.jobs, return_as="generator")(
        delayed(evaluate)(estimator, name, order, references.loc[name])
        for name in names
    )
    figures = {}
    for name, row in zip(names, rows, strict=True):
        figures[name] = row
        print(name, *(f"{key}={value:.3f}" for key, value in row.items()), flush=True)
    results = pd.DataFrame(figures).T.fillna(np.inf)
    if arguments.output:
        results.to_csv(arguments.output, index_label="table")
    print("\nThe worst tables")
    print(worst(results, arguments.worst).to_string(float_format="{:.3f}".format))
    print(f"\n{estimator}, order {order}: {summary(results)}")


if __name__ == "__main__":
    main()
