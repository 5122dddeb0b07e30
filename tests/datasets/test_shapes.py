import numpy as np
import pytest

from skcde.datasets import make_grid, make_ring

pytestmark = pytest.mark.parametrize("make", [make_ring, make_grid])


def test_density_is_normalised_and_has_the_entropy_of_the_draws(make):
    X, truth = make(20_000, random_state=0)
    axis = np.arange(-6, 6, 0.04) + 0.02
    log_p = truth.log_density(np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2))
    mass = np.exp(log_p) * 0.04**2
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    assert truth.log_density(X).mean() == pytest.approx(mass @ log_p, abs=0.03)


def test_gradient_matches_finite_differences(make):
    X, truth = make(20, n_features=4, random_state=0)
    slopes = [
        (truth.log_density(X + step) - truth.log_density(X - step)) / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(truth.grad_log_density(X).T, slopes, atol=1e-5)


def test_bad_shapes_are_refused(make):
    with pytest.raises(ValueError, match="n_features"):
        make(n_features=0)
    with pytest.raises(ValueError, match="3 columns"):
        make()[1].log_density(np.ones((2, 3)))
