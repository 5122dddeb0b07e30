"""Located, averaged and chained densities, against closed forms."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from skcde.distributions import (
    Chained,
    GaussianMixtures,
    Kind,
    Located,
    Mixture,
    Support,
)

LINE = Support.unbounded(1)
SUPPORTS = {
    "line": LINE,
    "above": Support(np.array([0.0]), np.array([np.inf]), np.array([False])),
    "below": Support(np.array([-np.inf]), np.array([2.0]), np.array([False])),
    "interval": Support(np.array([0.0]), np.array([2.0]), np.array([False])),
    "circle": Support(np.array([0.0]), np.array([2.0]), np.array([True])),
}
LOCATION, SCALE = np.array([0.1, 1.7]), np.array([0.3, 0.2])


def normals(means, scales, support=LINE):
    means, scales = np.broadcast_arrays(means, scales)
    columns = means[:, None, None], scales[:, None, None]
    return GaussianMixtures(np.zeros((len(means), 1)), *columns, support)


def standard(scale=1.0):
    return normals(np.zeros(2), scale)


def assert_consistent(densities):
    """The cdf, quantiles, draws and mean all agree with the integrated density."""
    support = densities.support
    grid = np.linspace(max(support.low[0], -15), min(support.high[0], 15), 30_001)
    pdf = np.exp(densities.logpdf(grid[None, :, None]))
    mass = cumulative_trapezoid(pdf, grid, initial=0)
    assert_allclose(mass[:, -1], 1, atol=1e-5)
    assert_allclose(densities.cdf(grid[None, ::500]), mass[:, ::500], atol=1e-5)
    levels = np.array([[0.01, 0.3, 0.9]])
    assert_allclose(densities.cdf(densities.quantile(levels)) - levels, 0, atol=1e-8)
    draws = densities.draw(np.random.default_rng(0).random((1, 1000, 2)))
    for row in densities.cdf(draws[..., 0]):
        assert stats.kstest(row, "uniform").pvalue > 0.001
    if not support.periodic[0]:
        mean = np.trapezoid(pdf * grid, grid)
        assert_allclose(densities.moments()[0][:, 0], mean, atol=1e-4)


@pytest.mark.parametrize("name", SUPPORTS)
def test_a_located_normal_is_the_folded_normal(name):
    Y = np.linspace(0, 2, 21)[None, :, None]
    located = Located(standard(), LOCATION, SCALE, SUPPORTS[name])
    expected = normals(LOCATION, SCALE, SUPPORTS[name])
    assert_allclose(np.exp(located.logpdf(Y)), np.exp(expected.logpdf(Y)), atol=1e-9)


@pytest.mark.parametrize("name", SUPPORTS)
def test_located_stays_normalised_when_mass_passes_the_images(name):
    assert_consistent(Located(standard(8.0), LOCATION, SCALE, SUPPORTS[name]))


def test_average_is_the_mixture():
    average = Mixture([standard(), normals(LOCATION + 3, SCALE)], np.array([0.2, 0.8]))
    y = np.array([[0.0, 3.0, 4.5]])
    far = stats.norm.pdf(y, LOCATION[:, None] + 3, SCALE[:, None])
    expected = 0.2 * stats.norm.pdf(y) + 0.8 * far
    assert_allclose(np.exp(average.logpdf(y[..., None])), expected)
    assert_consistent(average)


@dataclass
class Step:
    """A random walk's step from the last column of its rows."""

    scale: float = 1.0
    floats_per_row = 10

    def densities(self, X, earlier):
        return normals(np.hstack([X, earlier])[:, -1], self.scale)


@pytest.fixture
def walks():
    return Chained.of(
        [Step()] * 3, Kind(Support.unbounded(3)), np.array([[0.0], [5.0]])
    )


COVARIANCE = np.minimum.outer([1.0, 2, 3], [1.0, 2, 3])


def test_chained_density_is_the_joint_one(walks):
    Y = np.random.default_rng(0).normal(size=(1, 4, 3))
    expected = [
        stats.multivariate_normal([x] * 3, COVARIANCE).logpdf(Y) for x in (0, 5)
    ]
    assert_allclose(walks.logpdf(Y), expected)


def test_chained_draws_and_moments(walks):
    draws = walks.draw(np.random.default_rng(0).random((2, 5000, 6)))
    assert_allclose(np.cov(draws[1].T), COVARIANCE, atol=0.15)
    means, variances = walks.moments()
    assert_allclose(means, [[0] * 3, [5] * 3], atol=0.01)
    assert_allclose(variances, [[1, 2, 3]] * 2, rtol=0.03)


@pytest.mark.parametrize("column", range(3))
def test_chained_marginals(walks, column):
    y = np.array([[-1.0, 0.5, 4.0, 7.0]])
    expected = stats.norm.cdf(y, [[0], [5]], np.sqrt(column + 1))
    assert_allclose(walks.marginal(column).cdf(y), expected, atol=0.005)


def test_the_marginal_of_a_determined_column_is_smooth():
    chain = Chained.of(
        [Step(), Step(1e-6)], Kind(Support.unbounded(2)), np.zeros((1, 1))
    )
    y = np.linspace(-1.5, 1.5, 50)
    pdf = np.exp(chain.marginal(1).logpdf(y[None, :, None]))
    assert_allclose(pdf[0], stats.norm.pdf(y), rtol=0.1)
