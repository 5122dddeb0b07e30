"""Which rows calibrate, and which of their scores a new row must reach."""

import numpy as np
from scipy.stats import rankdata

_MIN_GROUPS = 10  # Held out, where there are twice as many: 90% needs nine.


def calibration_rows(
    n_rows: int, groups: np.ndarray | None, share: float, rng: np.random.RandomState
) -> np.ndarray:
    """Return whether each row is held out: this `share` of rows, or of groups."""
    units = np.arange(n_rows) if groups is None else groups
    count = units.max() + 1
    least = 1 if groups is None else min(_MIN_GROUPS, count // 2)
    return rng.permutation(count)[units] < max(np.ceil(share * count - 1e-9), least)


def _intraclass_correlation(values: np.ndarray, groups: np.ndarray) -> float:
    """Return its estimate by analysis of variance, from 0 to 1."""
    counts = np.bincount(groups)
    n, k = len(values), len(counts)
    if k < 2 or n == k:
        return 1.0
    means = np.bincount(groups, values) / counts
    within = np.square(values - means[groups]).sum() / (n - k)
    between = counts @ np.square(means - values.mean()) / (k - 1) - within
    between = max(between, 0.0) * (k - 1) / (n - counts @ counts / n)
    return between / (between + within) if within else 1.0


def effective_rows(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> float:
    """Return how many independent rows of equal weight these are worth (Kish 1965)."""
    groups = np.unique(groups, return_inverse=True)[1]
    alike, squares = (
        _intraclass_correlation(rankdata(scores), groups),
        weights @ weights,
    )
    squares += alike * (np.square(np.bincount(groups, weights)).sum() - squares)
    return float(weights.sum() ** 2 / squares)


def threshold(
    scores: np.ndarray, weights: np.ndarray, n_effective: float, coverage: float
) -> float:
    """Return the highest of the sorted `scores` that covers a new row, or else -inf.

    The new row counts as one more of the effective rows, with the lowest score.
    """
    covered = np.cumsum(weights[::-1]) / weights.sum() * n_effective
    at = np.searchsorted(covered, (n_effective + 1) * coverage - 1e-6)
    return float(scores[::-1][at]) if at < len(scores) else -np.inf
