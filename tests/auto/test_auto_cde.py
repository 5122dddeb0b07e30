import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit

from skcde import AutoCDE, censored


def quick(**parameters):
    return AutoCDE(effort=0.3, random_state=0, **parameters)


def test_long_tailed_prices_in_a_raw_frame():
    rng = np.random.default_rng(0)
    size, grade = rng.lognormal(0, 0.6, 700), rng.integers(4, size=700)
    X = pd.DataFrame({"size": size, "grade": np.array(list("cadb"))[grade]})
    truth = stats.lognorm(0.1, scale=1000 * size**1.7 * 1.3**grade)
    y = truth.rvs(random_state=0)
    model = AutoCDE(random_state=0).fit(X[:300], y[:300])
    assert model.weights_["warped_residual"] > model.weights_.get("residual", 0)
    assert sum(model.weights_.values()) == pytest.approx(1)
    logs = model.log_density(X[300:], y[300:])
    assert abs(np.mean(logs - truth.logpdf(y)[300:])) < 0.12
    dist = model.predict_distribution(X[300:303])
    assert_allclose(dist.mean(), truth.mean()[300:303], rtol=0.1)
    grid = np.linspace(dist.quantile(1e-4).min(), dist.quantile(1 - 1e-4).max(), 4000)
    assert_allclose(np.trapezoid(dist.pdf_grid(grid), grid), 1, atol=1e-3)
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.log_density(X[300:305], y[300:305]), logs[:5], atol=1e-8)


def test_labels_in_no_order_go_to_the_classifier():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=500)
    X = rng.normal(0, 2, (8, 6))[y] + rng.normal(0, 0.6, (500, 6))
    model = quick().fit(X[:300], y[:300])
    assert model.weights_["classifier"] > 0.25
    assert model.score(X[300:], y[300:]) > -0.1


def test_it_finds_an_atom_and_its_probability():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    model = quick().fit(X, np.maximum(rng.normal(X[:, 0], 0.7), 0))
    assert model.atoms_.tolist() == [0] and model.resolution_ is None
    chances = model.predict_distribution([[-1, 0], [0, 0], [1, 0]]).pmf(0.0)
    assert_allclose(chances, stats.norm.cdf(np.array([1, 0, -1]) / 0.7), atol=0.1)


def test_censoring_does_not_shorten_the_times():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    times, limits = rng.lognormal(X[:, 0] / 2, 0.5), rng.exponential(2, 400)
    y = censored(np.minimum(times, limits), np.where(times < limits, times, np.inf))
    dist = quick(support=(0, np.inf)).fit(X, y).predict_distribution([[0, 0], [1, 0]])
    assert_allclose(dist.median(), np.exp([0, 0.5]), rtol=0.15)


def test_intervals_cover_new_clusters():
    rng = np.random.default_rng(0)
    groups = np.arange(230).repeat(10)
    X = rng.normal(size=(230, 3))[groups] + rng.normal(0, 0.05, (2300, 3))
    y = X[:, 0] + rng.normal(size=230)[groups] + rng.normal(0, 0.1, 2300)
    model = quick().fit(X[:300], y[:300], groups=groups[:300])
    low, high = model.predict_distribution(X[300::10]).interval(0.9).T
    assert 0.8 < np.mean((low < y[300::10]) & (y[300::10] < high)) < 0.99


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
def test_no_mass_is_left_behind_by_a_trend(cv):
    t = np.arange(150.0)
    y = t + np.random.default_rng(0).normal(0, 2, 150)
    dist = quick(cv=cv).fit(t[:, None], y).predict_distribution([[220.0]])
    assert dist.median() == pytest.approx(220, abs=10)
    assert dist.cdf(160.0) < 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_a_warp_is_chosen_only_where_errors_multiply(sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = rng.normal(X[:, 0], 0.2)
    for target, member in (np.exp(y), "warped_residual"), (y, "residual"):
        assert member in quick().fit(X, sign * target).weights_
