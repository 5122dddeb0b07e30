"""Weights, order, groups and time, for every estimator."""

import numpy as np
import pytest
from estimators import ALL, data_for, each, hasty, noisy_sine
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import skcde
from skcde.metrics import get_scorer

QUICK = skcde.EpsilonKDE(epsilon=1, bandwidth=0.4, min_neighbors=5)


class Spy(skcde.EpsilonKDE):
    """Keeps the datasets that it is fitted on."""

    seen = []

    def __init__(self, cv=None):
        super().__init__(epsilon=1, bandwidth=0.4)
        self.cv = cv

    def _fit(self, data):
        self.seen.append(data)
        return super()._fit(data)


def clusters(n, seed=0, size=10):
    rng = np.random.default_rng(seed)
    centre, effect, group = (
        rng.normal(size=(n, 2)),
        rng.normal(size=n),
        np.arange(n).repeat(size),
    )
    X = centre[group] + 0.02 * rng.normal(size=(size * n, 2))
    return X, X[:, 0] + effect[group] + 0.1 * rng.normal(size=size * n), group


def coverage(model, X, y):
    pairs = zip(model.predict_region(X), y, strict=True)
    return np.mean([((r[:, 0] <= v) & (v <= r[:, 1])).any() for r, v in pairs])


@each(ALL)
@pytest.mark.filterwarnings("ignore:.*rows are distinct")
def test_order_repeats_and_the_scale_of_weights_change_nothing(cls):
    model, rng = hasty(cls), np.random.default_rng(0)
    data, counts = data_for(model, *noisy_sine(30)), rng.integers(4, size=30)
    expected = model.fit(*data, sample_weight=0.37 * counts).log_density(*data)
    rows = rng.permutation(np.arange(30).repeat(counts))
    model.fit(*(part[rows] for part in data))
    assert_allclose(model.log_density(*data), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "row 1"),
        ([1, np.nan, 1], "NaN"),
        ([0, 0, 0], "zero"),
        ([1], "shape"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    for model in QUICK, skcde.ConformalRegion(QUICK):
        with pytest.raises(ValueError, match=f"(?s)sample_weight.*{message}"):
            model.fit(*noisy_sine(3), sample_weight=weights)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_arrive_through_pipelines_and_searches(routing):
    (X, y), w = noisy_sine(), np.random.default_rng(0).exponential(size=80)
    expected = skcde.EpsilonKDE(epsilon=1, bandwidth=0.4).fit(X, y, w).log_density(X, y)
    with config_context(enable_metadata_routing=routing):
        model = skcde.EpsilonKDE(epsilon=1)
        if routing:
            model.set_fit_request(sample_weight=True)
        pipeline = Pipeline([("same", FunctionTransformer()), ("density", model)])
        grid, scorer = {"density__bandwidth": [0.4]}, get_scorer("neg_crps")
        search = GridSearchCV(pipeline, grid, scoring=scorer, cv=2)
        search.fit(
            X, y, **{"sample_weight" if routing else "density__sample_weight": w}
        )
    assert_allclose(skcde.log_density(search, X, y), expected)


def test_routing_asks_for_groups_by_default_but_not_for_weights():
    (X, y, groups), w = clusters(8), np.linspace(1, 9, 80)
    with config_context(enable_metadata_routing=True):
        cross_val_score(QUICK, X, y, cv=GroupKFold(2), params={"groups": groups})
        model = skcde.EpsilonKDE(epsilon=1, bandwidth=1)
        assert model.get_metadata_routing().fit.requests["groups"] is True
        model.set_score_request(sample_weight=True)
        with pytest.raises(ValueError, match="set_fit_request"):
            cross_val_score(model, X, y, cv=2, params={"sample_weight": w})
        model.set_fit_request(sample_weight=False)
        scores = cross_val_score(model, X, y, cv=2, params={"sample_weight": w})
    assert_allclose(scores[0], model.fit(X[40:], y[40:]).score(X[:40], y[:40], w[:40]))


def test_compare_weighs_fits_and_scores():
    (X, y), w = noisy_sine(), np.random.default_rng(0).exponential(size=80)
    result = skcde.compare({"m": QUICK}, X, y, cv=2, sample_weight=w, verbose=False)
    expected = QUICK.fit(X[40:], y[40:], w[40:]).score(X[:40], y[:40], w[:40])
    assert_allclose(result.scores["m"]["log_likelihood"][0], expected)


def test_inner_folds_keep_groups_whole_also_under_compare():
    X, y, groups = clusters(20)
    Spy.seen.clear()
    pipeline = Pipeline([("same", FunctionTransformer()), ("spy", Spy())])
    skcde.compare([pipeline], X, y, cv=2, groups=groups.astype(str), verbose=False)
    assert len(Spy.seen) == 2
    for data in Spy.seen:
        rng = np.random.RandomState(0)
        for train, test in data.folds(rng, 1000) + data.partition(rng):
            assert len(train) and len(test)
            assert not set(data.X[train, 0].round(9)) & set(data.X[test, 0].round(9))
            assert not set(data.groups[train]) & set(data.groups[test])
        assert sorted(np.bincount(data.groups)) == [10] * 10


def test_a_splitter_reads_the_rows_in_the_users_order():
    X, y, groups = clusters(6)
    Spy(TimeSeriesSplit(3)).fit(X, y)
    data = Spy.seen[-1]
    assert [(data.rows[a].max(), data.rows[b].min()) for a, b in data.splits] == [
        (14, 15),
        (29, 30),
        (44, 45),
    ]
    with pytest.raises(ValueError, match="GroupKFold"):
        Spy(KFold(2, shuffle=True, random_state=0)).fit(X, y, groups=groups)


def test_conformal_regions_cover_new_groups():
    X_new, y_new, _ = clusters(200, seed=99, size=1)
    narrow = skcde.EpsilonKDE(epsilon=0.1, bandwidth=0.1)
    plain, grouped = [], []
    for seed in range(8):
        X, y, groups = clusters(60, seed)
        model = skcde.ConformalRegion(narrow, random_state=0)
        plain.append(coverage(model.fit(X, y), X_new, y_new))
        grouped.append(coverage(model.fit(X, y, groups=groups), X_new, y_new))
    assert np.mean(plain) < 0.5
    assert 0.86 < np.mean(grouped) < 0.98


def test_conformal_weights_cover_the_population_that_they_describe():
    rng = np.random.default_rng(0)
    is_wide = np.r_[rng.random(3000) < 0.1, rng.random(1000) < 0.5]
    X, y = rng.normal(size=(4000, 1)), rng.normal(0, 1 + 4 * is_wide)
    model = skcde.ConformalRegion(
        skcde.LSCDE(bandwidth=1, alpha=0.1, n_components=50),
        calibration_size=0.7,
        random_state=0,
    )
    test = X[3000:], y[3000:]
    assert coverage(model.fit(X[:3000], y[:3000]), *test) < 0.75
    assert (
        0.86
        < coverage(model.fit(X[:3000], y[:3000], 1 + 8 * is_wide[:3000]), *test)
        < 0.94
    )


def test_conformal_regions_calibrate_on_forecast_errors():
    t = np.arange(330.0)[:, None]
    y = t[:, 0] / 10 + np.random.default_rng(0).normal(size=330)
    inner = skcde.EpsilonKDE(epsilon=0.1, bandwidth=0.2)
    plain, ordered = (
        skcde.ConformalRegion(inner, cv=cv, random_state=0).fit(t[:300], y[:300])
        for cv in (None, TimeSeriesSplit(5))
    )
    assert (
        coverage(plain, t[300:], y[300:]) < 0.8 <= coverage(ordered, t[300:], y[300:])
    )


def test_a_conformal_estimator_gets_y_with_its_index():
    pd = pytest.importorskip("pandas")
    X, y = noisy_sine()
    Spy.seen.clear()
    skcde.ConformalRegion(Spy()).fit(pd.DataFrame(X), pd.Series(y))
    assert Spy.seen[0].user_X.index.equals(Spy.seen[0].user_y.index)
