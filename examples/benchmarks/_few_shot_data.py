"""The task families of the few-shot benchmark, split into seen and unseen tasks."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from _data import read_table

from skcde.datasets import make_cosine_tasks, make_two_gp_tasks

N_TRAIN_TASKS, N_TEST_TASKS = 2000, 100
MIN_ROWS = 80  # of a real task that may be held out
CELL = 0.005  # degrees


class Tasks(NamedTuple):
    """Rows whose first column is the task; ``unseen`` marks those of the test tasks."""

    X: np.ndarray
    y: np.ndarray
    unseen: np.ndarray
    options: dict  # what every estimator is told about y
    truth: object = None


def synthetic(make, options, **arguments):
    X, y, truth = make(N_TRAIN_TASKS + N_TEST_TASKS, random_state=0, **arguments)
    return Tasks(X, y, X[:, 0] >= N_TRAIN_TASKS, options, truth)


def cosine():
    return synthetic(make_cosine_tasks, {"support": (0, 1)})


def wide_cosine():
    return synthetic(make_cosine_tasks, {"support": (0, 1)}, wide=True)


def two_gp():
    return synthetic(make_two_gp_tasks, {})


def dihedrals():
    """psi given phi, in radians; a task is a residue and its successor."""
    table = read_table("dihedrals")
    task = table.groupby(["residue", "next_residue"]).ngroup().to_numpy()
    large = np.flatnonzero(np.bincount(task) >= MIN_ROWS)
    held_out = np.random.RandomState(0).choice(large, N_TEST_TASKS, replace=False)
    phi, psi = np.radians(table[["phi", "psi"]].to_numpy().T)
    X = np.column_stack([task, phi])
    return Tasks(X, psi, np.isin(task, held_out), {"periodic": True})


def taxi_trips():
    """Return the trips from busy cells, with columns ``task`` and ``unseen``."""
    table = read_table("nyc_taxi")
    cell = [table[f"pickup_{axis}"] // CELL for axis in ("longitude", "latitude")]
    table["task"] = table.groupby(cell).ngroup()
    table = table[table.groupby("task")["task"].transform("size") >= MIN_ROWS]
    held_out = np.random.RandomState(0).permutation(table["task"].unique())[::3]
    return table.assign(unseen=table["task"].isin(held_out))


def taxi():
    """The drop-off point given the tip; an unseen cell keeps at most 150 trips."""
    trips = taxi_trips().sample(frac=1, random_state=0)
    unseen = trips[trips["unseen"]].groupby("task").head(150)
    table = pd.concat([trips[~trips["unseen"]], unseen])
    X = table[["task", "tip_amount"]].to_numpy()
    y = table[["dropoff_longitude", "dropoff_latitude"]].to_numpy()
    return Tasks(X, y, table["unseen"].to_numpy(), {})
