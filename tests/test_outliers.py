"""OutlierDetector flags its share of new inliers, and judges no row by its own fit."""

import pickle

import numpy as np
import pytest
from estimators import hasty
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skcde import DensityChain, EpsilonKDE, NystromKEF, OutlierDetector

NARROW = KernelDensity(bandwidth=0.05)


def normal(n, d=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks' tables are tiny.
@parametrize_with_checks([OutlierDetector(KernelDensity())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "n", "d", "copies"),
    [
        (NARROW, 200, 5, 1),
        (NARROW, 200, 5, 2),
        (GaussianMixture(), 100, 30, 1),
        (GaussianMixture(), 19, 2, 1),
    ],
    ids=["narrow kernels", "every row twice", "many columns", "few rows"],
)
def test_an_overfitted_estimator_flags_its_share_of_new_rows(estimator, n, d, copies):
    tables = (normal(n, d, seed).repeat(copies, 0) for seed in range(20))
    new = normal(500, d, seed=99)
    rates = [flagged(OutlierDetector(estimator).fit(X), new) for X in tables]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.02)


def test_the_threshold_is_that_of_the_true_density():
    detector = OutlierDetector(GaussianMixture(), 0.1).fit(normal(5000))
    expected = -np.log(2 * np.pi) - stats.chi2.isf(0.1, 2) / 2
    assert detector.offset_ == pytest.approx(expected, abs=0.1)


def test_a_training_row_cannot_vouch_for_itself():
    X = np.r_[normal(98), [[8, 8], [8, 8]]]
    assert clone(NARROW).fit(X).score_samples(X)[-1] > 0
    detector = OutlierDetector(NARROW)
    labels = detector.fit_predict(X)
    assert labels[-1] == -1
    assert np.sum(labels == -1) == 5
    assert_array_equal(detector.predict(X[::-3].tolist()), labels[::-3])


def test_fits_repeat_in_any_order_of_the_rows():
    X, new = normal(100), normal(10, seed=1)
    a, b = (OutlierDetector(NARROW).fit(rows) for rows in (X, X[::-1]))
    assert a.offset_ == pytest.approx(b.offset_)
    assert_allclose(a.score_samples(new), b.score_samples(new))
    a, b = (OutlierDetector(GaussianMixture(6)).fit(X) for _ in range(2))
    assert_array_equal(a.score_samples(new), b.score_samples(new))
    assert a.estimator.random_state is None


def test_equal_rows_get_one_label_and_common_values_are_not_flagged():
    values = np.arange(5.0)[:, None]
    detector = OutlierDetector(NARROW).fit(values.repeat([120, 50, 20, 6, 4], 0))
    assert detector.predict([*values, [9]]).tolist() == [1, 1, 1, -1, -1, -1]
    even = values.repeat(40, 0)
    assert flagged(detector.fit(even), even) == 0


@pytest.mark.parametrize("routing", [False, True])
def test_groups_set_the_threshold_for_new_groups(routing):
    groups = np.arange(1000) // 5
    X, new = normal(200)[groups] + 0.01 * normal(1000, seed=1), normal(1000, seed=2)
    detector = OutlierDetector(NARROW)
    assert flagged(detector.fit(X), new) > 0.5
    with config_context(enable_metadata_routing=routing):
        detector.fit_predict(X, groups=groups)
    assert flagged(detector, new) == pytest.approx(0.05, abs=0.03)


