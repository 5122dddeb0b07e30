"""The ranges and the held-out score by which "auto" hyperparameters are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data import Dataset, median_gap, robust_scale
from ..distributions import Support

# A search's usual start, in typical distances. Tuned on the manual's tables.
FIRST_BANDWIDTH = 0.3
MAX_TARGET_BANDWIDTH = 8.0  # The widest bandwidth tried for a target.


def fitted_points(data: Dataset, is_searching: bool) -> np.ndarray:
    """Return y as recorded, or dequantized if ties could mislead a bandwidth search."""
    return data.Y if data.is_exact and not is_searching else data.points()


def _floored(logs: np.ndarray) -> np.ndarray:
    depth = np.clip(logs.shape[-1] / 5, 30, 100)
    return np.logaddexp(logs, np.median(logs, axis=-1, keepdims=True) - depth)


def robust_mean(logs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the mean over the last axis of log densities, so that no outlier rules.

    Each is floored softly 30 to 100 nats below the median: deep enough that rare
    misses count, and shallow enough that no bandwidth grows to reach a lone row.
    """
    return np.average(_floored(logs), axis=-1, weights=weights)


def robust_mean_gradient(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the gradient of `robust_mean` in `logs` (rows,), at a fixed floor."""
    return np.exp(logs - _floored(logs)) * weights / weights.sum()


@dataclass(frozen=True)
class SearchRange:
    """Bandwidths that move together in a search: their start and their limits."""

    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fixed(cls, values: np.ndarray) -> "SearchRange":
        return cls(values, values, values)

    @property
    def first(self) -> np.ndarray:
        """The start, within the limits."""
        return np.clip(self.start, self.low, self.high)

    @property
    def is_free(self) -> bool:
        return bool((self.low < self.high).any())


def feature_range(X: np.ndarray, factor: float) -> SearchRange:
    """Return the search for features, from `factor` times a typical distance.

    It stops near the gap between rows. Any narrower, no held-out row would meet a
    training row's kernel, and a spike there would go unseen.
    """
    scale = robust_scale(X)
    low = max(2e-3, 4 / len(X)) * scale
    return SearchRange(factor * np.sqrt(X.shape[1]) * scale, low, 100 + 0 * scale)


def target_range(
    Y: np.ndarray, factor: float, support: Support | None = None
) -> SearchRange:
    """Return the search for a target, which stops at the step between its values."""
    length = (support or Support.unbounded(Y.shape[1])).length
    # Wider than a third of its support, a folded kernel is nearly flat.
    high = np.minimum(MAX_TARGET_BANDWIDTH, length / 3)
    low = np.clip(median_gap(Y), 1e-6, np.minimum(1.0, high / 2))
    return SearchRange(factor * robust_scale(Y), low, high)


def shared_parts(
    trains: Sequence[np.ndarray], weights: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return sets of rows that all folds treat alike, so that each is summed once.

    Also return the matrix (folds, sets) that turns the sets' weighted sums into each
    fold's mean over its training rows.
    """
    rows = np.unique(np.concatenate(trains))
    is_used = np.array([np.isin(rows, train) for train in trains])
    patterns, labels = np.unique(is_used, axis=1, return_inverse=True)
    sets = [rows[labels.ravel() == k] for k in range(patterns.shape[1])]
    return sets, patterns / (is_used @ weights[rows])[:, None]


def fold_mean(factors: np.ndarray, sums: Sequence[np.ndarray]) -> np.ndarray:
    """Return ``factors @ sums`` for a row of `shared_parts`' matrix, without copies."""
    first, *rest = np.flatnonzero(factors).tolist()
    total = sums[first].copy()
    for k in rest:
        total += sums[k]
    total *= factors[first]
    return total
