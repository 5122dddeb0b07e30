from functools import partial

import numpy as np
import pytest
from scipy.stats import kstest

from skcde.datasets import make_cosine_tasks, make_two_gp_tasks


@pytest.mark.parametrize(
    ("make", "low", "high"),
    [
        (make_cosine_tasks, 0, 1),
        (partial(make_cosine_tasks, wide=True), 0, 1),
        (make_two_gp_tasks, -5, 8),
    ],
)
def test_true_density_is_normalised_and_describes_the_draws(make, low, high):
    X, y, truth = make(20, 3, random_state=0)
    width = (high - low) / 200
    grid = low + width * (np.arange(200) + 0.5)
    log_p = truth.log_density(np.repeat(X, 200, axis=0), np.tile(grid, len(X)))
    mass = width * np.exp(log_p).reshape(len(X), 200)
    np.testing.assert_allclose(mass.sum(axis=1), 1, atol=0.01)
    assert kstest((mass * (grid < y[:, None])).sum(axis=1), "uniform").pvalue > 0.01


def test_curves_have_the_covariance_of_a_gaussian_kernel():
    truth = make_two_gp_tasks(4000, 1, random_state=0)[2]
    at = [truth.curves(np.arange(4000), np.full(4000, x))[:, 0] for x in (0.0, 1.0)]
    near = np.exp(-0.5)
    np.testing.assert_allclose(np.cov(at), [[1, near], [near, 1]], atol=0.07)


def test_cosine_density_is_zero_outside_the_unit_interval():
    truth = make_cosine_tasks(1, random_state=0)[2]
    assert truth.log_density([[0, 0.5]], [1.1]) == -np.inf


def test_unknown_task_is_refused():
    with pytest.raises(ValueError, match="below 2"):
        make_cosine_tasks(2)[2].log_density([[2, 0.5]], [0.5])
