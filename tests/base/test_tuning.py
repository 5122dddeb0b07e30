import numpy as np
from numpy.testing import assert_allclose

from skcde.base import SearchRange, best_bandwidths, tuning_folds


def test_copies_of_a_row_stay_in_one_fold():
    table = np.arange(30.0).repeat(3)[:, None]
    folds = tuning_folds(table, np.random.RandomState(0), max_train=100)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(90))
    for train, test in folds:
        assert not set(table[train, 0]) & set(table[test, 0])


def test_the_search_finds_a_peak_within_its_limits():
    def score(values):
        return -np.square(np.log(values / [0.1, 3.0, 50.0, 9.0])).sum()

    free = SearchRange(np.ones(3), np.full(3, 0.01), np.full(3, 10.0))
    best = best_bandwidths(score, [free, SearchRange.fixed(np.array([2.0]))])
    assert_allclose(np.log(best), np.log([0.1, 3, 10, 2]), atol=0.4)
    assert best[2] <= 10 and best[3] == 2
