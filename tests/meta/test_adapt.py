"""`skcde.adapt` through pipelines and searches, against transforming by hand."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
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
        (FRAME[160:185], "one task.*shop 6"),
    ],
)
def test_wrong_columns_are_named(pipeline, rows, message):
    with pytest.raises(ValueError, match=message):
        skcde.adapt(pipeline, rows, y_new)


def test_only_a_fitted_meta_learner_adapts():
    with pytest.raises(TypeError, match="LSCDE is not a meta-learner"):
        skcde.adapt(skcde.LSCDE(), NEW, y_new)
    with pytest.raises(NotFittedError):
        skcde.adapt(quick(0), NEW, y_new)
