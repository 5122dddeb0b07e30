"""The regression surrogate against finite differences and known densities."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from skcde.mcmc._base_fitting import Rivals
from skcde.mcmc._base_measure import BaseMeasure
from skcde.mcmc._regression import (
    KernelExpansion,
    Surrogate,
    fit_kernels,
    hamiltonian_chain,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def surrogate(rng):
    base = BaseMeasure.standard(3)
    base = base.with_vector(base.vector + rng.normal(0, 0.2, len(base.vector)))
    return Surrogate(
        base,
        KernelExpansion(rng.normal(size=(4, 3)), rng.normal(size=4), 0.8),
        9.0,
        0.0,
    )


def test_the_gradient(surrogate, rng):
    z = rng.normal(size=3)
    np.testing.assert_allclose(
        surrogate.gradient(z), approx_fprime(z, surrogate), atol=1e-5
    )


def test_the_derivatives_by_the_parameters(surrogate, rng):
    base, Z = surrogate.base, rng.normal(size=(4, 3))
    free = np.arange(len(base.vector)) % 7 != 3
    expected = approx_fprime(base.vector, lambda vector: base.with_vector(vector)(Z))
    np.testing.assert_allclose(base.jacobian(Z, free), expected[:, free], atol=1e-4)


def test_a_change_of_coordinates_keeps_the_function(surrogate, rng):
    base, Z = surrogate.base, rng.normal(size=(4, 3))
    shift, matrix = rng.normal(size=3), rng.normal(size=(3, 3))
    np.testing.assert_allclose(base.after(shift, matrix)(Z), base(shift + Z @ matrix))


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_coarse_paths_on_a_wrong_surrogate_keep_the_target(surrogate, rng, temperature):
    """Exact draws of a standard normal stay so after one corrected move each."""
    draws, n_moved = rng.normal(size=(20_000, 3)), 0
    steps = np.full(3, 0.6), np.full(3, 3)
    for z in draws:
        paths = rng.normal(size=(3, 3)), *steps, rng.exponential(size=3)
        end, correction = hamiltonian_chain(z, surrogate, temperature, *paths)
        if (z @ z - end @ end) / 2 + correction > -rng.exponential():
            n_moved += (z != end).any()
            z[:] = end
    assert n_moved > len(draws) / 5
    np.testing.assert_allclose(draws.mean(axis=0), 0, atol=0.025)
    np.testing.assert_allclose(np.cov(draws.T), np.eye(3), atol=0.035)


def test_a_ridge_is_carried_beyond_the_data(rng):
    def ridge(a, offsets):
        return np.column_stack([a, a**2 - 1 + offsets / 3]), 10 - (
            a**2 + offsets**2
        ) / 2

    Z, values = ridge(rng.uniform(-1.5, 1.5, 300), rng.normal(0, 2, 300))
    rivals = Rivals.first(2).refitted(Z, values, rng).refitted(Z, values, rng)
    beyond, expected = ridge(np.array([-3.0, 3.0]), np.zeros(2))
    np.testing.assert_allclose(rivals.best(beyond), expected, atol=0.5)


def test_kernels_are_kept_for_a_ripple_but_not_for_noise(rng):
    base, Z = BaseMeasure.standard(2).raised(20), rng.normal(size=(500, 2))
    kernels, _ = fit_kernels(base, Z, base(Z) + np.sin(2 * Z[:, 0]), 1.0, rng)
    z = np.array([0.5, -1.0])
    fitted = Surrogate(base, kernels, 9.0, 0.0)(z) - base(z[None])[0]
    assert fitted == pytest.approx(np.sin(1), abs=0.01)
    kernels, _ = fit_kernels(base, Z, base(Z) + rng.normal(size=500), 1.0, rng)
    assert len(kernels.centres) == 0
