"""The array functions behind ResidualKCEF, against slow or numerical versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.tree import ExtraTreeRegressor

from skcde._learners._forest import _tree, fit_forest, relevant_columns
from skcde._learners._kernel_ridge import Budget, fit_kernel_ridge
from skcde._learners._nystrom_features import (
    NystromFeatures,
    learned_metric,
    negative_log_evidence,
)
from skcde.distributions import Support
from skcde.residual._base_measure import fit_base_measure
from skcde.residual._basis import Basis
from skcde.residual._column import mixing_share
from skcde.residual._location import stacking_weights
from skcde.residual._tilt import Problem, Weights


@pytest.fixture
def rng():
    return np.random.RandomState(0)


def slow_kernel(U, V):
    return np.exp(-cdist(U, V, "sqeuclidean") / 2) + U @ V.T + 1


def test_a_packed_tree_predicts_as_scikit_learn_does(rng):
    X, y, new = rng.randn(200, 3).astype("f4"), rng.randn(200), rng.randn(50, 3)
    packed = _tree(X, y, 2, 1.0, np.random.RandomState(1))
    tree = ExtraTreeRegressor(min_samples_leaf=2, random_state=1).fit(X, y)
    assert_allclose(packed.predict_per_tree(new)[:, 0], tree.predict(new), rtol=1e-6)


def test_out_of_fold_predictions_come_from_the_trees_without_the_row(rng):
    X, y = rng.randn(60, 2), np.arange(60.0)
    forest, per_tree = fit_forest(X, y, 50, rng, n_trees=8)
    every = forest.predict_per_tree(X)[:50]
    assert_array_equal(every[every != y[:50, None]].reshape(50, 4), per_tree)


def test_screening_finds_an_interaction_among_noise(rng):
    X = rng.uniform(-1, 1, (1000, 6))
    y = np.sign(X[:, 1] * X[:, 4]) + 0.1 * rng.randn(1000)
    assert np.flatnonzero(relevant_columns(X, y, rng)).tolist() == [
        1,
        4,
    ]


def test_evidence_is_the_gaussian_process_likelihood(rng):
    X, y, w, A = (
        rng.randn(12, 2),
        rng.randn(12),
        rng.rand(12) + 0.5,
        rng.randn(2, 2) * 3,
    )
    covariance = np.eye(12) + np.outer(w, w) * slow_kernel(X @ A, X @ A) / np.exp(0.5)
    expected = 6 * np.log((w * y) @ np.linalg.solve(covariance, w * y))
    expected += np.linalg.slogdet(covariance)[1] / 2
    value = negative_log_evidence(NystromFeatures(A, X), 0.5, X, y[:, None], w)[0]
    assert value == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("shape", [(3,), (3, 3)])
def test_evidence_gradient(rng, shape):
    X, Y, w = rng.randn(30, 3), rng.randn(30, 2), rng.rand(30) + 0.5

    def evidence(free):
        features = NystromFeatures(free[:-1].reshape(shape), X[:8])
        return negative_log_evidence(features, free[-1], X, Y, w)

    free = rng.randn(np.prod(shape) + 1)
    numerical = approx_fprime(free, lambda free: evidence(free)[0], 1e-6)
    assert_allclose(np.append(*evidence(free)[1:]), numerical, atol=1e-3)


def test_the_metric_finds_the_one_direction_that_matters(rng):
    X, direction = rng.randn(400, 3), np.array([1.0, -1.0, 0.0]) / np.sqrt(2)
    y = np.sin(2 * X @ direction) + 0.1 * rng.randn(400)
    A, _ = learned_metric(X, y[:, None], np.ones(400), 60, 25)
    assert abs(np.linalg.svd(A)[0][:, 0] @ direction) > 0.99


def test_leave_one_out_equals_refitting(rng):
    X = rng.randn(30, 1)
    y, w = np.sin(2 * X[:, 0]) + 0.2 * rng.randn(30), 1 + X[:, 0] ** 2 / 4
    smoother, left_out, _ = fit_kernel_ridge(X, y, w, Budget(5, 0, 5))
    B = smoother.features(X) * w[:, None]
    precision = np.linalg.inv(smoother.root @ smoother.root.T)
    for b, target, expected in zip(B, w * y, w * left_out, strict=True):
        weights = np.linalg.solve(precision - np.outer(b, b), (w * y) @ B - target * b)
        assert b @ weights == pytest.approx(expected, abs=1e-4)


def test_stacking_weighs_independent_errors_by_their_precision(rng):
    errors = rng.randn(5000, 3) * [1, 2, 50]
    assert_allclose(stacking_weights(errors, np.zeros(5000)), [0.8, 0.2, 0], atol=0.05)


def test_mixing_share_recovers_the_weight(rng):
    y = rng.randn(3000) + 3 * (rng.rand(3000) < 0.3)
    share = mixing_share(stats.norm.logpdf(y), stats.norm.logpdf(y, 3))
    assert share == pytest.approx(0.7, abs=0.03)


def test_base_measure_finds_a_small_far_mode(rng):
    z = np.append(rng.randn(950), 100 + 0.5 * rng.randn(50))
    base = fit_base_measure(z, Support.unbounded(1), rng)
    assert base.density.cdf(np.array([[50.0]]))[0, 0] == pytest.approx(0.95, abs=0.003)
    assert np.exp(base(np.array([[0.0]])))[0] == pytest.approx(0.95 * 0.399, rel=0.1)


@pytest.fixture
def problem(rng):
    z = rng.gamma(3, size=40)
    basis = Basis.over(fit_base_measure(z, Support.unbounded(1), rng))
    tilts = basis.tree_tilts(rng.gamma(3, size=(1, 40, 10)))
    return Problem(basis, rng.randn(40, 2), tilts, basis(z[:, None])), z


def test_tilt_gradient(problem, rng):
    problem, _ = problem

    def loss(free):
        return problem.loss(Weights(free[2:].reshape(2, -1), free[:2]), 0.3)

    free = 0.3 * rng.rand(2 + 2 * problem.terms.shape[1])
    gradient = loss(free)[1]
    numerical = approx_fprime(free, lambda free: loss(free)[0], 1e-7)
    assert_allclose(np.append(gradient.a, gradient.W), numerical, atol=1e-4)


def test_the_fitted_likelihood_is_that_of_the_predicted_densities(problem, rng):
    problem, z = problem
    W = 0.5 * rng.randn(2, problem.terms.shape[1])
    fitted = problem.gains(Weights(W, np.zeros(2))) + problem.basis.base(z[:, None])
    members = problem.basis.family.members(problem.features @ W)
    assert_allclose(fitted, members.logpdf(z[:, None, None])[:, 0], atol=0.005)
