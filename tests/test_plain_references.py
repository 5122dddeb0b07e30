"""On tables from a grammar, AutoCDE is never much worse than plain methods."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

from skcde import AutoCDE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LEVELS = np.arange(0.01, 1, 0.02)
N_TRAIN, N_TEST = 200, 400
N_TABLES = 8 * int(os.environ.get("SKCDE_STRESS", 1))


def number(rng, n):
    x = rng.normal(size=n)
    return {"x": x}, rng.choice([x, np.sin(2 * x), 1.0 * (x > 0.5)])


def gaps(rng, n):
    x, is_gap = rng.lognormal(size=n), rng.random(n) < 0.2
    return {"amount": np.where(is_gap, np.nan, x)}, np.where(is_gap, -1, np.log(x))


def nested(rng, n):
    city = rng.integers(15, size=n)
    effects = rng.normal(size=3)[city // 5] + 0.5 * rng.normal(size=15)[city]
    return {
        "city": [f"c{i}" for i in city],
        "land": [f"l{i // 5}" for i in city],
    }, effects


def rare_levels(rng, n):
    brand = rng.zipf(1.8, n) % 40
    return {"brand": [f"b{i}" for i in brand]}, rng.normal(size=40)[brand]


def flag(rng, n):
    is_set = rng.random(n) < 0.4
    return {"flag": is_set, "constant": 1.0}, 2.0 * is_set


def normal(rng, mean):
    return rng.normal(mean, rng.choice([0.05, 0.5]))


def heavy_tails(rng, mean):
    return mean + 0.3 * rng.standard_t(2.5, len(mean))


def prices(rng, mean):
    return rng.lognormal(0.7 * mean, 0.4).round(2)


def rare_events(rng, mean):
    return 1.0 * rng.poisson(0.06 * np.exp(mean.clip(max=2)))


def constant_cells(rng, mean):
    return np.where(mean < np.median(mean), 0, rng.gamma(4, size=len(mean)))


FEATURES = [number, gaps, nested, rare_levels, flag]
TARGETS = [normal, heavy_tails, prices, rare_events, constant_cells]


def table(seed):
    rng, n = np.random.default_rng(seed), N_TRAIN + N_TEST
    parts = [f(rng, n) for f in rng.choice(FEATURES, rng.integers(1, 4), replace=False)]
    X = pd.DataFrame({k: v for columns, _ in parts for k, v in columns.items()})
    y = TARGETS[seed % len(TARGETS)](rng, sum(effect for _, effect in parts))
    rows = np.arange(n)
    if seed % 3 == 2:  # A third of all rows are copies of one.
        rows[rng.random(n) < 0.3] = 0
    return X.iloc[rows], y[rows]


def plain_methods(X, y):
    """Yield the test rows' quantiles and means by a marginal, a ridge and a forest."""
    X = pd.get_dummies(X, dtype=float)
    X = np.c_[X.fillna(X[:N_TRAIN].median()), X.isna()]
    A, B, ridge = X[:N_TRAIN], X[N_TRAIN:], RidgeCV(np.logspace(-3, 3, 7))
    yield np.quantile(y, LEVELS), y.mean()
    errors, means = y - cross_val_predict(ridge, A, y), ridge.fit(A, y).predict(B)
    yield means[:, None] + np.quantile(errors, LEVELS), means
    forest = RandomForestRegressor(30, min_samples_leaf=5, random_state=0).fit(A, y)
    order = np.argsort(y)
    together = forest.apply(B)[:, None] == forest.apply(A[order])
    weights = (together / together.sum(1, keepdims=True)).mean(2)
    places = (weights.cumsum(1)[..., None] < LEVELS).sum(1).clip(max=len(y) - 1)
    yield y[order][places], weights @ y[order]


def losses(quantiles, means, y):
    """Return the CRPS and the mean's error."""
    errors = y[:, None] - quantiles
    crps = 2 * np.mean(errors * (LEVELS - (errors < 0)))
    return crps, np.sqrt(np.mean((y - means) ** 2))


@pytest.mark.parametrize("seed", range(N_TABLES))
def test_it_loses_little_to_the_best_plain_method(seed):
    X, y = table(seed)
    train, test = y[:N_TRAIN], y[N_TRAIN:]
    model = AutoCDE(effort=0.3, random_state=0).fit(X[:N_TRAIN], train)
    laws = model.predict_distribution(X[N_TRAIN:])
    quantiles = laws.quantile(LEVELS)
    theirs = np.array([losses(*each, test) for each in plain_methods(X, train)])
    regrets = (losses(quantiles, laws.mean(), test) - theirs.min(0)) / theirs[0]
    assert regrets.max() < 0.1
    assert np.mean((quantiles[:, 2] <= test) & (test <= quantiles[:, -3])) > 0.8
