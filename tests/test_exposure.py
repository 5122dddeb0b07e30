"""Counts and amounts in proportion to an exposure, against the laws that made them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import TimeSeriesSplit

import skcde
from skcde import AutoCDE, ResidualKCEF
from skcde.distributions import AmountShape, CountShape


def policies(n, seed=0, years=None):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(size=n), "area": rng.choice(["a", "b"], n)})
    X["years"] = rng.uniform(0.2, 1.8, n) if years is None else years
    rate = 0.8 * np.exp(0.4 * X["age"] + 0.5 * (X["area"] == "b"))
    return X, (rate * X["years"]).to_numpy(), rng


def amounts(rng, events):
    counts = rng.poisson(events)
    return rng.gamma(2 * counts + 1e-9, 500) * (counts > 0)


@cache
def fitted(kind):
    X, events, rng = policies(3000)
    y = rng.poisson(events) if kind == "counts" else amounts(rng, events)
    return AutoCDE(exposure="years", random_state=0).fit(X, y)


@pytest.mark.parametrize("kind", ["counts", "amounts"])
def test_the_mean_is_in_proportion_and_nothing_accrues_at_zero(kind):
    years = np.array([0, 0.02, 1, 2, 50])
    dist = fitted(kind).predict_distribution({"age": 0.3, "area": "a", "years": years})
    assert_allclose(dist.mean(), years * dist.mean()[2], rtol=1e-12)
    assert_allclose(dist.expect(lambda y: y), dist.mean(), rtol=0.005, atol=1e-12)
    assert dist[0].pmf(0) == pytest.approx(1) and dist[0].std() == 0
    assert_array_equal(dist[0].interval(0.999), [[0, 0]])
    assert not dist[0].sample(50, 0).any()
    assert_array_equal(pickle.loads(pickle.dumps(dist)).median(), dist.median())


@pytest.mark.parametrize("years", [0.02, 1, 4])
def test_amounts_follow_the_compound_law(years):
    X, events, _ = policies(300, 1, years)
    dist = fitted("amounts").predict_distribution(X)
    assert np.abs(dist.mean() / (1000 * events) - 1).mean() < 0.07
    assert np.abs(dist.std() / (1000 * np.sqrt(1.5 * events)) - 1).mean() < 0.07
    assert np.abs(dist.pmf(0) - np.exp(-events)).mean() < 0.03


@pytest.mark.parametrize(
    "law",
    [
        stats.poisson,
        lambda mean: stats.nbinom(2, 2 / (2 + mean)),
        lambda mean: stats.binom(np.rint(12 * mean).astype(int) + 1, 0.7),
    ],
    ids=["poisson", "frail", "binomial"],
)
def test_counts_come_near_the_truth(law):
    X, events, rng = policies(5000)
    truth = law(events)
    if truth.dist.name == "binom":
        X["years"] = truth.args[0]
    y = truth.rvs(random_state=rng)
    model = ResidualKCEF(exposure=2, random_state=0).fit(X[:2500], y[:2500])
    assert model.resolution_ == 1
    assert model.score(X[2500:], y[2500:]) > truth.logpmf(y)[2500:].mean() - 0.015


def test_a_bent_rate_is_learned():
    X, events, rng = policies(3000)
    mean = 3 * events * np.exp(np.sin(3 * X["age"]))
    model = AutoCDE(exposure="years", random_state=0).fit(X, rng.poisson(mean))
    assert np.median(np.abs(model.predict(X) / mean - 1)) < 0.1
    assert model.novelty(X.assign(age=9.0)[:1]) == 1


def test_a_regressor_gives_the_rate():
    X, events, rng = policies(800)
    X, y = X.assign(area=X["area"] == "b").to_numpy(float), rng.poisson(events)
    model = ResidualKCEF(PoissonRegressor(alpha=0), exposure=-1).fit(X, y)
    alone = PoissonRegressor(alpha=0).fit(X[:, :2], y / X[:, 2], X[:, 2])
    assert_allclose(model.predict(X), alone.predict(X[:, :2]) * X[:, 2], rtol=0.005)


def test_rows_without_exposure_say_nothing_and_gaps_are_filled():
    X, events, rng = policies(200)
    y, model = rng.poisson(events), AutoCDE(exposure="years", random_state=0)
    new = [{"age": None, "area": "new", "years": 1.0}]
    expected = model.fit(X, y).predict(new)
    model.fit(pd.concat([X, X.assign(years=0.0)]), np.r_[y, 0 * y])
    assert_allclose(model.predict(new), expected)
    assert 0.7 < expected[0] < 1.6


@pytest.mark.parametrize(
    ("years", "y", "settings", "message"),
    [
        (-1, 0, {}, "'years' .* row 3 it is -1"),
        (np.nan, 0, {}, "'years' .* row 3 it is missing"),
        (0, 2, {}, "exposure of 0, y must be 0, but row 3"),
        (1, -2, {}, "not negative, but row 3"),
        (1, 0, {"support": (0, 9)}, "no upper bound"),
        (1, 0, {"atoms": [1]}, "only 0 can be an atom"),
        (1, 0, {"exposure": "days"}, "No column 'days'"),
    ],
)
def test_what_cannot_accrue_is_refused(years, y, settings, message):
    X, values = policies(30)[0], np.arange(30.0) % 3
    X.loc[3, "years"], values[3] = years, y
    with pytest.raises(ValueError, match=message):
        AutoCDE(**{"exposure": "years"} | settings).fit(X, values)


def test_a_bad_exposure_is_refused_in_new_rows_too():
    with pytest.raises(ValueError, match="row 0 it is -2"):
        skcde.predict_distribution(
            fitted("counts"), {"age": 0, "area": "a", "years": -2}
        )


@pytest.mark.parametrize(
    ("shape", "law"),
    [
        (CountShape(), stats.poisson(6)),
        (CountShape(frailty=0.5), stats.nbinom(2, 0.25)),
        (CountShape(dispersion=0.38), stats.binom(10, 0.6)),
    ],
)
def test_the_shapes_of_counts_are_scipys(shape, law):
    k, mean = np.arange(30.0), np.array([6.0])
    assert_allclose(np.exp(shape.log_pmf(k, mean)), law.pmf(k), atol=1e-6)
    assert_allclose(shape.tail(k, mean, above=True), law.sf(k), atol=1e-6)
    assert_allclose(shape.variance(mean), law.var(), rtol=1e-6)


@pytest.mark.parametrize("events", [0.01, 2.0, 300.0])
def test_the_gammas_of_an_amount_have_its_moments(events):
    shape, rows = AmountShape(0.2, 0.3, 0.5, 1.5, 2.0), np.array([[[7.0]], [[events]]])
    logs, shapes, scales = shape.gammas(*rows)[:, 0]
    chances, means = np.exp(logs), shapes * scales
    assert chances.sum() + np.exp(shape.log_zero(rows[1])).item() == pytest.approx(1)
    assert chances @ means == pytest.approx(7)
    variance = chances @ (means * (means + scales)) - 49
    assert variance == pytest.approx(shape.variance(*rows).item())


def test_counts_that_come_in_lumps_keep_their_chance_of_zero():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 2, (1000, 1))
    orders = rng.poisson(0.5 * years[:, 0])
    model = AutoCDE(exposure=0, random_state=0)
    model.fit(years, orders + rng.binomial(8 * orders, 0.5))
    dist = model.predict_distribution([[0], [0.02], [1], [4]])
    assert_allclose(dist.pmf(0), np.exp([0, -0.01, -0.5, -2]), atol=0.04)
    assert np.isfinite(dist.skew()).all()


def test_a_fold_without_claims_does_no_harm():
    X, events, rng = policies(300)
    y = amounts(rng, events) * (np.arange(300) > 110)
    model = AutoCDE(exposure="years", cv=TimeSeriesSplit(5), random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), 0.2)


def test_recalibration_leaves_no_claim_without_exposure():
    X, events, rng = policies(200)
    model = skcde.ConformalRegion(FrozenEstimator(fitted("counts")))
    idle, year = model.fit(X, rng.poisson(2 * events)).predict(
        X[:2].assign(years=[0, 1])
    )
    assert idle == 0 and year > 1.4 * events[1] / X["years"][1]
