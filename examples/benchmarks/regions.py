"""Conformal regions for two targets, against those of Braun et al. (2026).

    SKCDE_DATA=... python examples/benchmarks/regions.py bias --seeds 0 1 2

The folder ``regions``, in or beside SKCDE_DATA, holds ``data/NAME.npz`` and
``published.csv``. Features and targets become normal scores. Eight tenths of the rows
are fitted, and a tenth each calibrate and test. The size is the mean root of the areas.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from _data import folder
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import QuantileTransformer

import skcde


def parts(name, seed):
    """Return X and Y of the training, the calibration and the test rows."""
    stored = np.load(folder("regions") / "data" / f"{name}.npz")
    rng, n, tables = np.random.RandomState(seed), len(stored["Y"]), []
    order, scaled, tenth = rng.permutation(n), int(0.7 * n), int(0.1 * n)
    for table in stored["X"][order], stored["Y"][order]:
        scores = QuantileTransformer(output_distribution="normal", random_state=rng)
        table = scores.fit(table[:scaled]).transform(table).astype(float)
        tables.append(np.split(table, scaled + tenth * np.array([1, 2])))
    return zip(*tables, strict=True)


def evaluate(name, seed):
    train, calibration, (X, Y) = parts(name, seed)
    # Spikes on tied values would shrink an area for nothing.
    model = skcde.AutoCDE(resolution=None, atoms=None, random_state=seed).fit(*train)
    region = skcde.ConformalRegion(FrozenEstimator(model)).fit(*calibration)
    return np.sqrt(region.region_size(X, 0.9)).mean(), region.contains(X, Y, 0.9).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["bias", "taxi"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    options = parser.parse_args()
    theirs = pd.read_csv(folder("regions") / "published.csv")
    theirs = theirs.query("dataset == @options.name and alpha == 0.1")
    table = theirs.pivot(index="seed", columns="method", values="size")
    table = table.loc[list(options.seeds)]
    for seed in options.seeds:
        table.loc[seed, ["AutoCDE", "coverage"]] = result = evaluate(options.name, seed)
        print(seed, np.round(result, 3), flush=True)
    print(pd.concat([table, table.agg(["median", "mean"])]).round(3).to_string())
