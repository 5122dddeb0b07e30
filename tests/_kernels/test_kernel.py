import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import derivative
from threadpoolctl import threadpool_limits

from skcde._kernels import KERNELS, Kernel

rng = np.random.default_rng(0)
Y, CENTRES = rng.normal(size=(7, 3)), rng.normal(size=(5, 3))
DIRECTIONS, WEIGHTS = rng.normal(size=(2, 3, 5)), rng.random((7, 5))
BANDWIDTH = np.array([0.7, 1.1, 2.0])
pytestmark = pytest.mark.parametrize("name", KERNELS)


def laplacian(function, X):
    return sum(
        derivative(lambda Z, j=j: derivative(function, Z, j), X, j) for j in range(3)
    )


@pytest.mark.parametrize("n_columns", [1, 3, 40])
def test_values_match_the_formula(name, n_columns):
    A, B = np.random.default_rng(1).normal(size=(2, 37, n_columns))
    bandwidth = np.linspace(0.3, 2, n_columns)
    expected = oracles.kernel(name, bandwidth, A, B)
    assert_allclose(Kernel(name, bandwidth)(A, B), expected, rtol=1e-11, atol=1e-100)


def test_terms_are_derivatives_at_the_centres(name):
    def of_centres(centres):
        return oracles.kernel(name, BANDWIDTH, Y, centres)

    along = sum(DIRECTIONS[0, j] * derivative(of_centres, CENTRES, j) for j in range(3))
    terms = Kernel(name, BANDWIDTH).terms(Y, CENTRES, DIRECTIONS[0], 0.3)
    assert_allclose(terms, along + 0.3 * laplacian(of_centres, CENTRES), atol=1e-8)


def test_gradient_matches_finite_differences(name):
    kernel = Kernel(name, BANDWIDTH)

    def total(Y):
        return (WEIGHTS * kernel.terms(Y, CENTRES, DIRECTIONS[0], 0.3)).sum(1)

    expected = np.column_stack([derivative(total, Y, j) for j in range(3)])
    gradient = kernel.gradient(Y, CENTRES, DIRECTIONS[0], 0.3, WEIGHTS)
    assert_allclose(gradient, expected, atol=1e-8)


def test_gram_matches_finite_differences(name):
    kernel = Kernel(name, BANDWIDTH)

    def features(Y):
        return np.stack(
            [WEIGHTS * kernel.terms(Y, CENTRES, e, 0) for e in DIRECTIONS], 1
        )

    gradients, laplacians = kernel.gram(Y, CENTRES, DIRECTIONS, WEIGHTS)
    assert_allclose(
        gradients, [derivative(features, Y, j) for j in range(3)], atol=1e-8
    )
    assert_allclose(laplacians, laplacian(features, Y).sum(0), atol=1e-7)


def test_threads_change_nothing(name):
    A = np.random.default_rng(2).normal(size=(401, 3))
    A.flags.writeable = False
    results = []
    for limit in (1, 2):
        with threadpool_limits(limit):
            results.append(Kernel(name, BANDWIDTH).gram(A, A, A.T[None]))
    for one, two in zip(*results, strict=True):
        assert_allclose(one, two, atol=1e-10)


def test_far_points_give_zero(name):
    terms = Kernel(name, BANDWIDTH).terms(Y * 1e50, CENTRES, DIRECTIONS[0], 1.0)
    assert_allclose(terms, 0, atol=1e-100)
