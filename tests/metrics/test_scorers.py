import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcde import EpsilonKDE, compare
from skcde.base import DensityEstimator
from skcde.metrics import get_scorer, score_matching_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 2)) * [0.1, 30] + [5, 0]
y = rng.normal(size=120)
Z = (X - X.mean(0)) / X.std(0)


class StandardNormal:
    def logpdf(self, X):
        return norm.logpdf(X).sum(1)


class Gaussian(DensityEstimator):
    def _fit(self, X):
        return StandardNormal()


class Staircase(Gaussian):
    def _fit(self, X):
        return self

    def logpdf(self, X):
        return norm.logpdf(X.round(2)).sum(1)


class GradientOnly(Gaussian):
    def _fit(self, X):
        return None

    def grad_log_density(self, X):
        return -self._inputs(X) / self.x_units_.scale


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "log_likelihood",
        "neg_crps",
        "neg_cde_loss",
        "neg_score_matching_loss",
        "neg_coverage_error",
    ],
)
def test_a_search_through_a_pipeline_finds_the_sensible_bandwidth(name, routing):
    pipeline = make_pipeline(StandardScaler(), EpsilonKDE(epsilon=9))
    grid = {"epsilonkde__bandwidth": [0.5, 100]}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, grid, scoring=get_scorer(name), cv=2).fit(X, y)
        assert np.isfinite(get_scorer(name)(search, X, y))
    assert search.best_params_ == {"epsilonkde__bandwidth": 0.5}


def test_narrower_intervals_score_higher():
    narrow, wide = (EpsilonKDE(epsilon=1, bandwidth=b).fit(X, y) for b in (0.1, 1))
    scorer = get_scorer("neg_interval_width")
    assert scorer(wide, X, y) < scorer(narrow, X, y) < 0


def test_a_scaler_does_not_change_an_unconditional_likelihood():
    models = {"bare": Gaussian(), "scaled": make_pipeline(StandardScaler(), Gaussian())}
    result = compare(models, X, verbose=False)
    for scores in result.scores.values():
        assert scores["log_likelihood"] == approx(cross_val_score(Gaussian(), X))


@pytest.mark.parametrize("library", [None, "pandas", "polars"])
@pytest.mark.parametrize(
    "model", [Gaussian(), GradientOnly(), make_pipeline(StandardScaler(), Gaussian())]
)
@pytest.mark.filterwarnings("error")
def test_unconditional_score_matching_loss(model, library):
    table = X
    if library:
        table = pytest.importorskip(library).DataFrame({"a": X[:, 0], "b": X[:, 1]})
    expected = ((Z**2 / 2 - 1) / X.var(0)).sum(1).mean()
    assert score_matching_loss(model.fit(table), table) == approx(expected, rel=1e-5)


def test_scikit_learns_kde_is_scored_by_its_mean_not_its_sum():
    [scores] = compare(KernelDensity(), Z, verbose=False).scores.values()
    assert scores["log_likelihood"] == approx(cross_val_score(KernelDensity(), Z) / 24)


def test_score_matching_refuses_a_density_with_jumps():
    with pytest.raises(ValueError, match="smooth"):
        score_matching_loss(Staircase().fit(X), X)
