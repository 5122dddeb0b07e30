"""What scikit-learn, scikit-survival, Arrow, threadpoolctl and numba expect of us."""

import pickle
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numba.core.caching import IndexDataCacheFile
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LinearRegression, RANSACRegressor, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)
from threadpoolctl import threadpool_info, threadpool_limits

import skcde
from skcde import ConformalRegion, EpsilonKDE, ResidualKCEF, StatisticRegressor
from skcde._data import validated_groups
from skcde._runtime import jit, serial_blas
from skcde.base import fit_weighted

RNG = np.random.default_rng(0)
X, WEIGHTS, GROUPS = (
    RNG.normal(size=(100, 2)),
    RNG.uniform(1, 2, 100),
    np.arange(100) // 5,
)
Y = X[:, 0] + RNG.normal(size=100)
FRAME = pd.DataFrame({"age": X[:, 0], "area": ["a", "b"] * 50})


def plain(**settings):
    return EpsilonKDE(epsilon=1, bandwidth=1, **settings)


class Watched(EpsilonKDE):
    def fit(self, X, y, sample_weight=None, groups=None):
        super().fit(X, y, sample_weight, groups)
        self.given_ = sample_weight is not None, groups is not None
        return self


def test_a_row_censored_on_a_step_has_outlived_it():
    life, followed = RNG.geometric(0.2, 1000), RNG.integers(1, 7, 1000)
    y = np.empty(1000, [("event", bool), ("time", float)])
    y["event"], y["time"] = life <= followed, np.minimum(life, followed)
    model = ResidualKCEF(support=(0, np.inf), resolution=1, random_state=0)
    dist = model.fit(np.zeros((1000, 1)), y).predict_distribution([[0]])
    assert dist.sf(6)[0] == pytest.approx(0.8**6, abs=0.05)
    outlived = np.array([(False, 3.0)], y.dtype)
    assert_allclose(dist.logpdf(outlived), dist.logsf(3))
    assert_allclose(skcde.metrics.log_likelihood(outlived, dist), dist.logsf(3))
    assert skcde.metrics.pit_values(outlived, dist) >= dist.cdf(3)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_search_in_a_wrapper_hands_on_weights_and_groups(routing, scoring):
    steps = Pipeline([("scale", StandardScaler()), ("model", plain())])
    grid = {"model": [Watched(epsilon=1, bandwidth=1)]}
    search = GridSearchCV(
        steps, grid, scoring=scoring, cv=GroupKFold(2), error_score="raise"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        model = StatisticRegressor(search, 0.5).fit(X, Y, WEIGHTS, GROUPS)
        assert sklearn.get_config()["enable_metadata_routing"] == routing
    assert model.estimator_.best_estimator_[-1].given_ == (True, True)
    assert search.scoring == scoring


def test_a_plain_scorer_gets_the_weights_through_a_pipeline():
    seen = []

    def scorer(model, X, y, sample_weight=None):
        seen.append(sample_weight is not None)
        return 0.0

    search = GridSearchCV(make_pipeline(plain()), {}, scoring=scorer, cv=2)
    StatisticRegressor(search, 0.5).fit(X, Y, WEIGHTS)
    assert seen == [True, True]


@pytest.mark.parametrize(
    "regressor",
    [
        LassoCV(cv=GroupKFold(3)),
        RidgeCV(),
        GridSearchCV(
            AdaBoostRegressor(LinearRegression(), n_estimators=1), {}, cv=GroupKFold(2)
        ),
        RANSACRegressor(residual_threshold=99),
        AdaBoostRegressor(LinearRegression(), n_estimators=3, random_state=0),
        BaggingRegressor(n_estimators=20, random_state=0),
        StackingRegressor([("line", LinearRegression())], cv=2),
        make_pipeline(StandardScaler(), KNeighborsRegressor(60)),
        TransformedTargetRegressor(transformer=StandardScaler()),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_weights_count_whatever_a_regressor_takes(regressor):
    is_heavy = np.arange(100) % 2 == 0
    model = sklearn.clone(regressor)
    fit_weighted(model, 0 * X, 1.0 * is_heavy + 0.01 * Y, 1 + 8.0 * is_heavy, GROUPS)
    assert model.predict(0 * X[:1])[0] > 0.7


def test_a_refusal_of_weights_stands():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Watched(epsilon=1, bandwidth=1).set_fit_request(sample_weight=False)
    assert fit_weighted(model, X, Y, WEIGHTS).given_ == (False, False)


def test_a_weighted_comparison_takes_a_gaussian_mixture():
    result = skcde.compare([GaussianMixture()], X, sample_weight=WEIGHTS, verbose=False)
    assert result.best == "GaussianMixture"


@pytest.mark.filterwarnings("error:The groups parameter is ignored")
def test_delegates_see_the_callers_order():
    in_order = []

    class Splitter(TimeSeriesSplit):
        def split(self, X, y=None, groups=None):
            in_order.append((np.diff(np.asarray(X, float)[:, 0]) >= 0).all())
            return super().split(X, y, groups)

    t = np.arange(100.0)[:, None] ** 1.1
    search = GridSearchCV(KNeighborsRegressor(), {}, cv=Splitter(2))
    ResidualKCEF(search).fit(t, Y)
    skcde.DensityChain({0: plain(), 1: ResidualKCEF(cv=Splitter(2))}).fit(np.c_[t, Y])
    assert len(in_order) > 6 and all(in_order)


@pytest.mark.parametrize(
    "labels",
    [
        ["1.1", "1.10", "1.1", "2"],
        pd.Series([f"894450010219830400{k}" for k in (1, 2, 1, 3)]),
        [2**70, 2**70 + 1, 2**70, 2**71],
        [True, 1.5, 1, "1"],
    ],
)
def test_groups_compare_exactly(labels):
    assert_array_equal(validated_groups(labels, 4), [0, 1, 0, 2])


@pytest.mark.parametrize(
    "model", [ResidualKCEF(), EpsilonKDE(epsilon=0.1, bandwidth=0.1)]
)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["01", "04", "2A"], [1, 4]),
        (["01", "04", "2A"], [1.0, 4.0]),
        (["TRUE", "FALSE", "maybe"], [True, False]),
        ([True, False, "maybe"], [1, 0]),
        ([1, 0, 2], [True, False]),
        ([1, 2, 3], ["01", "02"]),
        ([float(np.float32(x)) for x in (0.1, 0.2, 0.3)], [0.1, 0.2]),
    ],
)
def test_a_category_is_matched_when_its_type_changes(model, old, new):
    codes = pd.DataFrame({"code": pd.Categorical(np.array(old * 30, object))})
    model.fit(codes, 10 * (np.arange(90) % 3) + 0.1 * Y[:90])
    assert_allclose(model.predict(pd.DataFrame({"code": new})), [0, 10], atol=0.5)