@pytest.mark.parametrize(
    "estimator",
    [
        hasty(NystromKEF),
        hasty(DensityChain),
        PCA(1),
        make_pipeline(StandardScaler(copy=False), PCA(2), KernelDensity()),
        GridSearchCV(GaussianMixture(), {"n_components": [1, 2]}, cv=2),
        FrozenEstimator(GaussianMixture().fit(normal(50, seed=5))),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_estimator_of_x_will_do(estimator):
    X, new = normal(60), np.array([[0.0, 0.0], [6.0, -6.0]])
    detector = OutlierDetector(estimator)
    assert np.sum(detector.fit_predict(X) == -1) == 3
    assert detector.predict(new).tolist() == [1, -1]
    assert_array_equal(X, normal(60))
    assert new[1, 0] == 6


def test_a_scalers_jacobian_is_counted():
    X, new = 50 * normal(60), 50 * normal(5, seed=1)
    plain = GaussianMixture(reg_covar=0)
    a, b = (
        OutlierDetector(e).fit(X)
        for e in (plain, make_pipeline(StandardScaler(), plain))
    )
    assert_allclose(a.decision_function(new), b.decision_function(new))
    assert_allclose(a.score_samples(X), b.score_samples(X))


@pytest.mark.filterwarnings("error")
def test_the_default_takes_a_raw_frame_and_pickles():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    rng = np.random.default_rng(0)
    shift = rng.choice(["day", "night"], 100)
    load = rng.poisson(np.where(shift == "day", 80, 20))
    table = pd.DataFrame({"shift": shift, "load": load})
    table.loc[:2, "shift"] = table.loc[3:5, "load"] = None
    detector = OutlierDetector().fit(table)
    new = pd.DataFrame(
        {"shift": ["day", None, "night", "dusk", "day"], "load": [80, 20, 80, 50, -1]}
    )
    blob = pickle.dumps(detector)
    assert b"_outliers" not in blob
    for model in detector, pickle.loads(blob):
        assert model.predict(new).tolist() == [1, 1, -1, -1, -1]
    scores = detector.score_samples(table)
    assert_array_equal(detector.score_samples(pl.from_pandas(table[2:9])), scores[2:9])
    with pytest.raises(ValueError, match="same order"):
        detector.predict(new[["load", "shift"]])


@pytest.mark.parametrize(
    "values", [[1.5, 2.5], ["a", "b"], [np.datetime64("2020-01-01", "s")] * 2, []]
)
def test_a_column_that_is_almost_all_gaps_is_ignored(values):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(normal(40), columns=["a", "b"])
    table.insert(1, "rare", pd.Series(values))
    chain = DensityChain(EpsilonKDE(epsilon=1, bandwidth=0.5))
    with pytest.warns(UserWarning, match=r"\['rare'\] of X have too few values"):
        detector = OutlierDetector(chain).fit(table)
    assert detector.ignored_columns_ == [1]
    assert np.sum(detector.predict(table) == -1) == 2
    new = table.assign(a=table["a"] + 0.1)
    expected = detector.estimator_.log_density(new[["a", "b"]])
    assert_allclose(detector.score_samples(new), expected)


def test_zero_density_is_flagged_and_can_be_ranked():
    X = normal(100)
    with pytest.warns(UserWarning, match=r"zero density to \d+ of 100"):
        detector = OutlierDetector(KernelDensity(kernel="tophat", bandwidth=0.3)).fit(X)
    decisions = detector.decision_function([[0, 0], [9, 9]])
    assert decisions[1] < 0 <= decisions[0] < 10
    assert roc_auc_score([1, 0], decisions) == 1


def test_too_few_rows_for_the_share_are_warned_of():
    with pytest.warns(UserWarning, match="needs 19 rows and there are 3"):
        assert (OutlierDetector(KernelDensity()).fit_predict(normal(3)) == 1).all()


class Broken(KernelDensity):
    def score_samples(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("estimator", "X", "error", "message"),
    [
        (EpsilonKDE(), normal(30), TypeError, r"p\(y \| x\).*DensityChain"),
        (make_pipeline(EpsilonKDE()), normal(30), TypeError, r"p\(y \| x\)"),
        (LinearRegression(), normal(30), TypeError, "log density"),
        (IsolationForest(), normal(30), TypeError, "log density"),
        (None, np.ones((30, 2)), ValueError, "1 distinct"),
        (None, np.ones((0, 2)), ValueError, "0 sample"),
        (GaussianMixture(9), normal(10), ValueError, "to 8 of the 10 rows"),
        (Broken(), normal(30), ValueError, "Broken gave NaN"),
        (
            KernelDensity(kernel="tophat", bandwidth=1e-6),
            normal(30),
            ValueError,
            "every held-out row",
        ),
    ],
)
def test_bad_input(estimator, X, error, message):
    detector = OutlierDetector(estimator)
    with pytest.raises(error, match=message):
        detector.fit(X)
    assert not hasattr(detector, "n_features_in_")
