"""`skcde.adapt` through pipelines and searches, against transforming by hand."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

import skcde
from skcde.model_selection import FewShotSplit

rng = np.random.default_rng(0)
TASK = np.repeat(np.arange(8), 25)
FRAME = pd.DataFrame(
    {
        "price": rng.normal(50, 9, 200),
        "shop": [f"shop {task}" for task in TASK],
        "day": rng.choice(["work", "rest", "feast"], 200),
    }
)
y = TASK % 3 + FRAME["price"].to_numpy() / 9 + rng.normal(size=200)
OLD, NEW, y_old, y_new = FRAME[:175], FRAME[175:], y[:175], y[175:]
FEATURES = NEW.drop(columns="shop")
# Four new shops in no order, of which the last has none of the first 30 rows.
SHOP = np.r_[rng.integers(3, size=30), rng.integers(4, size=30)]
MANY = FRAME[:60].assign(shop=[f"new {-shop}" for shop in SHOP])


def one_call_each(model, y=y[:60], weights=None):
    logs, features = np.empty(60), MANY.drop(columns="shop")
    for shop in range(4):
        rows = np.flatnonzero(shop == SHOP)
        context = rows[rows < 30]
        if weights is not None:
            context = context[weights[context] > 0]
        own = None if weights is None else weights[context]
        adapted = skcde.adapt(model, features.iloc[context], y[context], own)
        logs[rows] = adapted.log_density(features.iloc[rows], y[rows])
    return logs


def quick(task_column):
    small = {"hidden_layer_sizes": (8,), "n_components": 4, "max_iter": 10}
    return skcde.MetaCDE(task_column, random_state=0, **small)


def columns(remainder="passthrough"):
    return make_column_transformer(
        (StandardScaler(), ["price"]),
        (OneHotEncoder(sparse_output=False), ["day"]),
        remainder=remainder,
    )


@pytest.fixture(scope="module")
def pipeline():
    return make_pipeline(columns(), quick(-1)).fit(OLD, y_old)


@pytest.fixture(scope="module")
def expected(pipeline):
    by_hand = pipeline[0].transform(NEW)[:, :-1]
    return pipeline[-1].adapt(by_hand[:9], y_new[:9]).log_density(by_hand, y_new)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(columns(), quick(-1)),
        make_pipeline(columns(OrdinalEncoder()), quick(-1)),
        make_pipeline(
            columns().set_output(transform="pandas"), quick("remainder__shop")
        ),
        make_pipeline(FunctionTransformer(), make_pipeline(columns(), quick(4))),
        GridSearchCV(
            make_pipeline(columns(), quick(-1)),
            {"metacde__alpha": ["auto"]},
            cv=GroupKFold(2),
        ),
    ],
    ids=["passed through", "encoded", "named", "nested", "search"],
)
def test_raw_columns_with_or_without_the_task(model, expected):
    groups = {"groups": TASK[:175]} if isinstance(model, GridSearchCV) else {}
    model = FrozenEstimator(model.fit(OLD, y_old, **groups))
    for context in NEW, FEATURES:
        adapted = skcde.adapt(model, context[:9], y_new[:9])
        for rows in NEW, FEATURES:
            assert_allclose(adapted.log_density(rows, y_new), expected)
    adapted = skcde.adapt(model, MANY[:30], y[:30])
    assert_allclose(adapted.log_density(MANY, y[:60]), one_call_each(model))


@pytest.mark.parametrize("task_column", [1, None])
def test_arrays_and_a_bare_meta_learner(task_column):
    X = np.c_[FRAME["price"], TASK, np.arange(200) % 2]
    features = X if task_column is None else X[:, [0, 2]]
    bare = quick(task_column).fit(X[:175], y_old)
    expected = bare.adapt(features[175:], y_new).log_density(features, y)
    scaled = make_pipeline(StandardScaler(), quick(task_column)).fit(X[:175], y_old)
    for model in bare, scaled:
        for rows in X, features:
            logs = skcde.adapt(model, rows[175:], y_new).log_density(rows, y)
            assert_allclose(logs, expected, atol=1e-4)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_many_tasks_with_weights_atoms_and_a_far_task(make):
    model = quick("shop").set_params(atoms=[0]).fit(FRAME, y * (y > 5))
    targets = (y[:60] + 50 * (SHOP == 1)) * (y[:60] > 5)
    weights = np.linspace(1, 3, 30) * (SHOP[:30] != 2)
    context, rows = (make(part.to_dict("list")) for part in (MANY[:30], MANY))
    adapted = pickle.loads(
        pickle.dumps(skcde.adapt(model, context, targets[:30], weights))
    )
    expected = one_call_each(model, targets, weights)
    assert_allclose(adapted.log_density(rows, targets), expected)
    assert sorted(adapted.tasks_) == ["new -1", "new 0"]


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("step", [None, FunctionTransformer(lambda X: X[:, [0, 1, 1]])])
def test_many_tasks_in_a_matrix_whose_task_column_may_be_untraceable(make, step):
    X = np.c_[TASK, FRAME["price"]]
    model = make_pipeline(step, quick(0)).fit(X, y)
    logs = skcde.adapt(model, make(X[::5]), y[::5]).log_density(make(X), y)
    alone = skcde.adapt(model, X[25:50:5], y[25:50:5]).log_density(X[25:50], y[25:50])
    assert_allclose(logs[25:50], alone)


def test_many_tasks_need_their_column_until_refitted_on_one(pipeline, expected):
    adapted = skcde.adapt(pipeline, MANY, y[:60])
    with pytest.raises(ValueError, match="4 tasks, so X needs the task column"):
        adapted.predict(FEATURES)
    assert_allclose(
        adapted.fit(NEW[:9], y_new[:9]).log_density(FEATURES, y_new), expected
    )


def test_polars_and_no_rows(pipeline):
    frame = pl.DataFrame(FRAME.to_dict("list"))
    bare = quick("shop").fit(frame, y)
    features, by_hand = frame.drop("shop"), pipeline[0].transform(FRAME)[:, :-1]
    for model, rows, meta, inputs in [
        (bare, features, bare, features),
        (bare, frame, bare, features),
        (pipeline, FRAME, pipeline[-1], by_hand),
    ]:
        logs = skcde.adapt(model, rows[:0], []).log_density(rows[:9], y[:9])
        assert np.isfinite(logs).all()
        assert_allclose(logs, meta.adapt(inputs[:0], []).log_density(inputs[:9], y[:9]))


def test_the_result_is_an_ordinary_separate_estimator(expected):
    model = make_pipeline(columns(), quick(-1)).fit(OLD, y_old)
    adapted = skcde.adapt(model, FEATURES[:9], y_new[:9])
    model.fit(OLD.assign(price=-OLD["price"]), y_old)
    adapted = pickle.loads(pickle.dumps(adapted))
    assert b"skcde._adapt" not in pickle.dumps(adapted)
    assert_allclose(skcde.log_density(adapted, NEW, y_new), expected)
    assert_allclose(skcde.predict_distribution(adapted, NEW).logpdf(y_new), expected)
    scorer = skcde.metrics.get_scorer("log_likelihood")
    assert scorer(adapted, NEW, y_new) == pytest.approx(expected.mean())
    models = {"adapted": adapted, "alone": skcde.EpsilonKDE()}
    result = skcde.compare(
        models, FRAME, y, groups=TASK, cv=FewShotSplit(12), verbose=False
    )
    for name in models:
        assert np.isfinite(result.scores[name]["log_likelihood"]).sum() == 8


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.drop(columns="day"), r"lacks \['day'\]"),
        (FEATURES.assign(size=1), r"unknown \['size'\]"),
        (FEATURES[["day", "price"]], "another order"),
        (np.ones((25, 1)), "1 column"),
        (NEW.assign(shop=["a"] * 24 + [None]), "missing labels"),
    ],
)
def test_wrong_columns_are_named(pipeline, rows, message):
    with pytest.raises(ValueError, match=message):
        skcde.adapt(pipeline, rows, y_new)


@pytest.mark.parametrize("is_last_step", [False, True])
def test_new_tasks_leave_a_regions_calibration_behind(pipeline, expected, is_last_step):
    inner = pipeline[-1] if is_last_step else pipeline
    model = region = skcde.ConformalRegion(FrozenEstimator(inner))
    if is_last_step:
        model = make_pipeline(FrozenEstimator(pipeline[0]), region)
    model.fit(OLD, y_old + 2)
    assert region.recalibration_ is not None
    adapted = skcde.adapt(model, FEATURES[:9], y_new[:9])
    assert_allclose(adapted.log_density(FEATURES, y_new), expected)
    again = skcde.ConformalRegion(FrozenEstimator(adapted)).fit(NEW[9:], y_new[9:])
    assert again.contains(NEW[9:], y_new[9:], 0.8).sum() == 14

    scorer = skcde.metrics.get_scorer("log_likelihood")
    assert scorer(model, NEW, y_new) == pytest.approx(pipeline.score(NEW, y_new))
    assert scorer(model, OLD, y_old) == pytest.approx(model.score(OLD, y_old))


def test_only_a_fitted_meta_learner_adapts():
    with pytest.raises(TypeError, match="LSCDE is not a meta-learner"):
        skcde.adapt(skcde.LSCDE(), NEW, y_new)
    with pytest.raises(NotFittedError):
        skcde.adapt(quick(0), NEW, y_new)
