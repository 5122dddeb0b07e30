"""Ridge regressions and their metric, against refits and dense Gaussian processes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from skcde._learners import (
    Budget,
    Metric,
    Noise,
    fit_kernel_ridge,
    intraclass_correlation,
    learned_metric,
)
from skcde._learners._nystrom_features import Evidence


@pytest.fixture
def rng():
    return np.random.RandomState(0)


@pytest.mark.parametrize("correlation", [0, 0.7])
def test_evidence_is_the_gaussian_process_likelihood(rng, correlation):
    X, y, weights = rng.randn(12, 2), rng.randn(12), rng.rand(12) + 0.5
    A, groups = 3 * rng.randn(2, 2), rng.randint(4, size=12)
    U, same = X @ A, groups == groups[:, None]
    noise = np.eye(12) + correlation / (1 - correlation) * same
    noise /= np.sqrt(np.outer(weights, weights))
    kernel = np.exp(-cdist(U, U, "sqeuclidean") / 2) + U @ U.T + 1
    covariance = noise + kernel / np.exp(0.5)
    expected = 6 * np.log(y @ np.linalg.solve(covariance, y))
    expected += np.log(np.linalg.det(covariance) / np.linalg.det(noise)) / 2
    evidence = Evidence(X, y[:, None], Noise(weights, groups, correlation), X)
    assert evidence(A, 0.5)[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("shape", "correlation"), [((3,), 0), ((3, 3), 0), ((3,), 0.5)]
)
def test_evidence_gradient(rng, shape, correlation):
    X, Y = rng.randn(600, 3), rng.randn(600, 2)
    noise = Noise(rng.rand(600) + 0.5, np.arange(600) % 50, correlation)

    def evidence(free):
        return Evidence(X, Y, noise, X[:8])(free[:-1].reshape(shape), free[-1])

    free = rng.randn(np.prod(shape) + 1)
    numerical = approx_fprime(free, lambda free: evidence(free)[0], 1e-6)
    assert_allclose(np.append(*evidence(free)[1:]), numerical, atol=1e-3)


def test_the_metric_finds_the_one_direction_that_matters(rng):
    X, direction = rng.randn(400, 3), np.array([1.0, -1.0, 0.0]) / np.sqrt(2)
    y = np.sin(2 * X @ direction) + 0.1 * rng.randn(400)
    A = learned_metric(X, y[:, None], Noise(np.ones(400)), Budget(400, 60, 15, 25)).A
    assert abs(np.linalg.svd(A)[0][:, 0] @ direction) > 0.99


@pytest.mark.parametrize("groups", [None, np.arange(30) % 5])
def test_out_of_fold_predictions_and_variances_equal_refitting(rng, groups):
    X = rng.randn(30, 1)
    y, weights = np.sin(2 * X[:, 0]) + 0.2 * rng.randn(30), 1 + X[:, 0] ** 2 / 4
    metric = Metric(np.full(1, 2.0), -1.0, np.full(1, 2.0))
    model, means, variances = fit_kernel_ridge(X, y, weights, groups, metric, 5, 5)
    B, precision = model.features(X), np.linalg.inv(model.root @ model.root.T)
    for row, b in enumerate(B):
        out = np.arange(30) == row if groups is None else groups == groups[row]
        covariance = np.linalg.inv(precision - B.T * (weights * out) @ B)
        expected = b @ covariance @ (B.T @ (weights * y * ~out))
        assert means[row] == pytest.approx(expected, abs=1e-3)
        assert variances[row] == pytest.approx(b @ covariance @ b, rel=1e-3)


def test_intraclass_correlation(rng):
    groups = rng.randint(1000, size=6000)
    residuals = rng.randn(1000)[groups] + 2 * rng.randn(6000)
    assert intraclass_correlation(residuals, groups) == pytest.approx(0.2, abs=0.03)
