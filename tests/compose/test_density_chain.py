"""DensityChain's factorisation, graph and sampling."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

from skcde import EpsilonKDE
from skcde.compose import DensityChain

TRUTH = stats.multivariate_normal([0, 10, -5], [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 4]])
X = TRUTH.rvs(400, random_state=0)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
QUICK = EpsilonKDE(epsilon=0.3, bandwidth=0.2)


@pytest.fixture(scope="module")
def chain():
    return DensityChain(random_state=0).fit(X)


def test_the_default_is_near_the_true_density(chain):
    new = TRUTH.rvs(500, random_state=1)
    assert -0.05 < TRUTH.logpdf(new).mean() - chain.score(new) < 0.12


def test_shares_add_up_and_point_at_the_odd_column(chain):
    rows = [[1, 11, -5], [1, 8.5, -5], [1, 11, 6]]
    shares = chain.log_density_by_column(rows)
    assert_allclose(shares.sum(1), chain.log_density(rows))
    assert (shares[1:] - shares[0]).argmin(1).tolist() == [1, 2]


def test_the_density_integrates_to_one():
    chain = DensityChain(QUICK).fit(X[:100, :2])
    a, b = np.linspace(-6, 6, 121), np.linspace(4, 16, 121)
    grid = np.stack(np.meshgrid(a, b), -1).reshape(-1, 2)
    assert np.exp(chain.log_density(grid)).sum() * 0.01 == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        ("full", [[], [0], [0, 1]]),
        ("markov", [[], [0], [1]]),
        ({"a": ["c", 1], 1: "c"}, [[1, 2], [2], []]),
        ({}, [[], [], []]),
    ],
)
def test_parents(parents, expected):
    assert DensityChain(QUICK, parents).fit(FRAME).parents_ == expected


def test_a_child_is_sampled_after_a_parent_to_its_right():
    draws = DensityChain(QUICK, {0: [1]}).fit(X).sample(2000, random_state=0)
    assert_allclose(draws.mean(0), TRUTH.mean, atol=0.3)
    assert_allclose(np.corrcoef(draws.T)[0], [1, 0.87, 0], atol=0.07)


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": ["b"], "b": ["a"]}, "cycle, 'a' -> 'b' -> 'a'"),
        ({"c": ["c"]}, "cycle, 'c' -> 'c'"),
        ({"a": ["d"]}, "mentions 'd'"),
        ({3: [0]}, "mentions 3"),
        ("tree", "'parents' parameter"),
    ],
)
def test_a_bad_graph_is_explained(parents, message):
    with pytest.raises(ValueError, match=message):
        DensityChain(QUICK, parents).fit(FRAME)


def test_a_plain_regressor_is_refused():
    with pytest.raises(ValueError, match="'estimator' parameter"):
        DensityChain(LinearRegression()).fit(X)


def test_the_factors_support_is_in_the_users_units():
    positive = EpsilonKDE(epsilon=1, bandwidth=0.5, support=(0, np.inf))
    chain = DensityChain(positive).fit(np.abs(X))
    assert chain.sample(500, random_state=0).min() >= 0
    assert chain.log_density([[-0.1, 10, 5]]) == -np.inf
    with pytest.raises(ValueError, match="column 'a' of X"):
        chain.fit(FRAME)


def test_parallel_factors_give_the_same_numbers():
    fits = [DensityChain(n_jobs=n, random_state=0) for n in (1, 2)]
    with parallel_config("threading"):
        scores = [fit.fit(X[:40, :2]).score(X[40:, :2]) for fit in fits]
    assert scores[0] == scores[1]


def test_a_constant_column_may_lie_on_a_bound():
    X = np.column_stack([np.random.default_rng(0).exponential(size=50), np.zeros(50)])
    with pytest.warns(UserWarning, match="looks discrete"):
        chain = DensityChain(EpsilonKDE(support=(0, np.inf))).fit(X)
    assert chain.sample(100, random_state=0).min() >= 0
