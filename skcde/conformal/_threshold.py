"""Which rows calibrate, how many they are worth, and the score that covers."""

import numpy as np
from scipy.stats import rankdata

# On fewer groups, a 90% region covers under 80% more than about one time in twenty.
_MIN_GROUPS = 30
_N_FOLDS = 5


def calibration_splits(
    n_rows: int, groups: np.ndarray | None, share: float, rng: np.random.RandomState
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the rows to fit and to calibrate on: this `share` of rows, or of groups.

    If that leaves few groups to calibrate, they all take turns (Vovk 2015).
    """
    units = np.arange(n_rows) if groups is None else groups
    count = units.max() + 1
    places, n_held = rng.permutation(count)[units], np.ceil(share * count - 1e-9)
    masks = [places < max(n_held, 1)]
    if groups is not None and n_held < _MIN_GROUPS:
        masks = [places % _N_FOLDS == k for k in range(min(_N_FOLDS, count))]
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in masks]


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


def independent_rows(
    scores: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> float:
    """Return how many independent rows of equal weight these are worth (Kish 1965)."""
    groups = np.unique(groups, return_inverse=True)[1]
    alike = _intraclass_correlation(rankdata(scores), groups)
    squares = weights @ weights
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
