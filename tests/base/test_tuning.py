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


def test_slopes_move_many_columns_in_few_trials():
    peak, trials = np.where(np.arange(200) % 2, 4.0, 0.25), []

    def score(values):
        trials.append(values)
        return -np.square(np.log(values / peak)).sum()

    free = SearchRange(np.ones(200), np.full(200, 0.01), np.full(200, 100.0))
    best = best_bandwidths(score, [free], slopes=lambda v: -2 * np.log(v / peak))
    assert_allclose(np.log(best), np.log(peak), atol=np.log(2) / 2)
    assert len(trials) < 40