def test_a_number_that_two_codes_spell_is_refused():
    model = plain().fit(pd.DataFrame({"code": ["01", "1", "2A", "1"] * 25}), Y)
    with pytest.raises(ValueError, match=r"'code' .* any of \['01', '1'\]"):
        model.predict(pd.DataFrame({"code": [1]}))


def test_arrows_long_integers_and_string_views_are_read():
    big, text = 2**60 + 2**50 * np.arange(100), list(FRAME["area"])
    table = pa.table({"big": big, "text": pa.array(text, pa.string_view())})
    frame, model = (
        pd.DataFrame({"big": big, "text": text}),
        ConformalRegion(plain(), random_state=0),
    )
    assert_allclose(
        model.fit(table, Y).predict(table), model.fit(frame, Y).predict(frame)
    )


def encoded(last):
    columns = make_column_transformer(
        (OneHotEncoder(), ["area"]), remainder="passthrough"
    )
    return make_pipeline(columns, last)


@pytest.mark.parametrize(
    "model",
    [
        plain(),
        ResidualKCEF(encoded(LinearRegression())),
        encoded(plain()),
        GridSearchCV(encoded(plain()), {}, cv=2),
        ConformalRegion(encoded(plain())),
        skcde.StackedCDE([("a", encoded(plain())), ("b", plain())]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_request_is_taken_as_rows(model):
    expected = skcde.predict_distribution(model.fit(FRAME, Y), FRAME[:1]).mean()
    row = {"id": 7, "area": "a", "age": X[0, 0]}
    for request in (
        row,
        [row],
        FRAME.iloc[0],
        [pd.Series(row)],
        FRAME[:1].to_dict("list"),
    ):
        assert_allclose(skcde.predict_distribution(model, request).mean(), expected)
        if type(model).__module__.startswith("skcde"):
            assert_allclose(model.predict(request), expected)
    with pytest.raises(ValueError, match=r"Row 1 of X lacks \['age'\]"):
        skcde.predict_distribution(model, [row, {"area": "a"}])


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (skcde.DensityChain(), ["age", "area"]),
        (skcde.NystromKEF(), ["age"]),
        (
            skcde.OutlierDetector(make_pipeline(StandardScaler(), GaussianMixture())),
            ["age"],
        ),
    ],
)
def test_a_density_of_rows_takes_a_request(model, columns):
    model.fit(FRAME[columns])
    expected = model.score_samples(FRAME[columns][:1])
    assert_allclose(model.score_samples(FRAME.iloc[0].to_dict()), expected)


@pytest.mark.parametrize(
    "transformer",
    [
        QuantileTransformer(n_quantiles=50, output_distribution="normal"),
        QuantileTransformer(n_quantiles=50),
        MinMaxScaler(clip=True),
    ],
)
def test_a_transformer_that_clips_y_is_refused(transformer):
    model = TransformedTargetRegressor(plain(), transformer=transformer).fit(X, Y)
    with pytest.raises(TypeError, match=type(transformer).__name__):
        skcde.log_density(model, X, Y)


def test_a_pipeline_of_transformers_of_y_has_its_jacobian():
    steps = make_pipeline(MaxAbsScaler(), FunctionTransformer(np.log, np.exp))
    model = TransformedTargetRegressor(plain(), transformer=steps).fit(X, np.exp(Y))
    expected = plain().fit(X, Y).log_density(X, Y) - Y
    assert_allclose(skcde.log_density(model, X, np.exp(Y)), expected, atol=1e-4)


def test_a_cosine_kernel_is_refused_where_it_is_not_normalised():
    line, kde = np.linspace(-1, 1, 999)[:, None], KernelDensity(kernel="cosine")
    heights = np.exp(skcde.log_density(kde.fit([[0]]), line))
    assert np.trapezoid(heights, line[:, 0]) == pytest.approx(1, 1e-4)
    with pytest.raises(TypeError, match="cosine"):
        skcde.log_density(kde.fit(X), X)


def test_a_frozen_search_is_never_changed():
    search = GridSearchCV(ResidualKCEF(), {}, cv=2).fit(X, Y)
    ConformalRegion(FrozenEstimator(search), cv=TimeSeriesSplit()).fit(X, Y, WEIGHTS)
    assert search.estimator.cv is None


class Locked(EpsilonKDE):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        super().__setstate__(state)
        self.lock = threading.Lock()


def test_a_subclass_decides_what_is_pickled():
    model = Locked().fit(X, Y)
    model.lock = threading.Lock()
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(X), model.predict(X))
    assert vars(copy).keys() == vars(model).keys()


