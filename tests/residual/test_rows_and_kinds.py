"""ResidualKCEF on weighted, clustered, ordered, stepped and censored rows."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

from skcde import ResidualKCEF, censored
from skcde.metrics import interval_coverage

either_location = pytest.mark.parametrize("estimator", [None, LinearRegression()])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@either_location
def test_weights_undo_a_bias_in_slope_and_spread(rng, estimator):
    X = rng.normal(size=(3000, 1))
    y = X[:, 0] + rng.normal(size=3000)
    chances = np.where(np.abs(y) > 1, 0.2, 0.6)
    kept = rng.random(3000) < chances
    model = ResidualKCEF(estimator, random_state=0)
    dist = model.fit(X[kept], y[kept], 1 / chances[kept]).predict_distribution(
        [[-1], [1]]
    )
    assert_allclose(dist.mean(), [-1, 1], atol=0.13)  # Unweighted, 0.7.
    assert_allclose(dist.std(), 1, atol=0.1)


@pytest.mark.parametrize("estimator", [None, KNeighborsRegressor(10)])
def test_intervals_cover_new_clusters(rng, estimator):
    centres, effects = rng.normal(size=(560, 3)), rng.normal(size=560)
    groups = np.append(np.arange(60).repeat(8), np.arange(60, 560))
    X = centres[groups] + 0.02 * rng.normal(size=(980, 3))
    y = X[:, 0] + effects[groups] + 0.1 * rng.normal(size=980)
    model = ResidualKCEF(estimator, random_state=0)
    dist = model.fit(X[:480], y[:480], groups=groups[:480]).predict_distribution(
        X[480:]
    )
    assert interval_coverage(y[480:], dist) == pytest.approx(0.9, abs=0.06)


def test_forecasts_of_a_random_walk_widen_with_the_horizon(rng):
    days, widths = np.arange(300.0)[:, None], []
    for y in rng.normal(size=(3, 300)).cumsum(1):
        model = ResidualKCEF(cv=TimeSeriesSplit(), random_state=0).fit(days, y)
        widths.append(
            np.diff(model.predict_distribution([[303], [335]]).interval(0.68))
        )
    spreads = np.mean(widths, axis=0)[:, 0] / 2
    assert_allclose(np.log(spreads), np.log([2, 6]), atol=0.7)
    assert spreads[1] > 1.5 * spreads[0]


def test_very_many_splits_are_merged_and_too_few_rows_are_refused(rng):
    X = rng.normal(size=(60, 1))
    y = X[:, 0] + rng.normal(size=60)
    model = ResidualKCEF(cv=LeaveOneOut(), random_state=0).fit(X, y)
    assert model.predict_distribution([[0]]).std()[0] == pytest.approx(1, abs=0.3)
    with pytest.raises(ValueError, match="cv must hold out at least 3 rows"):
        ResidualKCEF(cv=[(np.arange(59), np.array([59]))]).fit(X, y)


@either_location
def test_a_line_is_followed_and_no_mass_stays_behind(rng, estimator):
    X = rng.uniform(0, 10, (300, 1))
    model = ResidualKCEF(estimator, random_state=0).fit(X, rng.normal(X[:, 0], 2))
    dist = model.predict_distribution([[5], [20], [100]])
    assert_allclose(dist.mean(), [5, 20, 100], rtol=0.08)
    assert (np.diff(dist.std()) > 0).all()
    assert (dist.cdf(11)[1:] < [0.02, 1e-4]).all()  # Far rows hedge, about the line.


def test_only_a_curved_column_makes_extrapolation_vague(rng):
    X = rng.uniform(0, 10, (400, 2))
    y = rng.normal(X[:, 0] + 3 * np.sin(X[:, 1]))
    dist = (
        ResidualKCEF(random_state=0).fit(X, y).predict_distribution([[15, 5], [5, 15]])
    )
    assert dist.std()[0] < 1.5 < 3 < dist.std()[1]


def test_counts_are_fitted_by_their_probabilities(rng):
    X = rng.normal(size=(2000, 2))
    truth = stats.poisson(np.exp(0.7 * X[:, 0] - 0.5))
    y = truth.rvs(random_state=0)
    model = ResidualKCEF(support=(0, np.inf), resolution=1, random_state=0)
    score = model.fit(X[:700], y[:700]).score(X[700:], y[700:])
    assert score > truth.logpmf(y)[700:].mean() - 0.025


@either_location
@pytest.mark.parametrize("side", ["right", "left", "both"])
def test_the_uncensored_law_is_recovered(rng, estimator, side):
    X, limits = rng.normal(size=(1100, 2)), rng.normal(size=1100)
    truth = stats.norm(X[:, 0], 1)
    y = truth.rvs(random_state=1)
    low, high = (
        np.where(y > limits, limits, -np.inf),
        np.where(y > limits, np.inf, limits),
    )
    is_seen = {"right": y < limits, "left": y > limits, "both": False}[side]
    bounds = censored(np.where(is_seen, y, low), np.where(is_seen, y, high))
    model = ResidualKCEF(estimator, random_state=0).fit(X[:500], bounds[:500])
    assert model.score(X[500:], y[500:]) > truth.logpdf(y)[500:].mean() - 0.08


def test_survival_goes_on_past_the_end_of_the_study(rng):
    X, days = rng.normal(size=(800, 1)), 100 * rng.exponential(size=800)
    y = censored(days.clip(max=80), np.where(days < 80, days, np.inf))
    model = ResidualKCEF(support=(0, np.inf), random_state=0).fit(X, y)
    alive = 1 - model.predict_distribution([[0]]).cdf_grid([80, 120, 2000])[0]
    assert_allclose(alive, np.exp([-0.8, -1.2, -20]), atol=0.07)


def test_a_frozen_regressor_that_saw_the_rows_is_noticed(rng):
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400)
    forest = RandomForestRegressor(20, random_state=0).fit(X[:200], y[:200])
    model = ResidualKCEF(FrozenEstimator(forest), random_state=0)
    with pytest.warns(UserWarning, match="trained on these rows"):
        model.fit(X[:200], y[:200])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.fit(X[200:], y[200:])


def test_a_minute_in_a_year_is_resolved(rng):
    start, law = rng.uniform(0, 3e7, (300, 1)), stats.gamma(6, scale=10)
    model = ResidualKCEF(random_state=0).fit(
        start, start[:, 0] + law.rvs(300, random_state=0)
    )
    interval = model.predict_distribution([[1e7]]).interval(0.8)[0]
    assert_allclose(interval - 1e7, law.interval(0.8), atol=8)


def test_samples_stay_near_far_apart_modes(rng):
    X, y = np.zeros((500, 1)), rng.normal(size=500) + 3000 * (np.arange(500) % 2)
    dist = ResidualKCEF(random_state=0).fit(X, y).predict_distribution(X[:1])
    assert np.diff(dist.cdf_grid([-6, 6, 2994, 3006]))[0, ::2].sum() > 0.9999


def test_few_rows_give_no_streaks(rng):
    X = rng.uniform(-2, 2, (200, 1))
    y = rng.normal(np.sin(X[:, 0]), 0.5)
    model = ResidualKCEF(random_state=0).fit(X, y)
    logs = model.log_density(np.linspace(-1.5, 1.5, 300)[:, None], np.zeros(300))
    assert np.abs(np.diff(logs, 2)).max() < 0.002
