"""StackedCDE and StatisticRegressor."""

import numpy as np
import pytest
from estimators import noisy_sine
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skcde import EpsilonKDE, StackedCDE, StatisticRegressor, predict_distribution

NEAR = EpsilonKDE(epsilon=0.7, bandwidth=0.3, min_neighbors=5)
FAR = EpsilonKDE(epsilon=99, bandwidth=0.6)


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks use discrete targets.
@parametrize_with_checks(
    [StackedCDE([("near", NEAR), ("far", FAR)]), StatisticRegressor(NEAR, "mean")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_distribution_is_the_mixture_of_unlike_members():
    X, t = noisy_sine(200)
    y = 1e-7 * np.exp(t)
    logs = TransformedTargetRegressor(NEAR, func=np.log, inverse_func=np.exp)
    members = [("logs", logs), ("pca", make_pipeline(PCA(1), FAR)), ("off", "drop")]
    model = StackedCDE([*members, ("box", clone(NEAR).set_params(support=(0, 1e-5)))])
    dist = model.fit(X, y).predict_distribution(X[:5])
    parts = [predict_distribution(member, X[:5]) for member in model.estimators_]
    for method, value in ("pdf", y[:5]), ("cdf", y[:5]), ("sf", 3e-7):
        each = [getattr(part, method)(value) for part in parts]
        assert_allclose(getattr(dist, method)(value), model.weights_ @ each, rtol=1e-6)
    assert_allclose(dist.mean(), model.weights_ @ [part.mean() for part in parts])
    assert_allclose(dist.cdf(dist.ppf(0.2)), 0.2)
    assert stats.kstest(dist[0].sample(1000, 0)[0], dist[0].cdf).pvalue > 0.001


def test_members_share_the_kind_of_y_or_are_refused():
    X, t = noisy_sine(300)
    y = np.round(6 + 2 * t).clip(0) * (X[:, 1] > -0.5)
    auto = clone(NEAR).set_params(resolution="auto", atoms="auto")
    model = StackedCDE([("far", FAR), ("auto", auto)]).fit(X, y)
    assert (model.resolution_, model.atoms_.tolist()) == (1, [0])
    dist, k = model.predict_distribution(X[:1]), np.arange(-200, 200)
    each = [member.predict_distribution(X[:1]).pmf(k) for member in model.estimators_]
    assert_allclose(dist.pmf(k), model.weights_ @ each, atol=1e-12)
    assert dist.median() == k[np.searchsorted(np.cumsum(dist.pmf(k)), 0.5)]
    with pytest.raises(ValueError, match="must agree"):
        clone(model).set_params(far__resolution=1).fit(X, y)


def test_nested_parameters_can_be_searched():
    grid = {"near__bandwidth": [0.3, 30]}
    search = GridSearchCV(StackedCDE([("near", NEAR), ("far", FAR)], cv=2), grid, cv=2)
    assert search.fit(*noisy_sine(200)).best_params_ == {"near__bandwidth": 0.3}


def test_a_statistic_is_explained_by_partial_dependence():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 1))
    y = rng.normal(0, 1 + 2 * X[:, 0])
    fitted = FrozenEstimator(EpsilonKDE(epsilon=0.3, bandwidth=0.1).fit(X, y))
    options = {"percentiles": (0.25, 0.75), "grid_resolution": 2}
    for statistic, factor in ("std", 1), (0.9, 1.28), (lambda d: d.tail_mean(0.5), 0.8):
        model = StatisticRegressor(fitted, statistic).fit(X, y)
        curve = partial_dependence(model, X[:50], [0], **options)
        assert_allclose(curve.average[0], factor * (1 + 2 * curve.grid_values[0]), 0.15)
