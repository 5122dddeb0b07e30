import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skcde import EpsilonKDE
from skcde.metrics import calibration_table

X = np.arange(400.0)[:, None] % 40
NORMAL = EpsilonKDE(epsilon=0.001, bandwidth=0.1).fit(X[:40], X[:40, 0])
DIST = NORMAL.predict_distribution(X)
Y = DIST.sample(random_state=0)[:, 0]


def test_a_bad_segment_stands_out():
    shop = pd.Series(["good"] * 300 + ["bad"] * 90 + [None] * 10, 7 + np.arange(400))
    y = Y + 3 * (shop == "bad").to_numpy()
    table = calibration_table(y, DIST, by=shop)
    assert table["rows"].tolist() == [90, 300, 10]
    bad, errors = table.loc["bad"], (y - DIST.mean())[300:390]
    assert_allclose(bad["observed"], y[300:390].mean())
    assert_allclose(bad["observed"] - bad["predicted"], errors.mean())
    assert_allclose(bad["observed_se"], errors.std(ddof=1) / np.sqrt(90))
    assert bad["coverage"] < 0.3 and table.loc["good", "coverage"] > 0.85


@pytest.mark.parametrize("by", [None, X[:, 0], pl.Series(X[:, 0]), list(X[:, 0])])
def test_numbers_are_cut_into_deciles(by):
    table = calibration_table(Y, DIST, by)
    assert table["rows"].tolist() == [40] * 10
    assert_allclose(table["predicted"], np.arange(1.5, 40, 4), atol=0.05)


def test_segments_must_match_the_rows():
    with pytest.raises(ValueError, match="one value for each of the 400 rows"):
        calibration_table(Y, DIST, by="shop")


def test_a_heap_is_a_segment_of_its_own_and_days_are_cut():
    table = calibration_table(Y, DIST, np.r_[np.zeros(360), 1:39, np.inf, np.nan])
    assert table["rows"].tolist() == [360, 39, 1]
    days = pd.date_range("2024-01-01", periods=400).date
    assert calibration_table(Y, DIST, days)["rows"].tolist() == [40] * 10
