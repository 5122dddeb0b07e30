"""Equal rows count as rows, and no rule drops what held-out rows can confirm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit

from skcde import (
    AutoCDE,
    ConformalRegion,
    DensityChain,
    EpsilonKDE,
    ResidualKCEF,
    metrics,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*looks discrete")
POSITIVE = {"support": (0, np.inf), "random_state": 0}
either = pytest.mark.parametrize("cls", [ResidualKCEF, EpsilonKDE])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@either
def test_many_equal_rows_among_continuous_ones(rng, cls):
    is_active = rng.random(500) < 0.5
    X = (is_active * rng.lognormal(2, 0.5, 500))[:, None]
    model = cls(atoms="auto", **POSITIVE).fit(X, is_active * rng.gamma(5, 4, 500))
    assert_allclose(model.predict([[0], [8]]), [0, 20], atol=2)


@either
@pytest.mark.parametrize("as_weights", [False, True])
def test_a_balanced_design_with_one_outcome_in_each_cell(cls, as_weights):
    X, y = pd.DataFrame({"plan": list("abcd")}), np.array([3, 0, 5, 1])
    rows = np.arange(4).repeat(1 if as_weights else 50)
    model = cls(resolution=1, **POSITIVE)
    model.fit(X.iloc[rows], y[rows], np.full(len(rows), 50 if as_weights else 1))
    assert model.predict_distribution(X).pmf(y).min() > 0.9


def test_whole_weights_on_continuous_rows_give_no_row_away(rng):
    X, noise = rng.normal(size=(2, 700, 1))
    y, weights = (X + noise).ravel(), rng.integers(1, 6, 200)
    model = ResidualKCEF(random_state=0).fit(X[:200], y[:200], weights)
    assert model.score(X[200:], y[200:]) > -1.52  # Truly -1.42.


def test_a_table_of_counts_keeps_its_links():
    table = pd.DataFrame({"sex": list("ffmm"), "survived": [True, False] * 2})
    chain = DensityChain(random_state=0).fit(table, sample_weight=[340, 130, 370, 1360])
    shares = np.array([340, 130, 370, 1360]) / 2200
    assert_allclose(np.exp(chain.log_density(table)), shares, atol=0.01)


def test_equal_rows_calibrate_as_the_rows_they_are(rng):
    x = rng.uniform(1, 5, 400) * (np.arange(400) >= 120)
    y, kde = rng.normal(x, x > 0), EpsilonKDE(epsilon=0.3, bandwidth=0.3)
    region = ConformalRegion(kde, random_state=0).fit(x[:, None], y)
    assert region.n_effective_ == pytest.approx(100)


def test_a_few_uneven_values_are_all_that_is_drawn(rng):
    X, values = rng.normal(size=(200, 1)), np.log([1.0, 2, 3, 7])
    y = values[np.searchsorted([-1, 0, 1], X[:, 0])]
    model = AutoCDE(effort=0.1, random_state=0).fit(X, y)
    assert_allclose(model.atoms_, values)
    laws = model.predict_distribution([[-1.5], [-0.5], [0.5], [1.5]])
    assert laws.pmf(values).min() > 0.9
    assert_allclose(laws[0].pmf(values).sum(), 1 - 1 / 201)


def test_chance_ties_are_no_atoms(rng):
    kde = EpsilonKDE(epsilon=1, bandwidth=1, resolution="auto", atoms="auto")
    for y in rng.normal(0, 2, (30, 100)).round(1):
        assert not len(kde.fit(np.arange(100)[:, None], y).atoms_)


@either
def test_a_rare_event_keeps_its_many_categories(rng, cls):
    region = rng.integers(80, size=2400)
    X = pd.DataFrame({"region": [f"r{i}" for i in region]})
    has_claim = rng.random(2400) < np.where(region < 8, 0.3, 0.01)
    model = cls(atoms=[0], **POSITIVE).fit(X, has_claim * rng.lognormal(size=2400))
    risks = model.predict_distribution(X).sf(0)
    assert risks[region < 8].mean() == pytest.approx(has_claim[region < 8].mean(), 0.3)
    assert 0.004 < risks[region >= 8].mean() < 0.02


@pytest.mark.parametrize("n_levels", [13, 70])
def test_a_category_that_only_sets_a_slope(rng, n_levels):
    shop, x = rng.integers(n_levels, size=1200), rng.normal(size=1200)
    mean = rng.normal(0, 2, n_levels)[shop] * x
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "x": x})
    model = ResidualKCEF(random_state=0).fit(X[:1000], rng.normal(mean, 0.3)[:1000])
    assert np.std(model.predict(X[1000:]) - mean[1000:]) < 0.25  # Without it, 2.


def test_a_few_huge_losses_stay_in_the_tail(rng):
    X, y = rng.normal(size=(500, 1)), rng.lognormal(4, 0.3, 500)
    y[:2] = 6e4, 1.5e5
    laws = ResidualKCEF(**POSITIVE).fit(X, y).predict_distribution([[0]])
    assert 0.001 < laws.sf(1e4) < 0.012
    assert laws.mean() == pytest.approx(y.mean(), rel=0.6)


@pytest.mark.parametrize("support", [None, (0, np.inf)])
def test_a_cheap_category_has_its_own_mean_and_spread(rng, support):
    kind, usual = np.arange(240) % 3, np.array([4, 120, 9000])
    X = pd.DataFrame({"kind": np.array(list("abc"))[kind], "x": rng.normal(size=240)})
    model = ResidualKCEF(support=support, random_state=0)
    laws = model.fit(X, usual[kind] * rng.uniform(0.5, 1.5, 240)).predict_distribution(
        X[:3]
    )
    assert_allclose(laws.mean(), usual, rtol=0.15)
    assert_allclose(laws.std(), usual / 12**0.5, rtol=0.5)


def test_rare_counts_have_their_own_spread(rng):
    X = rng.normal(size=(1500, 2))
    y = rng.poisson(0.07 * np.exp(0.5 * X[:, 0]))
    laws = ResidualKCEF(resolution=1, **POSITIVE).fit(X, y).predict_distribution(X[:60])
    assert np.sqrt(laws.var().mean()) == pytest.approx(y.std(), rel=0.15)


@either
def test_a_new_gap_is_filled_from_the_other_columns(rng, cls):
    level = rng.normal(size=400)
    X = level[:, None] + rng.normal(0, 0.1, (400, 3))
    y = X.sum(1) + rng.normal(0, 0.3, 400)
    model = cls(random_state=0).fit(X[:300], y[:300])
    holed = np.where([True, False, False], np.nan, X[300:])
    assert model.score(holed, y[300:]) > model.score(X[300:], y[300:]) - 0.15
    assert metrics.interval_coverage(y[300:], model.predict_distribution(holed)) > 0.8


def test_a_heap_among_three_values_is_an_atom():
    kde = EpsilonKDE(epsilon=1, bandwidth=1, resolution="auto", atoms="auto")
    kde.fit(np.arange(60)[:, None], np.r_[3.7, 1.234, np.zeros(58)])
    assert kde.predict_distribution([[30]]).pmf(0)[0] > 0.9


def test_cv_may_hold_out_only_atoms(rng):
    y = rng.gamma(3, size=100) * (np.arange(100) < 27)
    model = ResidualKCEF(atoms=[0], cv=TimeSeriesSplit(3), random_state=0)
    model.fit(np.arange(100)[:, None], y)
    assert model.predict_distribution([[90]]).pmf(0)[0] > 0.7


def test_no_steps_are_found_that_floats_cannot_resolve():
    kde = EpsilonKDE(epsilon=1, bandwidth=1, resolution="auto", atoms="auto")
    kde.fit(np.arange(8)[:, None], [1.25] * 5 + [0, 3.5, 3.4e38])
    assert kde.resolution_ is None


def test_chance_ties_on_fine_steps_are_no_heaps(rng):
    y = np.abs(rng.normal(1500 * rng.integers(2, size=3000), 150)).round()
    model = ResidualKCEF(resolution=1, random_state=0)
    X = np.zeros((1500, 1))
    logs = np.log((stats.halfnorm.pdf(y, 0, 150) + stats.norm.pdf(y, 1500, 150)) / 2)
    assert model.fit(X, y[:1500]).score(X, y[1500:]) > logs[1500:].mean() - 0.05
