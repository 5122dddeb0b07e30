import numpy as np
from numpy.testing import assert_allclose

from skcde.base import SearchRange, best_bandwidths


def test_the_search_finds_a_peak_within_its_limits():
    def score(values):
        return -np.square(np.log(values / [0.1, 3.0, 50.0, 9.0])).sum()

    free = SearchRange(np.ones(3), np.full(3, 0.01), np.full(3, 10.0))
    best = best_bandwidths(score, [free, SearchRange.fixed(np.array([2.0]))])
    assert_allclose(np.log(best), np.log([0.1, 3, 10, 2]), atol=0.4)
    assert best[2] <= 10 and best[3] == 2
