"""Awkward data leave a normalised, calibrated density, for every kind of y.

Each estimator meets each stress with one kind of y. ``SKCDE_STRESS=5 pytest`` tries all
kinds with five seeds, on default settings.
"""

import os

import numpy as np
import pytest
from estimators import CONDITIONAL, UNCONDITIONAL, default, each, hasty
from numpy.testing import assert_allclose
from scipy import stats

from skcde.metrics import pit_values

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_SEEDS = int(os.environ.get("SKCDE_STRESS", 0))
build = default if N_SEEDS else hasty

KINDS = {
    "real": ({}, lambda z: z),
    "positive": ({"support": (0, np.inf)}, np.exp),
    "angle": ({"periodic": True, "support": (-3, 3)}, lambda z: (z + 6) % 6 - 3),
    "count": ({"support": (0, np.inf), "resolution": 1}, lambda z: np.round(np.exp(z))),
    "zeros": ({"support": (0, np.inf), "atoms": [0]}, lambda z: (z + 0.3).clip(0)),
}


def rows(kind, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, KINDS[kind][1](np.sin(X[:, 0]) + 0.6 * rng.normal(size=n))


def true_score(kind, X, y):
    """Return the mean log density of rows under the law that `rows` draws from."""
    z = stats.norm(np.sin(X[:, 0]), 0.6)
    if kind == "positive":
        density = z.pdf(np.log(y)) / y
    elif kind == "angle":
        density = z.pdf(y % 6 - 3)
    elif kind == "count":
        density = z.cdf(np.log(y + 0.5)) - z.cdf(np.log((y - 0.5).clip(1e-300)))
    elif kind == "zeros":
        density = np.where(y > 0, z.pdf(y - 0.3), z.cdf(-0.3))
    else:
        density = z.pdf(y)
    return np.log(density).mean()


def cases(turn):
    """Return (class, kind, seed); in the short run, the kinds take turns."""
    chosen = [
        (cls, kind, seed)
        for i, cls in enumerate(CONDITIONAL)
        for k, kind in enumerate(KINDS)
        for seed in range(N_SEEDS or (i + turn) % len(KINDS) == k)
    ]
    names = [f"{cls.__name__}-{kind}-{seed}" for cls, kind, seed in chosen]
    return pytest.mark.parametrize(("cls", "kind", "seed"), chosen, ids=names)


def fitted(cls, kind, X, y):
    return build(cls, **KINDS[kind][0]).fit(X, y)


def assert_sound(model, kind, X, y, most_outside):
    """The density adds up to what its own cdf says, and few new rows are far out."""
    laws = model.predict_distribution(X)
    one = laws[:1]
    if kind == "count":
        total = one.pdf_grid(np.arange(30.0)).sum()
        assert_allclose(total, one.cdf([29.0]), atol=1e-4)
    else:
        grid = one.quantile(np.linspace(0.02, 0.98, 1000))[0]
        grid = grid[grid > 0] if kind == "zeros" else grid
        total = np.trapezoid(one.pdf_grid(grid)[0], grid)
        assert_allclose(total, np.ptp(one.cdf_grid(grid)), atol=0.02)
    levels = pit_values(y, laws, random_state=0)
    assert (np.abs(levels - 0.5) > 0.49).mean() <= most_outside


@cases(0)
def test_one_wild_value_barely_moves_the_fit(cls, kind, seed):
    (X, y), test = rows(kind, 150, seed), rows(kind, 300, 100)
    clean = fitted(cls, kind, X, y).score(*test)
    X[0, 0] = -9e6
    y[1] = y[1] if kind == "angle" else 999_999
    model = fitted(cls, kind, X, y)
    assert model.score(*test) > clean - 0.25
    assert_sound(model, kind, *test, most_outside=0.12)


@cases(1)
def test_near_copies_of_a_column_do_no_harm(cls, kind, seed):
    def widened(X):
        noise = 1e-7 * np.random.default_rng(len(X)).normal(size=(len(X), 2))
        return np.c_[X, X[:, :1] * [1, -3] + noise]

    (X, y), (X_new, y_new) = rows(kind, 150, seed), rows(kind, 300, 100)
    model = fitted(cls, kind, widened(X), y)
    clean = fitted(cls, kind, X, y).score(X_new, y_new)
    assert model.score(widened(X_new), y_new) > clean - 0.25
    assert_sound(model, kind, widened(X_new), y_new, most_outside=0.12)


@cases(2)
@pytest.mark.parametrize("n", [4, 15])
def test_few_rows_give_a_humble_density_unless_they_are_constant(cls, kind, seed, n):
    (X, y), test = rows(kind, n, seed), rows(kind, 200, 100)
    if len(np.setdiff1d(y, KINDS[kind][0].get("atoms", []))) < 2:
        with pytest.raises(ValueError, match="y is constant"):
            fitted(cls, kind, X, y)
        return
    model = fitted(cls, kind, X, y)
    assert model.score(*test) > true_score(kind, *test) - (2.5 if n == 4 else 1.5)
    assert_sound(model, kind, *test, most_outside=0.6 if n == 4 else 0.3)


@cases(3)
def test_the_order_of_rows_and_the_units_of_x_change_nothing(cls, kind, seed):
    X, y = rows(kind, 60, seed)
    before = fitted(cls, kind, X, y).log_density(X, y)
    X, y = X[::-1] * [1e-9, 1e6] + [0, 1e8], y[::-1]
    assert_allclose(fitted(cls, kind, X, y).log_density(X, y)[::-1], before, atol=0.02)


@each(UNCONDITIONAL)
@pytest.mark.parametrize("seed", range(N_SEEDS or 1))
def test_a_joint_density_withstands_a_wild_value_and_few_rows(cls, seed):
    both = rows("real", 150, seed), rows("real", 300, 100)
    train, test = (np.c_[X[:, 0], y] for X, y in both)
    truth = stats.norm.logpdf(test[:, 0]).mean() + true_score("real", *both[1])
    # Six rows lose about 1 nat, and up to 3 with the unluckiest of five seeds.
    assert build(cls).fit(train[:6]).score(test) > truth - (3.5 if N_SEEDS else 2)
    clean = build(cls).fit(train).score(test)
    train[0, 1] = 999_999
    assert build(cls).fit(train).score(test) > clean - 0.3
