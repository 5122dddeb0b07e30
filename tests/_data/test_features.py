"""Raw tables: text, categories, gaps and sparse matrices."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import CONDITIONAL, each, hasty, noisy_sine
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import KFold

import skcde
from skcde._data._effects import Levels, level_effects


def shops(n, seed=0):
    rng = np.random.default_rng(seed)
    town, size = rng.integers(3, size=n), rng.normal(size=n)
    is_secret, is_open = rng.random(n) < 0.2, rng.random(n) < 0.5
    frame = pd.DataFrame(
        {
            "town": np.array(["Ayr", "Bath", "Cork"])[town],
            "size": np.where(is_secret, np.nan, size),
            "open": is_open,
            "staff": pd.array(np.where(rng.random(n) < 0.1, None, town), "Int64"),
            "brand": pd.Categorical(rng.choice(["a", "b", None], n)),
        }
    )
    return frame, 5 * town + np.where(is_secret, 4, size) + rng.normal(0, 0.3, n)


@each(CONDITIONAL)
def test_the_frame_libraries_give_the_same_numbers(cls):
    frame, y = shops(60)
    expected = hasty(cls).fit(frame, y).log_density(frame, y)
    for table in pl.from_pandas(frame), pa.Table.from_pandas(frame):
        model = hasty(cls).fit(table, y)
        assert_array_equal(model.log_density(table, y), expected)
    assert_array_equal(model.log_density(frame, y), expected)


def test_categories_and_gaps_carry_information():
    frame, y = shops(1000)
    model = skcde.ResidualKCEF(random_state=0).fit(frame[:600], y[:600])
    assert model.score(frame[600:], y[600:]) > -stats.norm(0, 0.3).entropy() - 0.1


@pytest.mark.parametrize("cls", [skcde.ResidualKCEF, skcde.EpsilonKDE])
def test_a_new_category_or_gap_is_as_wide_as_not_knowing_it(cls):
    frame, y = shops(400)
    frame = frame[["town"]].assign(
        size=y - 5 * (frame["town"].map(len) == 4) - 5 * (frame["town"] == "Cork")
    )
    model = cls(random_state=0).fit(frame, y)
    new = pd.DataFrame({"town": ["Ayr", "Oslo", None, "Ayr"], "size": [0, 0, 0, None]})
    dist = model.predict_distribution(new)
    known, unseen, gap, no_size = dist.interval(0.9)
    assert np.ptp(known) < 3
    assert unseen[0] < 0.5 and unseen[1] > 9.5 and np.ptp(no_size) > 4
    assert_allclose(gap, unseen)
    assert np.isfinite(dist.logpdf(3.0)).all()


def test_a_rows_own_y_does_not_reach_its_codes():
    rng = np.random.default_rng(0)
    level = rng.integers(30, size=600)
    x = rng.normal(size=(600, 1))
    y = rng.normal(level % 3 + (level % 2) * x[:, 0], 0.2 + (level % 5 == 0))
    folds = list(KFold(5).split(y))

    def codes(y):
        rows = Levels(level, 30, np.ones(600), folds)
        return np.array([e.by_row for e in level_effects(rows, y[:, None], x)])

    moved = y + 2 * (np.arange(600) == 0)
    changes = np.abs(codes(moved) - codes(y))
    assert len(changes) == 3
    assert (changes[:, 0] < 0.1 * changes.max(1)).all()


def test_an_id_neither_leaks_nor_takes_memory():
    X, y = noisy_sine(6000)
    frame = pd.DataFrame({"x": X[:, 0], "id": [f"row {i}" for i in range(6000)]})
    tracemalloc.start()
    model = skcde.EpsilonKDE(epsilon=0.1, bandwidth=0.2, min_neighbors=30).fit(
        frame[:5000], y[:5000]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    plain = skcde.EpsilonKDE(epsilon=0.1, bandwidth=0.2, min_neighbors=30).fit(
        X[:5000, :1], y[:5000]
    )
    assert_allclose(
        model.score(frame[5000:], y[5000:]), plain.score(X[5000:, :1], y[5000:])
    )


def test_many_levels_are_encoded_by_their_effects():
    rng = np.random.default_rng(0)
    level = rng.integers(100, size=3000)
    truth = stats.norm(rng.normal(0, 2, 100)[level], 1)
    X, y = pd.DataFrame({"school": level.astype(str)}), truth.rvs(random_state=0)
    model = skcde.ResidualKCEF(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > truth.logpdf(y)[2000:].mean() - 0.08
    assert model.predict_distribution(pd.DataFrame({"school": ["new"]})).std() > 1.8


def test_sparse_and_object_arrays_are_read_as_dense_ones():
    X, y = noisy_sine()
    X[X < 0] = 0
    expected = skcde.EpsilonKDE().fit(X, y).log_density(X, y)
    for table in (
        sparse.csr_array(X),
        sparse.coo_matrix(X),
        X.astype(object),
        X.astype(str),
    ):
        assert_allclose(
            skcde.EpsilonKDE().fit(table, y).log_density(table, y), expected
        )


def test_a_very_wide_sparse_matrix_keeps_its_fullest_columns():
    X, y = noisy_sine()
    wide = sparse.hstack([sparse.csr_array((80, 10**6)), sparse.csr_array(X)])
    with pytest.warns(UserWarning, match="TruncatedSVD"):
        model = skcde.EpsilonKDE().fit(wide, y)
    assert_allclose(model.score(wide, y), skcde.EpsilonKDE().fit(X, y).score(X, y))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)
def test_errors_name_the_column(convert):
    frame, y = shops(40)
    model = skcde.EpsilonKDE().fit(convert(frame), y)
    for bad, message in [
        (frame.assign(size=pd.Timestamp("2020-01-01")), r"'size'.*dates.*not in fit"),
        (frame.assign(size=np.inf), r"'size'.*infinity"),
        (frame.assign(size="big"), r"'size'.*'big'"),
        (frame.drop(columns="open"), "open"),
        (frame[frame.columns[[1, 0, 2, 3, 4]]], r"'size', 'town'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(convert(bad))
