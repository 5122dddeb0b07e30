import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from skcde import ConformalRegion, EpsilonKDE, compare


def two_modes(n, rng):
    x = rng.uniform(0, 1, n)
    return x[:, None], rng.choice([-1, 1], n) * (1 + x) + rng.normal(0, 0.1 + 0.1 * x)


def covered(regions, y):
    pairs = zip(regions, y, strict=True)
    return np.array([((r[:, 0] <= v) & (v <= r[:, 1])).any() for r, v in pairs])


def normal(mean, scale, **options):
    """Return a frozen model that predicts N(mean, scale^2) for any x up to 1."""
    model = EpsilonKDE(epsilon=1e-3, bandwidth=1, **options)
    return FrozenEstimator(model.fit([[0], [99]], [mean, mean - 2 * scale]))


def sensible():
    model = EpsilonKDE(epsilon=1e-3, bandwidth=0.15, min_neighbors=8)
    return FrozenEstimator(model.fit(*two_modes(100, np.random.default_rng(1))))


MODELS = {"sensible": sensible, "wrong": lambda: normal(5.0, 0.01)}


@parametrize_with_checks([ConformalRegion(EpsilonKDE(epsilon=2.0, bandwidth=0.5))])
@pytest.mark.filterwarnings("ignore:.*looks discrete")
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", MODELS)
def test_coverage_over_200_repeats(name):
    rng, model, shares = np.random.default_rng(0), MODELS[name](), []
    for _ in range(200):
        conformal = ConformalRegion(model).fit(*two_modes(19, rng))
        X, y = two_modes(10, rng)
        shares.append(covered(conformal.predict_region(X, 0.9), y).mean())
    assert np.mean(shares) == approx(0.9, abs=3 * np.std(shares) / np.sqrt(200))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("coverage", "count"), [(0.1, 4), (0.5, 20), (0.9, 36)])
def test_regions_hold_exactly_the_conforming_calibration_rows(name, coverage, count):
    X, y = two_modes(39, np.random.default_rng(0))
    regions = ConformalRegion(MODELS[name]()).fit(X, y).predict_region(X, coverage)
    assert covered(regions, y).sum() == count


def test_a_normal_model_gives_the_classical_residual_interval():
    X, y = two_modes(99, np.random.default_rng(0))
    reach = np.sort(np.abs(y - 0.5))[89]
    [region] = ConformalRegion(normal(0.5, 0.1)).fit(X, y).predict_region([[0.3]])
    assert region == approx(np.array([[0.5 - reach, 0.5 + reach]]), abs=1e-6)


def test_regions_are_disjoint_and_nested():
    conformal = ConformalRegion(sensible()).fit(
        *two_modes(99, np.random.default_rng(0))
    )
    X = np.linspace(0, 1, 9)[:, None]
    small, large = (conformal.predict_region(X, c) for c in (0.7, 0.9))
    for inner, outer in zip(small, large, strict=True):
        assert (np.diff(outer.ravel()) > 0).all()
        assert covered([outer] * inner.size, inner.ravel()).all()


def test_a_region_wraps_round_the_seam():
    model = normal(175.0, 5.0, support=(-180, 180), periodic=True)
    y = (norm.ppf(np.arange(1, 100) / 100, 175, 20) + 180) % 360 - 180
    [region] = ConformalRegion(model).fit(np.zeros((99, 1)), y).predict_region([[0]])
    assert region == approx(175 + 20 * norm.ppf([[0.05, 0.95]]), abs=1e-3)


def test_a_region_stops_at_a_bound():
    model, y = normal(0.2, 0.1, support=(0, np.inf)), np.linspace(0, 9.8, 99)
    [region] = ConformalRegion(model).fit(np.zeros((99, 1)), y).predict_region([[0]])
    assert region == approx(np.array([[0, 8.9]]), abs=1e-6)


def test_too_few_rows_give_the_whole_support():
    conformal = ConformalRegion(sensible()).fit(*two_modes(8, np.random.default_rng(0)))
    with pytest.warns(UserWarning, match="needs 9 calibration rows and there are 8"):
        assert conformal.predict_region([[0.5]])[0].tolist() == [[-np.inf, np.inf]]


def test_a_pipeline_is_fitted_on_the_rows_that_do_not_calibrate():
    pandas = pytest.importorskip("pandas")
    X, y = two_modes(100, np.random.default_rng(0))
    frame = pandas.DataFrame({"x": X[:, 0], "kind": ["a", "b"] * 50})
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), ("passthrough", ["x"])
    )
    conformal = ConformalRegion(make_pipeline(encode, EpsilonKDE()), random_state=0)
    copy = pickle.loads(pickle.dumps(conformal.fit(frame, y)))
    assert len(conformal.conformity_scores_) == 25
    assert len(conformal.estimator_[-1].model_.X) == 75
    np.testing.assert_equal(copy.predict_region(frame), conformal.predict_region(frame))


def test_bad_arguments():
    X, y = two_modes(30, np.random.default_rng(0))
    with pytest.raises(TypeError, match="not a density estimator"):
        ConformalRegion(LinearRegression()).fit(X, y)
    with pytest.raises(ValueError, match="between 0 and 1"):
        ConformalRegion(sensible()).fit(X, y).predict_region(X, 90)


def test_two_modes_need_far_less_length_than_any_interval():
    rng = np.random.default_rng(0)
    conformal = ConformalRegion(EpsilonKDE(), random_state=0).fit(*two_modes(600, rng))
    X, y = two_modes(200, rng)
    regions = conformal.predict_region(X, 0.9)
    # The true quantiles, which are the best that quantile regression can learn.
    interval = 2 * (1 + X + norm.ppf(0.9) * (0.1 + 0.1 * X))
    assert np.mean([np.diff(r).sum() for r in regions]) < 0.6 * interval.mean()
    assert covered(regions, y).mean() > 0.84


def test_compare_reaches_the_density_inside():
    X, y = np.random.default_rng(0).normal(size=(2, 80))
    region = ConformalRegion(EpsilonKDE(), random_state=0)
    result = compare(region, X[:, None], y, cv=[np.split(np.arange(80), 2)])
    expected = region.fit(X[:40, None], y[:40]).score(X[40:, None], y[40:])
    assert result.scores["ConformalRegion"]["log_likelihood"] == approx([expected])
