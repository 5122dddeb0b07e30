"""Rows unlike the training rows, with nothing declared."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from skcde import KCEF, LSCDE, EpsilonKDE, ResidualKCEF
from skcde._data import Compression
from skcde._engine import Layout, Novelty
from skcde.metrics import crps, interval_coverage


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(X, y, **parameters):
    return ResidualKCEF(random_state=0, **parameters).fit(X, y)


def test_novelty_is_the_rank_of_the_nearest_distance(rng):
    (X, new), importances = rng.normal(size=(2, 80, 3)), np.array([3, 4, 0.0])
    novelty = Novelty.of(Layout(X, {}, [], np.ones(3, bool)), X, importances, None)
    old, others = (Compression.of(X)(rows) * importances for rows in (X, new))
    among, nearest = np.sort(cdist(old, old))[:, 1], cdist(others, old).min(1)
    assert_allclose(
        novelty.ranks(novelty(new, new)), (among < nearest[:, None]).mean(1)
    )


def test_novelty_is_uniform_on_like_rows_and_follows_what_matters(rng):
    shop, x = rng.choice(list("abcde"), 700), rng.normal(size=(700, 2))
    X = pd.DataFrame({"shop": shop, "x": x[:, 0], "noise": x[:, 1]})
    y = rng.normal(x[:, 0] + 2 * (shop == "a"), 0.3)
    model = fitted(X[:300], y[:300])
    assert stats.kstest(model.novelty(X[300:]), "uniform").statistic < 0.12
    assert model.novelty(X[:9].assign(x=9.0)).min() == 1
    assert model.novelty(X[:9].assign(shop="new")).min() == 1
    assert model.novelty(X[:9].assign(noise=4.0)).mean() < 0.9


def test_rows_at_an_atom_are_not_new(rng):
    x = rng.uniform(-1, 1, (300, 1))
    model = fitted(x, (x[:, 0] > 0) * rng.gamma(3, size=300), atoms=[0])
    assert model.novelty(np.linspace(-0.9, -0.1, 30)[:, None]).mean() < 0.7


def test_new_patients_are_covered_and_old_ones_stay_sharp(rng):
    patient = np.arange(160).repeat(5)
    X = rng.normal(size=(160, 3))[patient] + rng.normal(0, 0.02, (800, 3))
    y = rng.normal(size=160)[patient] + rng.normal(0, 0.1, 800)
    is_new, is_last = patient >= 70, np.arange(800) % 5 == 4
    model = fitted(X[~is_new & ~is_last], y[~is_new & ~is_last])
    new = model.predict_distribution(X[is_new])
    low, high = np.quantile(y[~is_new], [0.05, 0.95])  # The most that can be known.
    best = np.mean((low < y[is_new]) & (y[is_new] < high))
    assert interval_coverage(y[is_new], new) == pytest.approx(best, abs=0.05)
    old = model.predict_distribution(X[~is_new & is_last])
    assert np.median(np.diff(old.interval(0.9))) < 0.6  # The noise needs 0.33.


def test_a_new_level_is_as_vague_as_levels_differ(rng):
    shop, x = rng.integers(20, size=300), rng.normal(size=300)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "x": x})
    effects = rng.normal(0, 2, 20)
    y = rng.normal(effects[shop] + 3 * x, 0.1)
    model = fitted(X, y)
    laws = model.predict_distribution(pd.DataFrame({"shop": "new", "x": [-1.0, 1]}))
    assert_allclose(laws.mean(), effects.mean() + np.r_[-3, 3], atol=1)
    # The far model hedges, but knowing x must still count for something.
    assert (effects.std() < laws.std()).all() and (laws.std() < 0.8 * y.std()).all()


def test_a_trend_that_did_not_hold_is_not_extended(rng):
    x = rng.uniform(0, 10, (300, 1))
    laws = fitted(x, rng.normal(np.minimum(x[:, 0], 5), 0.3)).predict_distribution(
        [[30]]
    )
    assert laws.median() == pytest.approx(5, abs=0.5)


def test_columns_that_part_after_training_do_not_explode(rng):
    t = np.arange(400.0)
    X = np.c_[t, t % 365 + 0.01 * (t % 365 > 90)]
    y = 5 + np.sin(t / 30) + 0.3 * (t % 365 > 90) + rng.normal(0, 0.05, 400)
    laws = fitted(X[:365], y[:365]).predict_distribution(X[365:])
    assert np.abs(laws.quantile([0.05, 0.95]) - 5).max() < 5
    assert interval_coverage(y[365:], laws) > 0.7


def test_a_random_walk_on_raw_dates_widens_with_the_horizon(rng):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=340)})
    spreads = [
        np.diff(
            fitted(days[:300], y)
            .predict_distribution(days.iloc[[303, 335]])
            .interval(0.68)
        )
        for y in rng.normal(size=(3, 300)).cumsum(1)
    ]
    near, far = np.mean(spreads, axis=0)[:, 0] / 2
    assert_allclose(np.log([near, far]), np.log([2, 6]), atol=0.7)
    assert far > 1.5 * near


def test_a_shuffled_panel_keeps_each_series_level_and_week(rng):
    days = pd.date_range("2024-01-01", periods=134)
    X = pd.MultiIndex.from_product(
        [list("abc"), days], names=["shop", "day"]
    ).to_frame()
    mean = X["shop"].map({"a": 5, "b": 20, "c": 12}) + 4 * (X["day"].dt.day_of_week > 4)
    y, is_past = rng.normal(mean, 1), (X["day"] < days[120]).to_numpy()
    past = rng.permutation(np.flatnonzero(is_past))
    laws = fitted(X.iloc[past], y[past]).predict_distribution(X[~is_past])
    assert crps(y[~is_past], laws) < 0.7  # Truly 0.56, and 1.2 without the weekday.
    assert interval_coverage(y[~is_past], laws) > 0.8


@pytest.mark.parametrize("cls", [KCEF, LSCDE, EpsilonKDE])
def test_other_estimators_fall_back_to_the_marginal(rng, cls):
    x = rng.uniform(-2, 2, (150, 1))
    y = rng.normal(np.sin(2 * x[:, 0]), 0.1)
    laws = cls(random_state=0).fit(x, y).predict_distribution([[0.8], [8]])
    assert laws.std()[0] < 0.3
    assert_allclose([laws.mean()[1], laws.std()[1]], [y.mean(), y.std()], atol=0.15)


@pytest.mark.parametrize("n", [6, 12])
def test_a_tiny_table_is_vague_far_away(rng, n):
    x = np.arange(n)[:, None]
    model = fitted(x, rng.normal(10 * np.sin(3 * x[:, 0] / n), 0.3))
    assert model.predict_distribution([[1000]]).std()[0] > 2


def test_a_few_gaps_do_not_blur_complete_rows(rng):
    x = rng.uniform(0, 100, (150, 1))
    y = rng.normal(x[:, 0])
    x[:4] = np.nan
    spreads = fitted(x, y).predict_distribution(x).std()
    assert spreads[4:].max() < 1.6 and spreads[:4].min() > 20


def test_the_chance_of_zero_is_not_that_of_an_old_patient_nearby(rng):
    patient = np.arange(200).repeat(5)
    X = rng.normal(size=(200, 2))[patient] + rng.normal(0, 0.01, (1000, 2))
    y = (rng.random(200) < 0.5)[patient] * rng.gamma(3, size=1000)
    is_new, is_last = patient >= 80, np.arange(1000) % 5 == 4
    model = fitted(X[~is_new & ~is_last], y[~is_new & ~is_last], atoms=[0])
    errors = np.square(model.predict_distribution(X).pmf(0) - (y == 0))
    assert errors[is_new].mean() < 0.35  # A coin's is 0.25, and a neighbour's 0.5.
    assert errors[~is_new & is_last].mean() < 0.05


def test_a_stationary_y_gets_no_wider_far_away_than_it_ever_was(rng):
    x = rng.uniform(0, 1, (300, 2))
    y = rng.normal(0.3 * np.sin(40 * x[:, 0]))
    assert_allclose(fitted(x, y).predict_distribution([[50, 0.5]]).std(), 1, atol=0.35)


def test_a_zero_stays_unlikely_along_a_rising_trend(rng):
    X = rng.normal(size=(300, 2))
    model = fitted(X, np.maximum(rng.normal(X[:, 0], 0.3), 0), atoms=[0])
    zeros = model.predict_distribution([[-10, 0], [10, 0]]).pmf(0)
    assert_allclose(zeros, [1, 0], atol=0.1)
