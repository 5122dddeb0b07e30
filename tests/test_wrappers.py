import numpy as np
import pytest
from estimators import hasty, noisy_sine
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import cumulative_simpson
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import BayesianGaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline

import skcde

X, y = noisy_sine()
X = X * [30, 0.2] + 5


def test_any_nesting_is_unwrapped():
    inner = GridSearchCV(skcde.EpsilonKDE(), {"epsilon": [0.5, 1.0]}, cv=2)
    steps = make_pipeline(PCA(1), "passthrough")
    model = FrozenEstimator(make_pipeline(steps, make_pipeline(inner)).fit(X, y))
    expected = inner.best_estimator_.log_density(steps[0].transform(X), y)
    assert_allclose(skcde.log_density(model, X, y), expected)
    assert_allclose(skcde.predict_distribution(model, X).logpdf(y), expected)


@pytest.mark.parametrize("name", ["Standard", "Robust", "MinMax", "MaxAbs"])
def test_the_jacobian_of_a_scaler_is_added(name):
    scaler = getattr(preprocessing, f"{name}Scaler")()
    model = make_pipeline(scaler, hasty(skcde.KernelExpFamily)).fit(X)
    bare = hasty(skcde.KernelExpFamily).fit(X)
    assert_allclose(skcde.log_density(model, X), bare.log_density(X), atol=1e-6)


@pytest.mark.parametrize("step", [PCA(), preprocessing.MinMaxScaler(clip=True)])
def test_other_steps_before_a_joint_density_are_refused(step):
    model = make_pipeline(step, hasty(skcde.KernelExpFamily)).fit(X)
    with pytest.raises(TypeError, match=type(step).__name__):
        skcde.log_density(model, X)


def test_scikit_learns_own_densities_are_accepted():
    model = KernelDensity().fit(X)
    assert_allclose(skcde.log_density(model, X), model.score_samples(X))


def test_refusals_name_the_cause():
    wrapped = TransformedTargetRegressor(
        skcde.EpsilonKDE(), func=np.abs, inverse_func=np.sign, check_inverse=False
    )
    with pytest.raises(TypeError, match="Jacobian"):
        skcde.log_density(wrapped.fit(X, y), X, y)
    with pytest.raises(TypeError, match="metric='manhattan'"):
        skcde.log_density(KernelDensity(metric="manhattan").fit(X), X)
    with pytest.raises(TypeError, match="not a density estimator"):
        skcde.log_density(IsolationForest(n_estimators=1).fit(X), X)
    with pytest.raises(TypeError, match=r"estimates p\(x\)"):
        skcde.predict_distribution(hasty(skcde.NystromKEF).fit(X), X)
    with pytest.raises(ValueError, match="requires y"):
        skcde.log_density(skcde.EpsilonKDE().fit(X, y), X)
    with pytest.raises(NotFittedError):
        skcde.log_density(GridSearchCV(skcde.EpsilonKDE(), {}), X, y)


def test_a_bayesian_mixture_is_normalised():
    model = BayesianGaussianMixture(
        n_components=3, init_params="random", random_state=0
    )
    model.set_params(max_iter=1000).fit(X)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    expected = sum(w * stats.multivariate_normal(m, c).pdf(X) for w, m, c in parts)
    assert_allclose(skcde.log_density(model, X), np.log(expected))


def test_a_step_that_works_in_place_is_applied_once():
    scores = []
    for copy in True, False:
        scaler = preprocessing.StandardScaler(copy=copy)
        model, rows = (
            make_pipeline(scaler, skcde.EpsilonKDE()).fit(X.copy(), y),
            X.copy(),
        )
        scores += [skcde.log_density(model, rows, y) for _ in range(2)]
    assert_allclose(scores, [scores[0]] * 4)


def test_a_log_target_has_its_jacobian():
    inner = skcde.EpsilonKDE(epsilon=1, bandwidth=0.4).fit(X, y)
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model = make_pipeline("passthrough", model).fit(X, np.exp(y))
    dist, logs = skcde.predict_distribution(model, X), inner.predict_distribution(X)
    assert_allclose(dist.logpdf(np.exp(y)), logs.logpdf(y) - y, atol=1e-6)
    assert_allclose(dist.quantile([0.1, 0.9]), np.exp(logs.quantile([0.1, 0.9])))
    assert_allclose(dist.logsf(np.exp(5.0)), logs.logsf(5.0))
    assert_allclose(
        dist.mean(), logs.expect(lambda t: np.exp(t.clip(max=9))), rtol=2e-3
    )
    assert dist.support.tolist() == [[0, np.inf]]
    assert (dist.logpdf(-1) == -np.inf).all()
    score = skcde.metrics.get_scorer("log_likelihood")(model, X, np.exp(y))
    assert_allclose(score, np.mean(logs.logpdf(y) - y), atol=1e-6)


@pytest.mark.parametrize(
    "transform",
    [
        {"func": np.sqrt, "inverse_func": np.square},
        {"func": np.reciprocal, "inverse_func": np.reciprocal},
        {"func": lambda v: -np.log1p(v), "inverse_func": lambda t: np.expm1(-t)},
        {"transformer": preprocessing.StandardScaler()},
        {"transformer": preprocessing.PowerTransformer("box-cox")},
    ],
    ids=["root", "reciprocal", "falling", "scaler", "box-cox"],
)
def test_any_monotone_transform_gives_a_density(transform):
    model = TransformedTargetRegressor(skcde.EpsilonKDE(bandwidth=0.6), **transform)
    dist = skcde.predict_distribution(model.fit(X, np.exp(y)), X[:1])
    levels = np.linspace(0.001, 0.999, 2001)
    grid = dist.quantile(levels)[0]
    mass = cumulative_simpson(dist.pdf(grid), x=grid, initial=0)
    assert_allclose(mass[::50] - mass[1000], levels[::50] - 0.5, atol=2e-3)
    assert_allclose(dist.cdf(grid), levels, atol=1e-7)


def test_atoms_come_through_a_transform():
    spent = np.where(y > -0.3, np.exp(y), 0.0)
    inner = skcde.EpsilonKDE(support=(0, np.inf), atoms=[0])
    model = TransformedTargetRegressor(inner, func=np.log1p, inverse_func=np.expm1)
    dist = skcde.predict_distribution(model.fit(X, spent), X)
    assert_allclose(dist.pmf(0), model.regressor_.predict_distribution(X).pmf(0))
    assert_allclose(dist.pdf(0), dist.cdf(0))
