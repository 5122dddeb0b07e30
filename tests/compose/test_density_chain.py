"""DensityChain's factorisation, graph and sampling."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
    # NumPy 2.1.0 rounds differently on another thread, by 1e-8 after the fit.
    assert_allclose(*scores, rtol=1e-7)


def test_a_constant_column_may_lie_on_a_bound():
    X = np.column_stack([np.random.default_rng(0).exponential(size=50), np.zeros(50)])
    with pytest.warns(UserWarning, match="looks discrete"):
        chain = DensityChain(EpsilonKDE(support=(0, np.inf))).fit(X)
    assert chain.sample(100, random_state=0).min() >= 0


def test_rows_that_agree_in_the_first_columns_are_no_copies():
    rng = np.random.default_rng(0)
    visits = rng.normal(size=(80, 2)).repeat(5, axis=0)
    X = rng.permutation(np.c_[visits, rng.normal(size=400)])
    chain = DensityChain(parents={1: [0]}, random_state=0).fit(X[:350])
    # Without the other rows of its visit, the second value has at best -1.42.
    assert chain.log_density_by_column(X[350:])[:, 1].mean() > 0


def test_a_gap_is_marginalised_out(chain):
    new = TRUTH.rvs(30, random_state=2)
    holed = np.where([True, False, False], np.nan, new)
    truth = stats.multivariate_normal(TRUTH.mean[1:], TRUTH.cov[1:, 1:]).logpdf(
        new[:, 1:]
    )
    assert np.abs(chain.log_density(holed) - truth).mean() < 0.2
    grid = np.linspace(-6, 6, 601)
    whole = np.exp(chain.log_density(np.c_[grid, np.tile(new[0, 1:], (601, 1))]))
    assert_allclose(chain.log_density(holed[:1]), np.log(whole.sum() * 0.02), atol=0.02)
    assert chain.log_density_by_column(holed)[:, 0].tolist() == [0] * 30


def test_a_later_column_conditions_the_earlier_one(chain):
    draws = chain.sample(500, random_state=0, given={1: 11.0})
    assert (draws[:, 1] == 11).all() and len(np.unique(draws[:, 0])) == 500
    assert_allclose([draws[:, 0].mean(), draws[:, 0].std()], [0.9, 0.44], atol=0.1)
    assert_allclose(chain.impute([[np.nan, 11.0, -5.0]]), [[0.9, 11, -5]], atol=0.1)


def loans(n, seed=0):
    rng = np.random.default_rng(seed)
    is_fixed = rng.random(n) < 0.3
    amount = rng.lognormal(6 + is_fixed, 0.4)
    return pd.DataFrame(
        {
            "job": pd.Categorical(
                np.where(is_fixed, "fixed", "other"), ["other", "fixed"], True
            ),
            "children": pd.array(rng.poisson(1 + 2 * is_fixed), "Int64"),
            "amount": np.where(rng.random(n) < 0.7, amount.round(-2), amount.round()),
            "late": rng.random(n) < np.where(is_fixed, 0.1, 0.6),
        }
    )


@pytest.fixture(scope="module")
def mixed():
    frame = loans(1200)
    frame.loc[::9, "children"] = None
    return DensityChain(infer_types=True, random_state=0).fit(frame)


def test_samples_keep_types_signs_steps_and_heaps(mixed):
    draws = mixed.sample(3000, random_state=0, as_frame=True)
    assert draws.dtypes.equals(loans(1).dtypes)
    assert draws["children"].min() == 0 <= draws["amount"].min()
    assert not (draws["amount"] % 1).any()
    assert_allclose((draws["amount"] % 100 == 0).mean(), 0.7, atol=0.06)
    means = draws.groupby("job", observed=True)[["children", "late"]].mean()
    assert_allclose(means.to_numpy(float), [[1, 0.6], [3, 0.1]], atol=0.1, rtol=0.08)


def test_the_probabilities_of_a_heaped_column_sum_to_one(mixed):
    rows = loans(1).loc[[0] * 5000].assign(amount=np.arange(5000.0))
    assert_allclose(np.exp(mixed.log_density_by_column(rows)[:, 2]).sum(), 1, atol=5e-3)


def test_a_condition_on_a_mixed_law(mixed):
    draws = mixed.sample(600, random_state=0, given={"late": True}, as_frame=True)
    assert_allclose((draws["job"] == "fixed").mean(), 0.03 / 0.45, atol=0.04)
    for given in {"job": "pilot"}, {"children": 1.5}, {"children": -1}:
        with pytest.raises(ValueError, match="impossible"):
            mixed.sample(5, given=given)


def test_a_condition_with_few_effective_draws_says_so():
    x = np.random.default_rng(0).normal(size=(300, 1))
    sharp = EpsilonKDE(epsilon=0.01, bandwidth=0.002)
    chain = DensityChain({1: sharp, 0: QUICK}).fit(np.hstack([x, x]))
    with pytest.warns(UserWarning, match="effective draws"):
        chain.sample(2000, random_state=0, given={1: x[0, 0]})


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)
def test_impute_changes_only_the_gaps_of_the_users_kind_of_table(convert):
    frame = loans(200).astype({"job": str, "children": "Int32"})
    chain = DensityChain(EpsilonKDE(), infer_types=True).fit(convert(frame))
    holed = frame[:6].assign(amount=[1500, 200, 300, np.nan, 400, 500.0])
    holed.loc[:1, "children"], holed.loc[:1, "late"] = [4, 0], [False, True]
    holed.loc[:1, "job"], holed.loc[2, "children"] = None, None
    table = convert(holed)
    results = chain.impute(table), chain.sample(3, as_frame=True)
    for result in results:
        assert type(result) is type(table)
        assert nw.from_native(result).schema == nw.from_native(table).schema
    filled = nw.from_native(results[0]).to_pandas()
    assert filled["job"][:2].tolist() == ["fixed", "other"]
    assert not filled.isna().any(axis=None)
    assert ((filled == holed) | holed.isna()).all(axis=None)


def test_an_end_is_never_before_its_start():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 50, 300)
    X = np.c_[start, start + rng.poisson(1.0, 300)]
    chain = DensityChain(EpsilonKDE(), infer_types=True, random_state=0).fit(X)
    lengths = np.diff(chain.sample(2000, random_state=0))
    assert lengths.min() == 0
    assert_allclose((lengths == 0).mean(), np.exp(-1), atol=0.07)
    ends = np.c_[np.full(100, 20), np.arange(100)]
    masses = np.exp(chain.log_density_by_column(ends)[:, 1])
    assert not masses[:20].any()
    assert_allclose(masses.sum(), 1, atol=1e-3)


def test_a_total_and_its_excess_both_keep_their_round_values():
    rng = np.random.default_rng(0)
    loan = rng.integers(20, 120, 900)
    price = loan + rng.uniform(0, 40, 900)
    is_round = rng.random(900) < 0.5
    price = np.where(is_round, np.ceil(price / 10) * 10, np.ceil(price - loan) + loan)
    chain = DensityChain(infer_types=True, random_state=0).fit(np.c_[loan, price])
    grid = np.c_[np.full(300, 43.0), np.arange(300)]
    masses = np.exp(chain.log_density_by_column(grid)[:, 1])
    assert not masses[:43].any()
    assert 0.35 < masses[::10].sum() < 0.6  # Truly 0.55; from the excess alone, 0.1.
    assert_allclose(masses.sum(), 1, atol=2e-3)
    draws = chain.sample(4000, random_state=0, given={0: 43})[:, 1].astype(int)
    shares = np.bincount(draws, minlength=300)[:300] / 4000
    assert_allclose(shares.cumsum(), masses.cumsum(), atol=0.025)


def test_a_preference_for_round_ages_is_kept():
    rng = np.random.default_rng(0)
    age = rng.normal(40, 8, (3000, 1)).round()
    age = np.where(rng.random(age.shape) < 0.22, (age / 5).round() * 5, age)
    draws = DensityChain(infer_types=True, random_state=0).fit(age).sample(3000, 0)
    assert_allclose((draws % 5 == 0).mean(), 0.22 + 0.78 / 5, atol=0.04)


def uneven_table(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    ranks = np.searchsorted([-1, 0, 1], x + rng.normal(size=n))
    return np.column_stack([x, np.log([1.0, 2, 3, 7])[ranks]]), ranks


def test_a_few_uneven_values_keep_their_known_probabilities():
    (table, _), (new, ranks) = uneven_table(400, 0), uneven_table(500, 1)
    chain, values = DensityChain(infer_types=True, random_state=0), set(table[:, 1])
    assert set(chain.fit(table).sample(2000, random_state=0)[:, 1]) == values
    edges = np.array([-np.inf, -1, 0, 1, np.inf])
    truth = np.diff(stats.norm.cdf(edges[[ranks, ranks + 1]] - new[:, 0]), axis=0)
    found = chain.log_density_by_column(new.astype(np.float32))[:, 1]
    assert_allclose(found.mean(), np.log(truth).mean(), atol=0.05)
    logs = chain.log_density_by_column([[0.3, value] for value in [*values, 0.5]])[:, 1]
    assert_allclose(np.exp(logs[:-1]).sum(), 1, rtol=1e-6)
    assert -30 < logs[-1] < -20
    assert chain.impute([[3.0, np.nan]])[0][1] == np.log(7)
    with pytest.raises(ValueError, match="impossible"):
        chain.sample(given={1: 0.5})


@pytest.mark.parametrize("how", ["groups", "sample_weight"])
def test_values_of_one_group_or_one_row_are_no_levels(how):
    rng = np.random.default_rng(0)
    groups = np.arange(15).repeat(6 if how == "groups" else 1)
    table = np.c_[rng.normal(size=15)[groups], rng.normal(size=len(groups))]
    chain = DensityChain(QUICK, infer_types=True)
    chain.fit(table, **{how: groups if how == "groups" else groups + 5})
    assert len(set(chain.sample(200, random_state=0)[:, 0])) > 100
