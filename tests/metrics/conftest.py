import numpy as np
import pytest

from skcde import EpsilonKDE


@pytest.fixture
def mixture():
    """Return a maker of models that predict an equal mixture of N(mean, scale^2)."""

    def make(means, scale, **options):
        # A second feature value, far from the first, keeps y from being constant.
        means = np.array(means, dtype=float)
        y = np.concatenate([means, means[:1] + np.divide(scale, 7)])
        X = np.r_[np.zeros(len(means)), 1.0][:, None]
        bandwidth = np.atleast_1d(scale / y.std(0))
        return EpsilonKDE(epsilon=0.1, bandwidth=bandwidth, **options).fit(X, y)

    return make


@pytest.fixture
def rows(mixture):
    """Return a maker of `n` rows of such a mixture."""

    def make(n, means, scale, **options):
        return mixture(means, scale, **options).predict_distribution(np.zeros((n, 1)))

    return make
