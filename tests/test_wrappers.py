import numpy as np
import pytest
from estimators import hasty, noisy_sine
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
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
        skcde.EpsilonKDE(), func=np.exp, inverse_func=np.log
    )
    with pytest.raises(TypeError, match="Jacobian"):
        skcde.log_density(wrapped.fit(X, y), X, y)
    with pytest.raises(TypeError, match="not a density estimator"):
        skcde.log_density(IsolationForest(n_estimators=1).fit(X), X)
    with pytest.raises(TypeError, match=r"estimates p\(x\)"):
        skcde.predict_distribution(hasty(skcde.NystromKEF).fit(X), X)
    with pytest.raises(ValueError, match="requires y"):
        skcde.log_density(skcde.EpsilonKDE().fit(X, y), X)
    with pytest.raises(NotFittedError):
        skcde.log_density(GridSearchCV(skcde.EpsilonKDE(), {}), X, y)