def test_blas_gets_its_threads_back_from_whoever_leaves_last():
    def limits():
        return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

    def aside(function):
        thread = threading.Thread(target=function)
        thread.start()
        return thread

    def second():
        with serial_blas():
            entered.set()
            left.wait(30)

    entered, left = threading.Event(), threading.Event()
    usual = max(limits())
    aside(lambda: threadpool_limits(2, "blas")).join()
    before = limits()
    with serial_blas():
        other = aside(second)
        entered.wait(30)
    left.set()
    other.join()
    after = limits()
    aside(lambda: threadpool_limits(usual, "blas")).join()
    assert after == before


def test_a_cache_that_cannot_be_written_is_skipped(monkeypatch):
    tries = []

    def full(*arguments):
        tries.append(arguments)
        raise OSError("No space left on device")

    def doubled(x):
        return 2 * x

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert jit(doubled)(2) == 4 and tries


def test_a_warning_of_ties_names_the_value_and_only_what_was_not_passed():
    y = pd.Series(np.where(Y > 0, Y, 0), name="claims")
    with pytest.warns(UserWarning, match=r"\['claims'\].* such as 0,") as caught:
        plain(resolution="auto").fit(X, y)
    assert "atoms=" in str(caught[0].message)
    assert "resolution" not in str(caught[0].message)


def test_a_meta_learner_takes_requests_and_matches_its_tasks_labels():
    table = pd.DataFrame({"task": [f"0{k % 5}" for k in range(100)], "x": X[:, 0]})
    y = Y + 5 * (np.arange(100) % 5)
    model = skcde.MetaCDE(task_column="task", max_iter=3, random_state=0).fit(table, y)
    for each in model, skcde.adapt(model, table.to_dict("records"), y):
        assert_allclose(
            each.predict({"x": X[4, 0], "task": 4}), each.predict(table[4:5])
        )
    for one in (
        model.adapt({"x": X[::5, 0]}, y[::5]),
        skcde.adapt(model, table[::5], y[::5]),
    ):
        assert_allclose(
            one.predict({"x": 0.5}), one.predict(pd.DataFrame({"x": [0.5]}))
        )


def test_a_request_can_be_imputed_and_drawn():
    chain = skcde.DensityChain().fit(FRAME)
    assert chain.impute({"age": 0.5, "area": None}).loc[0, "area"] in "ab"
    model, row = (
        make_pipeline("passthrough", plain()).fit(FRAME, Y),
        dict(FRAME.iloc[0]),
    )
    assert skcde.plot.DistributionDisplay.from_estimator(model, row).ax_.lines


def test_a_logged_y_has_its_mode_and_regions_in_the_bulk():
    model = TransformedTargetRegressor(EpsilonKDE(), func=np.log, inverse_func=np.exp)
    y = np.exp(0.3 * X[:, 1])
    dist = skcde.predict_distribution(model.fit(X[:, :1], y), [[0]])
    assert 0.7 < dist.mode()[0] < 1.2
    assert_allclose(dist.hdr(0.9)[0], [[0.55, 1.55]], atol=0.2)
    assert ConformalRegion(model).fit(X[:, :1], y).contains([[0]], [1.0])
