"""AutoCDE's posteriors against published ones, by a classifier's two-sample test.

    SKCDE_DATA=... python examples/benchmarks/posteriors.py --size 1000 --seeds 0 1

The folder ``posteriors``, in or beside SKCDE_DATA, holds ``TASK.npz`` with five
observations and 10,000 reference draws for each, and ``published.csv`` with the scores
of Vetter et al. (2025). The score, C2ST, is a random forest's accuracy in telling the
model's draws from the reference: 0.5 is perfect.
"""

import argparse
import time

import numpy as np
import pandas as pd
from _data import folder
from _simulators import SUPPORTS
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler

import skcde


def c2st(reference, draws):
    rows = StandardScaler().fit(reference).transform(np.vstack([reference, draws]))
    labels = np.repeat([False, True], len(reference))
    order = np.random.default_rng(1).permutation(len(rows))
    test, train = order[: len(rows) // 5], order[len(rows) // 5 :]
    forest = RandomForestClassifier(random_state=1).fit(rows[train], labels[train])
    return forest.score(rows[test], labels[test])


def evaluate(simulator, size, seed):
    x, theta = simulator(np.random.default_rng(seed), size)
    stored = np.load(folder("posteriors") / f"{simulator.__name__}.npz")
    start = time.process_time()
    model = skcde.AutoCDE(support=SUPPORTS[simulator], random_state=seed).fit(x, theta)
    fitted = time.process_time()
    draws = model.predict_distribution(stored["observations"]).sample(10_000, seed)
    seconds = (time.process_time() - fitted) / len(draws)
    score = np.mean(list(map(c2st, stored["references"], draws)))
    return {"c2st": score, "fit seconds": fitted - start, "draw seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, choices=[1000, 10_000], default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options, rows = parser.parse_args(), {}
    theirs = pd.read_csv(folder("posteriors") / "published.csv", index_col="task")
    theirs = theirs[theirs["n"] == options.size].filter(like="c2st").mean(axis=1)
    for simulator in SUPPORTS:
        name = simulator.__name__
        each = pd.DataFrame(evaluate(simulator, options.size, s) for s in options.seeds)
        print(name, each["c2st"].round(3).tolist(), flush=True)
        rows[name] = {**each.mean(), "best published": theirs[name].min()}
    table = pd.DataFrame(rows).T
    table["excess"] = table["c2st"] - table["best published"]
    print(table.round(3).to_string(), f"\nmean excess {table['excess'].mean():.3f}")
