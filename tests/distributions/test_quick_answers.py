"""The engine's quick moments, regions and imputations, against slow obvious ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcde import ResidualKCEF
from skcde.distributions import GaussianMixtures, Mixture, Pooled, Support

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (400, 2))
NEW = np.array([[0.1, 0.5], [0.9, 0.2], [np.nan, 0.5], [1.5, 0.5]])


@pytest.mark.parametrize(
    ("y", "atoms"),
    [
        (RNG.poisson(0.1 * X[:, 0]), None),
        (RNG.negative_binomial(1, 1 / (2 + 8 * X[:, 0])), None),
        (RNG.poisson(60 * X[:, 0] + 5) * (RNG.random(400) < 0.7), [0]),
    ],
    ids=["rare", "long tail", "zeros"],
)
def test_the_summaries_of_counts_are_sums_over_their_probabilities(y, atoms):
    model = ResidualKCEF(support=(0, np.inf), resolution=1, atoms=atoms, random_state=0)
    dist, counts = model.fit(X, y).predict_distribution(NEW), np.arange(4000.0)
    chances = np.diff(dist.cdf_grid(counts), prepend=0)
    mean = chances @ counts
    std = np.sqrt(chances @ counts**2 - mean**2)
    assert_allclose((dist.mean() - mean) / std, 0, atol=0.005)
    assert_allclose(dist.std(), std, rtol=0.01)
    assert_array_equal(dist.mode(), chances.argmax(1))
    for own, region in zip(chances, dist.hdr(0.9), strict=True):
        order = np.argsort(-own)
        likeliest = order[: np.searchsorted(own[order].cumsum(), 0.9) + 1]
        steps = np.hstack([np.arange(low, high + 1) for low, high in region])
        assert_array_equal(steps, np.sort(likeliest))


@pytest.mark.parametrize(
    ("y", "support"),
    [
        (RNG.lognormal(2 * X[:, 0], 1), (0, np.inf)),
        (RNG.beta(1, 1 + 5 * X[:, 0]), (0, 1)),
    ],
    ids=["warped", "bounded"],
)
def test_quick_moments_are_those_of_the_full_quadrature(y, support):
    dist = (
        ResidualKCEF(support=support, random_state=0)
        .fit(X, y)
        .predict_distribution(NEW)
    )
    mean = dist.expect(lambda y: y)
    std = np.sqrt(dist.expect(np.square) - mean**2)
    assert_allclose((dist.mean() - mean) / std, 0, atol=0.005)
    assert_allclose(dist.std(), std, rtol=0.01)
    assert_allclose(dist.to_frame([0.3]), np.c_[dist.mean(), dist.std(), dist.ppf(0.3)])


def test_pooled_rows_are_the_mixture_of_those_rows():
    means, weights = RNG.normal(0, 3, (2, 3)), RNG.dirichlet(np.ones(3), 2)

    def normals(means):
        zeros = np.zeros((len(means), 1))
        return GaussianMixtures(zeros, means[:, None, None], 1.0, Support.unbounded(1))

    pooled = Pooled(normals(means.ravel()), weights)
    mixture = Mixture([normals(column) for column in means.T], weights)
    y, u = RNG.normal(size=(2, 5)), RNG.random((2, 5, 2))
    for ask in (
        lambda law: law.logpdf(y[..., None]),
        lambda law: law.cdf(y[:1]),
        lambda law: law.log_mass(y + 20, y + 21),
        lambda law: law.quantile(u[..., 0]),
        lambda law: law.draw(u),
        lambda law: law.moments(),
    ):
        assert_allclose(ask(pooled), ask(mixture), rtol=1e-5)
