"""The data files and the fixed train/test splits of the benchmarks.

The files are read from the folder named by the environment variable ``SKCDE_DATA``.
Repeated rows are dropped, because a copy of a test row among the training rows
rewards very narrow kernels. A target recorded in whole numbers gets uniform noise of
one unit, because its density is otherwise unbounded. Every column is standardised by
the training rows, so log densities are in nats per row on that scale.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

SEEDS = (0, 1, 2)
MAX_TRAIN = 8000
MAX_TEST = 2000
#: The conditional benchmarks. The target is each file's last column.
CONDITIONAL = (
    "mcycle",
    "faithful",
    "concrete",
    "power_plant",
    "protein_casp",
    "photoz_sdss_main",
    "photoz_boss",
)


def folder(name):
    """Return the folder of this name that is in SKCDE_DATA, or beside it."""
    if not os.environ.get("SKCDE_DATA"):
        raise SystemExit("Set SKCDE_DATA to the folder that holds the data files.")
    data = Path(os.environ["SKCDE_DATA"]).resolve()
    for path in data / name, data.parent / name:
        if path.is_dir():
            return path
    raise SystemExit(f"There is no folder {name} in {data}, or beside it.")


def read_table(name):
    """Return the file ``name``.csv or ``name``.csv.gz as a data frame."""
    for suffix in (".csv", ".csv.gz"):
        if (path := folder(".") / (name + suffix)).exists():
            return pd.read_csv(path)
    raise SystemExit(f"There is no {name}.csv or {name}.csv.gz in {folder('.')}.")


def joint_split(table, seed, test_share=0.1):
    """Return the standardised training and test rows of an array."""
    order = np.random.RandomState(seed).permutation(len(table))
    n_test = min(round(test_share * len(table)), MAX_TEST)
    test = table[order[:n_test]]
    train = table[order[n_test : n_test + MAX_TRAIN]]
    centre, spread = train.mean(axis=0), train.std(axis=0)
    return (train - centre) / spread, (test - centre) / spread


def conditional_split(name, seed):
    """Return ``X_train, y_train, X_test, y_test`` of the data set ``name``."""
    table = read_table(name).drop_duplicates().to_numpy(float, copy=True)
    target = table[:, -1]
    if np.array_equal(target, np.round(target)):
        target += np.random.RandomState(seed + 100).uniform(-0.5, 0.5, len(target))
    train, test = joint_split(table, seed, test_share=0.2)
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def frame_splits(table):
    """Return one pair of training and test frames per seed, a quarter held out."""
    return [train_test_split(table, test_size=0.25, random_state=s) for s in SEEDS]
