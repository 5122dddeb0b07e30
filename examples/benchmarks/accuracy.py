"""Held-out log-likelihood of the conditional estimators and their peers, at defaults.

    SKCDE_DATA=... OMP_NUM_THREADS=1 python examples/benchmarks/accuracy.py

The peers (NGBoost, zuko-GMM, zuko-NSF) need the ``benchmark`` extra. Two further
problems can be named after ``--data``: power_plant_noise has ten added columns of pure
noise, and robot_arm is a smooth function of eight interacting columns.
"""

import argparse
from functools import partial

import numpy as np
from _data import CONDITIONAL, SEEDS, conditional_split, joint_split
from _peers import NGBoost, Zuko
from _results import add_arguments, means, run_missing, timed_fit

import skcde

OURS = [
    "AutoCDE",
    "ResidualKCEF",
    "KCEF",
    "LSCDE",
    "EpsilonKDE",
    "MixtureDensityNetwork",
    "DDE",
]
PEERS = {
    "NGBoost": NGBoost,
    "zuko-GMM": partial(Zuko, "GMM"),
    "zuko-NSF": partial(Zuko, "NSF"),
}


def power_plant_noise(seed):
    X, y, X_test, y_test = conditional_split("power_plant", seed)
    rng = np.random.default_rng(seed)
    X, X_test = (np.hstack([A, rng.normal(size=(len(A), 10))]) for A in (X, X_test))
    return X, y, X_test, y_test


def robot_arm(seed):
    """The distance from the tip of an arm of eight links to a point, given the joints.

    The noise is about 5% of the distance's standard deviation.
    """
    rng = np.random.default_rng(seed)
    joints = rng.uniform(-1, 1, (10_000, 8))
    tip = np.exp(1j * joints.cumsum(axis=1)).sum(axis=1)
    distance = rng.normal(np.abs(tip - (3 + 2j)), 0.1)
    train, test = joint_split(np.column_stack([joints, distance]), seed, 0.2)
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


SPLITS = {name: partial(conditional_split, name) for name in CONDITIONAL} | {
    "power_plant_noise": power_plant_noise,
    "robot_arm": robot_arm,
}


def measure(data, name, seed):
    X, y, X_test, y_test = SPLITS[data](seed)
    model = (PEERS.get(name) or getattr(skcde, name))(random_state=seed)
    if name == "AutoCDE":  # A likelihood under atoms does not compare with the others.
        model.set_params(atoms=None)
    record = {"seconds": timed_fit(model, X, y), "score": model.score(X_test, y_test)}
    if name in OURS:
        low, high = model.predict_distribution(X_test).interval(0.9).T
        record["coverage"] = np.mean((low <= y_test) & (y_test <= high))
    return record


def report(results):
    titles = {
        "score": "Mean log-likelihood",
        "coverage": "Coverage of 90% intervals",
        "seconds": "Processor seconds to fit",
    }
    for value in filter(results.columns.__contains__, titles):
        table = means(results, value, len(SEEDS))
        print(f"\n{titles[value]}\n{table.round(3).to_string()}")
    scores = means(results, "score", len(SEEDS))
    if {"ResidualKCEF", *PEERS} <= set(scores):
        lead = scores["ResidualKCEF"] - scores[list(PEERS)].max(axis=1)
        print(f"\nResidualKCEF above the best peer\n{lead.round(3).to_string()}")
        print(f"mean {lead.mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    models = [*OURS, *PEERS]
    add_arguments(parser, "accuracy", models, models, list(SPLITS), CONDITIONAL)
    options = parser.parse_args()
    report(run_missing(options, options.data, SEEDS, measure))
