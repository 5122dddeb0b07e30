"""AutoCDE's CRPS over that of tuned LightGBM quantiles, on tables of over 9,000 rows.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/large_tables.py

It needs the ``benchmark`` extra. Repeated rows are dropped, and a random quarter is
held out. Both methods are scored by the pinball loss at the ten levels that LightGBM
is fitted for. The standard error is that of the paired test rows.
"""

import argparse
from itertools import product

import numpy as np
from _data import read_table
from _results import add_arguments, run_missing, timed_fit
from sklearn.model_selection import train_test_split

import skcde

TABLES = ["power_plant", "photoz_sdss_main", "photoz_boss", "protein_casp"]
MODELS = ["AutoCDE", "LightGBM"]
LEVELS = (np.arange(10) + 0.5) / 10


class BoostedQuantiles:
    """Trees sized for the median, and stopped for each level, on a fifth of the rows.

    Each level is then fitted again on all rows.
    """

    def _stopped(self, level, sizes, parts):
        import lightgbm

        X, X_val, y, y_val = parts
        parameters = {
            **{"objective": "quantile", "alpha": level, "learning_rate": 0.05},
            **{"num_leaves": sizes[0], "min_data_in_leaf": sizes[1], "verbose": -1},
            **{"bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.8},
        }
        booster = lightgbm.train(
            parameters,
            lightgbm.Dataset(X, y),
            2000,
            [lightgbm.Dataset(X_val, y_val)],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        loss = booster.best_score["valid_0"]["quantile"]
        return loss, parameters, booster.best_iteration

    def fit(self, X, y):
        import lightgbm

        parts = train_test_split(X, y, test_size=0.2, random_state=0)
        grid = product([15, 63, 255], [10, 40])
        sizes = min(grid, key=lambda sizes: self._stopped(0.5, sizes, parts)[0])
        self.boosters = []
        for level in LEVELS:
            _, parameters, n_trees = self._stopped(level, sizes, parts)
            self.boosters += [
                lightgbm.train(parameters, lightgbm.Dataset(X, y), n_trees)
            ]

    def quantiles(self, X):
        return np.sort(np.transpose([each.predict(X) for each in self.boosters]))


def measure(data, name, seed):
    table = read_table(data).drop_duplicates().to_numpy(float)
    X, X_test, y, y_test = train_test_split(
        table[:, :-1], table[:, -1], random_state=seed
    )
    if name == "AutoCDE":
        seconds = timed_fit(model := skcde.AutoCDE(random_state=seed), X, y)
        quantiles = model.predict_distribution(X_test).quantile(LEVELS)
    else:
        seconds = timed_fit(model := BoostedQuantiles(), X, y)
        quantiles = model.quantiles(X_test)
    errors = y_test[:, None] - quantiles
    losses = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(1)
    # The means of 20 parts of the test rows are enough for a paired error.
    parts = [part.mean() for part in np.array_split(losses, 20)]
    return {"seconds": seconds, "rows": len(y), "losses": parts}


def report(results):
    ratios = []
    for data, runs in results.groupby("data", sort=False):
        if len(runs := runs.set_index("model")) < len(MODELS):
            continue
        ours, theirs = (np.array(runs.losses[name]) for name in MODELS)
        ratios.append(ours.mean() / theirs.mean())
        error = np.std(ours - ratios[-1] * theirs, ddof=1) / theirs.mean() / np.sqrt(20)
        seconds = runs.seconds.round().to_dict()
        print(
            f"{data}, {runs.rows.max()} rows: {ratios[-1]:.3f} ±{error:.3f}, {seconds}"
        )
    if ratios:
        print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, "large_tables", MODELS, MODELS, TABLES, TABLES)
    options = parser.parse_args()
    report(run_missing(options, options.data, [0], measure))
