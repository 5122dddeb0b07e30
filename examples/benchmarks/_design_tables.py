"""The tables on which AutoCDE's design is chosen: simulated kinds, and real ones.

Each gives a frame and a target for any number of rows that it has.
"""

import numpy as np
import pandas as pd
from _data import read_table
from scipy.special import expit


def _correlated(rng, n, d, rank, share=0.6):
    """Return standard normal columns, with a `share` of variance in common factors."""
    loadings = rng.normal(size=(rank, d))
    common = rng.normal(size=(n, rank)) @ (loadings / np.linalg.norm(loadings, axis=0))
    return np.sqrt(share) * common + np.sqrt(1 - share) * rng.normal(size=(n, d))


def prices(rng, n):
    """Long-tailed, with a neighbourhood effect that is rough in space."""
    Z, towns = _correlated(rng, n, 8, 2), rng.uniform(0, 10, (25, 2))
    place = towns[rng.integers(25, size=n)] + rng.normal(0, 0.5, (n, 2))
    near = np.exp(-np.square(place[:, None] - towns).sum(2) / 0.6) @ rng.normal(size=25)
    area, lot, age = (
        np.exp(7.4 + 0.4 * Z[:, 0]),
        np.exp(9 + Z[:, 1]),
        expit(Z[:, 2]) * 90,
    )
    rooms, view = np.rint(3 + Z[:, 0] + 0.5 * Z[:, 3]).clip(1), Z[:, 4] > 1.7
    logs = 0.7 * np.log(area) + 0.1 * np.log(lot) + 0.3 * near + 0.5 * view
    logs += 0.25 * np.exp(-age / 15) + 0.5 * np.exp(-place[:, 0].clip(0))
    noise = rng.standard_t(4, n) * 0.08 * (1 + age / 90 + view)
    X = np.column_stack([area, lot, age.round(), rooms, view, place, np.exp(Z[:, 5:])])
    return X, 1000 * np.exp(logs + noise)


def grades(rng, n):
    """A price from a size with thresholds, and three grades that are given as text."""
    Z = _correlated(rng, n, 6, 1, 0.15)
    size = np.exp(0.58 * Z[:, 0] - 0.4).round(2)
    ranks = [np.digitize(Z[:, j], np.linspace(-1.4, 1.4, 2 + 2 * j)) for j in (1, 2, 3)]
    sides = size[:, None] ** (1 / 3) * (1 + 0.01 * Z[:, [4]] * [1, 1, -2])
    sides = (6.4 * sides + rng.normal(0, 0.03, (n, 3))).round(2)
    logs = 1.75 * np.log(size) + 0.15 * (size >= 1) + 0.08 * (size >= 0.5)
    logs += 0.04 * ranks[0] + (0.08 + 0.025 * np.log(size)) * ranks[1]
    logs += (0.38 + 0.05 * ranks[1] / 6) * np.sqrt(ranks[2] + 0.5)
    X = pd.DataFrame(np.column_stack([size, sides, Z[:, 4:].round(1)]))
    for j, rank in enumerate(ranks):
        X[6 + j] = rng.permutation(list("ABCDEFGHI"))[rank]
    return X, np.exp(7 + logs + 0.06 * rng.standard_t(6, n))


def options(rng, n):
    """Three hundred yes-or-no columns, of which a few matter, and skewed noise."""
    kind = rng.choice(40, n, p=rng.dirichlet(np.full(40, 0.7)))
    usual = rng.random((40, 300)) < rng.beta(0.4, 2, 300)
    X = usual[kind] ^ (rng.random((n, 300)) < rng.beta(0.3, 10, 300))
    a, b, c, d, e = X[:, np.argsort(np.abs(X.mean(0) - 0.3))[:25:5]].T
    y = 92 + 14 * a + 8 * (b & ~a) - 15 * (c & d) + 2 * e + rng.normal(0, 0.7, 40)[kind]
    return 1.0 * X, y + rng.gamma(1.5, 4, n) + rng.normal(0, 1, n)


def settings(rng, n):
    """A run time: products of discrete settings, with cliffs and little noise."""
    X = 2.0 ** np.column_stack(
        [rng.integers(k, size=n) for k in [4, 4, 3, 3, 3, 4] * 2]
    )
    work = X[:, 0] * X[:, 1] / (X[:, 2] * X[:, 3])
    time = 8 / X[:, 0] + 8 / X[:, 1] + work / 3 * (1 + 2 * (work > 8))
    time *= 1 + 0.6 * (X[:, 2] * X[:, 3] > 4) * (X[:, 4] > 1) + 0.04 * X[:, 5]
    return X, 20 * time * np.exp(0.03 * np.log2(X[:, 6]) + rng.normal(0, 0.02, n))


def sensors(rng, n):
    """A smooth response to correlated flows, with rare spikes in one corner."""
    Z = _correlated(rng, n, 6, 2, 0.85)
    excess = Z[:, 0] - 0.8 * Z[:, 1] + 0.3 * Z[:, 2]
    y = 0.08 + 0.03 * np.tanh(2 * excess) + 0.01 * np.sin(2 * Z[:, 3]) * Z[:, 4]
    y *= np.exp(0.1 * rng.standard_t(3, n).clip(-8, 8))
    is_spike = rng.random(n) < expit(3 * excess / excess.std() - 6.5)
    return expit(Z), y + is_spike * rng.exponential(0.3, n)


