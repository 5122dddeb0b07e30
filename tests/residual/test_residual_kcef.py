"""ResidualKCEF on problems whose density is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from skcde._data import _responses
from skcde._learners import _forest
from skcde.residual import ResidualKCEF


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shortfall(X, y, true_logs, n_train, **parameters):
    """Return the nats a held-out row by which a fit falls short of the truth."""
    model = ResidualKCEF(random_state=0, **parameters).fit(X[:n_train], y[:n_train])
    return true_logs[n_train:].mean() - model.score(X[n_train:], y[n_train:])


def test_location_scale_and_skew_among_noise_columns(rng):
    X = rng.uniform(-1, 1, (1600, 6))
    truth = stats.gamma(3, loc=4 * np.sin(3 * X[:, 0]), scale=0.2 * np.exp(X[:, 1]))
    y = truth.rvs(random_state=0)
    assert shortfall(X, y, truth.logpdf(y), 800) < 0.15


def test_mode_weights_across_an_empty_gap(rng):
    X, y = rng.normal(size=(400, 1)), rng.normal(size=400) + 40 * (np.arange(400) < 40)
    dist = ResidualKCEF(random_state=0).fit(X, y).predict_distribution(X[:100])
    assert dist.cdf(20).mean() == pytest.approx(0.9, abs=0.015)
    assert {len(region) for region in dist.hdr(0.98)} == {2}


def test_very_narrow_modes_do_not_follow_a_useless_column(rng):
    y = rng.normal(size=200) + 300 * (np.arange(200) % 2)
    X = np.random.default_rng(9).normal(size=(200, 1))
    dist = ResidualKCEF(random_state=0).fit(X, y).predict_distribution(X + 0.01)
    assert dist.cdf(150).std() < 0.08


def test_mode_weights_across_an_empty_gap_follow_x(rng):
    X = rng.uniform(-1, 1, (1000, 1))
    y = rng.normal(size=1000) + 40 * (
        rng.random(1000) < np.where(X[:, 0] < 0, 0.1, 0.9)
    )
    dist = ResidualKCEF(random_state=0).fit(X, y).predict_distribution([[-0.5], [0.5]])
    assert_allclose(dist.cdf(20), [0.9, 0.1], atol=0.04)
    assert (dist.cdf(35) - dist.cdf(5) < 0.01).all()


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_categorical_inputs_do_not_leak_the_target(rng, estimator):
    # Among rows with equal x, a leave-one-out mean gives the row's own y away.
    X = rng.integers(4, size=(1000, 2)).astype(float)
    truth = stats.norm(X[:, 0], 1 + X[:, 1] / 3)
    y = truth.rvs(random_state=0)
    assert shortfall(X, y, truth.logpdf(y), 400, estimator=estimator) < 0.06


@pytest.mark.parametrize("estimator", [None, KNeighborsRegressor(1)])
def test_copies_and_a_memorising_regressor_make_no_spike(rng, estimator):
    X = rng.normal(size=(700, 2))
    truth = stats.norm(X[:, 0], 0.5)
    y = truth.rvs(random_state=1)
    rows = np.append(np.arange(100), np.arange(700))
    logs = truth.logpdf(y)[rows]
    assert shortfall(X[rows], y[rows], logs, 300, estimator=estimator) < 0.2


def test_rows_repeated_so_often_that_y_looks_discrete(rng):
    X = rng.normal(size=(330, 2))
    truth = stats.norm(X[:, 0], 0.5)
    y = truth.rvs(random_state=1)
    rows = np.append(np.arange(30).repeat(10), np.arange(30, 330))
    with pytest.warns(UserWarning, match="looks discrete"):
        assert shortfall(X[rows], y[rows], truth.logpdf(y)[rows], 300) < 0.5


def test_an_exact_regressor_gives_a_narrow_density_that_covers_new_rows(rng):
    X = rng.normal(size=(100, 1))
    model = ResidualKCEF(LinearRegression(), random_state=0).fit(X[:50], 2 * X[:50, 0])
    assert model.log_density(X[50:], 2 * X[50:, 0]).min() > 8


def test_one_wild_target_spoils_nothing(rng):
    X = rng.normal(size=(400, 1))
    truth = stats.norm(X[:, 0], 0.5)
    y = truth.rvs(random_state=1)
    logs, y[0] = truth.logpdf(y), 1e6
    assert shortfall(X, y, logs, 200) < 0.08


def test_more_columns_than_rows_stay_calibrated(rng):
    X = rng.normal(size=(440, 100))
    truth = stats.norm(0.3 * X[:, 0], 1)
    y = truth.rvs(random_state=1)
    assert shortfall(X, y, truth.logpdf(y), 40) < 0.25


def test_rows_beyond_the_honest_ones_still_teach_the_location(rng, monkeypatch):
    monkeypatch.setattr(_responses, "_MAX_OUT_OF_FOLD", 150)
    monkeypatch.setattr(_forest, "_MAX_TREE_ROWS", 500)
    X = rng.uniform(-1, 1, (2000, 2))
    truth = stats.norm(np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1]), 0.1)
    y = truth.rvs(random_state=0)
    assert shortfall(X, y, truth.logpdf(y), 1500) < 0.2


def test_a_pipeline_gets_the_frame_and_y_in_the_users_units(rng):
    X = pd.DataFrame({"noise": rng.normal(size=700), "size": rng.normal(size=700)})
    truth = stats.gamma(25, scale=40 * np.exp(X["size"] / 2))
    y = truth.rvs(random_state=0)
    by_name = make_column_transformer(("passthrough", ["size"]))
    pipeline = make_pipeline(by_name, GammaRegressor(alpha=0))
    model = ResidualKCEF(pipeline, support=(0, np.inf), random_state=0)
    model.fit(X[:300], y[:300])
    assert model.estimators_[0][-1].intercept_ == pytest.approx(np.log(1000), abs=0.05)
    assert not hasattr(pipeline[-1], "coef_")
    assert model.score(X[300:], y[300:]) > truth.logpdf(y)[300:].mean() - 0.08


def test_a_regressor_that_predicts_nan_is_named(rng):
    class Broken(DummyRegressor):
        def predict(self, X):
            return np.full(len(X), np.nan)

    with pytest.raises(ValueError, match="Broken predicted NaN"):
        ResidualKCEF(Broken()).fit(rng.normal(size=(20, 1)), rng.normal(size=20))


def test_an_angle_that_goes_round_with_x(rng):
    X = rng.uniform(0, 2 * np.pi, (1200, 1))
    truth = stats.vonmises(20, loc=X[:, 0])
    y = truth.rvs(random_state=0)
    assert shortfall(X, y, truth.logpdf(y), 600, periodic=True) < 0.06


@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_a_later_column_depends_on_the_earlier_one(rng, estimator):
    X = rng.normal(size=(800, 1))
    noise = stats.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]])
    errors = noise.rvs(800, random_state=1)
    Y = X * [2, -1] + errors
    model = ResidualKCEF(estimator, random_state=0).fit(X[:300], Y[:300])
    assert model.score(X[300:], Y[300:]) > noise.logpdf(errors[300:]).mean() - 0.12
    dist = model.predict_distribution([[1.0]])
    assert np.corrcoef(dist.sample(400, random_state=0)[0].T)[0, 1] > 0.85
    assert_allclose(dist.mean(), [[2, -1]], atol=0.25)
    assert_allclose(dist.marginal(1).interval(0.68), [[-2, 0]], atol=0.3)


def test_a_frozen_regressor_is_used_as_it_is():
    X, noise = np.random.default_rng(0).normal(size=(2, 200, 1))
    y = (3 * X + noise).ravel()
    fitted = LinearRegression().fit(X[:100], y[:100])
    model = ResidualKCEF(FrozenEstimator(fitted), random_state=0).fit(X[100:], y[100:])
    assert model.estimators_[0].coef_ == fitted.coef_
    assert_allclose(model.predict([[1.0]]), 3, atol=0.4)


def test_a_later_marginal_has_tails():
    X, a, b = np.random.default_rng(1).normal(size=(3, 200, 1))
    model = ResidualKCEF(random_state=0).fit(X, X + np.hstack([a, a + 0.05 * b]))
    dist = model.predict_distribution([[0.0]])
    for y in 3, 4, -5:
        assert_allclose(dist.marginal(1).logpdf(y), dist.marginal(0).logpdf(y), atol=5)
