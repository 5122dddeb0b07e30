"""Which columns depend on each other, by tests on their ranks."""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2, rankdata

from ..base import effective_rows

_GRIDS, _ROWS_PER_CELL, _MAX_ROWS = (3, 6, 10), 4, 5000
_FALSE_LINKS = 0.01  # The chance of any, among independent columns.


def dependence(Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return minus the log of each pair's least p-value, (columns, columns).

    The tests are of the correlations of ranks and of their distances from the middle,
    and Pearson's on grids of several sizes, which see a ring.
    """
    ranks, weights = rankdata(Y[:_MAX_ROWS], axis=0) - 0.5, weights[:_MAX_ROWS]
    n = effective_rows(weights)
    rows, d = ranks.shape
    weights = weights / weights.sum()
    evidence = np.zeros((d, d))
    for values in ranks, np.square(ranks - rows / 2):
        values = values - weights @ values
        values /= np.sqrt(weights @ np.square(values)) + 1e-300
        squares = n * np.square(values.T * weights @ values)
        evidence = np.maximum(evidence, -chi2.logsf(squares.clip(max=1e3), 1))
    for k in (k for k in _GRIDS if _ROWS_PER_CELL * k * k <= n):
        cells, squares = (ranks * k / rows).astype(int), np.zeros((d, d))
        for i, j in combinations(range(d), 2):
            seen = np.bincount(k * cells[:, i] + cells[:, j], weights, k * k)
            seen = seen.reshape(k, k)
            expected = np.outer(seen.sum(1), seen.sum(0)) + 1e-300
            squares[i, j] = n * np.sum(np.square(seen - expected) / expected)
        squares = (squares + squares.T).clip(max=1e3)
        evidence = np.maximum(evidence, -chi2.logsf(squares, (k - 1) ** 2))
    return evidence


def independent_blocks(evidence: np.ndarray) -> list[np.ndarray]:
    """Return the groups of columns that no clear dependence links."""
    n_tests = (len(_GRIDS) + 2) * len(evidence) ** 2 / 2
    n, labels = connected_components(evidence > np.log(n_tests / _FALSE_LINKS))
    return [np.flatnonzero(labels == label) for label in range(n)]


def ranked_pairs(evidence: np.ndarray) -> np.ndarray:
    """Return all pairs of columns (k, 2), the most dependent first."""
    pairs = np.transpose(np.triu_indices(len(evidence), 1))
    return pairs[np.argsort(-evidence[*pairs.T].round(6), kind="stable")]