def bills(rng, n):
    """A total that is the sum of four long-tailed columns, but for a rare extra."""
    Z = _correlated(rng, n, 9, 1, 0.5)
    parts = np.exp([8, 6.5, 5, 3.5] + Z[:, :4] * [0.8, 0.9, 1.3, 0.8]).round()
    parts[:, 1:3] *= rng.random((n, 2)) > 0.2
    extra = rng.uniform(0, 3, n) + (rng.random(n) < 0.03) * rng.exponential(100, n)
    X = np.column_stack([parts, np.rint(2 + Z[:, 4:7]).clip(0), Z[:, 7:] > 0])
    return X, parts.sum(1) + extra


def ratios(rng, n):
    """A product of powers of columns that span decades, with 1% of noise."""
    X = np.exp(_correlated(rng, n, 8, 2, 0.4))
    y = X[:, 0] * np.sqrt(X[:, 1]) / X[:, 2]
    return X, y * np.exp(0.01 * rng.standard_t(4, n))


def loads(rng, n):
    """An idle share: 100 less the costs of many skewed counters, with a collapse."""
    Z = _correlated(rng, n, 20, 3, 0.7)
    X = np.exp(Z * rng.uniform(0.6, 1.4, 20)) * (rng.uniform(-3, 0.3, 20) < Z)
    busy = (X / X.std(0)) @ (rng.gamma(0.5, 2, 20) * (np.arange(20) < 14))
    busy *= 1 + 0.3 * (X[:, 15] > np.median(X[:, 15]))
    y = 100 * np.exp(-(2 + busy + rng.normal(0, 1, n) * (0.7 + 0.07 * busy)) / 90)
    return X, np.where(Z[:, 19] > 1.8, rng.uniform(0, 2, n), y)


def rules(rng, n):
    """A score that saturates at 0 and 100, from rules on a few of many columns."""
    X = np.rint(30 * np.exp(0.6 * _correlated(rng, n, 26, 4, 0.5)))
    votes = np.minimum(X[:, 0], X[:, 1]) / 6 - np.maximum(X[:, 2] - 35, 0) / 5 - 4.5
    votes += 3 * (X[:, 3] > 40) * (X[:, 4] < 30) - 2 * (X[:, 5] > X[:, 6])
    return X, 10 * np.rint(5 + 4 * votes + rng.normal(0, 0.3, n)).clip(0, 10)


def demand(rng, n):
    """Counts by the hour, whose daily shape depends on the kind of day."""
    hour, day, month = (rng.integers(k, size=n) for k in (24, 7, 12))
    year, rain = rng.integers(2, size=n), rng.random(n) < 0.1
    heat = -np.cos(month / 1.91) - 0.3 * np.cos(hour / 3.82) + rng.normal(0, 0.4, n)
    bells = np.exp(-np.square((hour[:, None] - [8, 17.5, 14]) / [1.1, 1.8, 5.5]))
    shape = 0.015 + np.where(day < 5, bells @ [1, 1, 0.4], bells[:, 2])
    mean = 280 * shape * np.exp(0.45 * year + 0.4 * np.minimum(heat, 0.8) - 0.7 * rain)
    X = [hour, day, month, year, rain, heat, day < 5, *rng.normal(heat, 1, (3, n))]
    return np.column_stack(X), rng.poisson(mean * rng.gamma(25, 0.04, n)) + rng.random(
        n
    )


def friedman(rng, n):
    """Friedman's (1991) first function, with five idle columns."""
    X = rng.random((n, 10))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * np.square(X[:, 2] - 0.5)
    return X, y + 10 * X[:, 3] + 5 * X[:, 4] + rng.normal(size=n)


def network(rng, n):
    """A random network of 16 correlated columns, with noise that varies."""
    X = _correlated(rng, n, 16, 4)
    hidden = np.maximum(X @ (rng.normal(size=(16, 12)) * rng.gamma(0.5, 1, (16, 1))), 0)
    y = np.tanh(hidden @ rng.normal(size=(12, 4)) / hidden.std() / 4) @ rng.normal(
        size=4
    )
    return X, y + y.std() * 0.2 * np.exp(0.4 * X[:, 0]) * rng.normal(size=n)


SIMULATED = {
    f.__name__: f
    for f in (
        *(prices, grades, options, settings, sensors, bills),
        *(ratios, loads, rules, demand, friedman, network),
    )
}
#: The file, the target, and columns to drop.
REAL = {
    "concrete": ("concrete", "strength", []),
    "energy": ("energy", "heating_load", []),
    "power": ("power_plant", "PE", []),
    "protein_area": ("protein_casp", "F2", ["F3"]),
    "boss": ("photoz_boss", "redshift", []),
    "sdss": ("photoz_sdss_main", "redshift", []),
    "voice": ("parkinsons", "total_UPDRS", ["subject#", "motor_UPDRS"]),
    "noise": ("parkinsons15", "HNR", []),
    "fare": ("nyc_taxi", "fare_amount", ["tip_amount"]),
    "homes": ("texas_housing", "median", []),
    "credit": ("credit", "Price", []),
    "alcohol": ("wine_red", "alcohol", []),
}


def design_split(name, n_train, seed, n_test=1500):
    """Return X and y to train on, and to test on. A short table keeps a quarter."""
    rng = np.random.default_rng(seed)
    if name in SIMULATED:
        X, y = SIMULATED[name](rng, n_train + n_test)
        X = pd.DataFrame(X).rename(columns=str)
    else:
        file, target, dropped = REAL[name]
        table = read_table(file).drop_duplicates().drop(columns=dropped)
        table = table.iloc[rng.permutation(len(table))[: n_train + n_test]]
        X, y = table.drop(columns=target), table[target].to_numpy(float)
    n = min(n_train, 3 * len(y) // 4)
    return X[:n], y[:n], X[n:], y[n:]
