import numpy as np
import pytest
from scipy.signal import lfilter

from skcde.mcmc._chain import effective_sample_size


def autoregression(correlation, shape):
    noise = np.random.RandomState(0).standard_normal(shape)
    return lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("correlation", [-0.3, 0.0, 0.9])
def test_the_size_of_an_autoregression_is_the_known_one(correlation):
    size = effective_sample_size(autoregression(correlation, (2, 20_000)))
    expected = 40_000 * (1 - correlation) / (1 + correlation)
    assert size == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("correlation", "shape", "expected"),
    [(0.5, (1, 1001), 243.3), (0.95, (4, 2000), 254.8), (-0.3, (2, 500), 1774.2)],
)
def test_the_size_is_the_one_that_arviz_gave(correlation, shape, expected):
    size = effective_sample_size(autoregression(correlation, shape))
    assert size == pytest.approx(expected, rel=0.01)


def test_chains_that_disagree_count_for_little():
    draws = autoregression(0.0, (2, 1000)) + np.array([[0], [10]])
    assert effective_sample_size(draws) < 5


def test_a_stuck_chain_counts_as_one():
    assert effective_sample_size(np.ones((1, 100))) == 1
