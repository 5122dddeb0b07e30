"""Tools for choosing the hyperparameters that are left at "auto"."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from .._data import median_gap, robust_scale
from .._runtime import progress
from ..distributions import Support

MAX_TARGET_BANDWIDTH = 8.0  # The widest bandwidth tried for a target.
_MOST_COLUMNS = 24  # Above this, the columns of an axis share one factor.


def robust_mean(logs: np.ndarray) -> np.ndarray:
    """Return the mean over the last axis of log densities, so that no outlier rules.

    Each is floored softly 30 to 100 nats below the median: deep enough that rare
    misses count, and shallow enough that no bandwidth grows to reach a lone row.
    """
    depth = np.clip(logs.shape[-1] / 5, 30, 100)
    floor = np.median(logs, axis=-1, keepdims=True) - depth
    return np.logaddexp(logs, floor).mean(-1)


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
    high = np.minimum(
        MAX_TARGET_BANDWIDTH, length / 3
    )  # Wider, a folded kernel is nearly flat.
    low = np.clip(median_gap(Y), 1e-6, np.minimum(1.0, high / 2))
    return SearchRange(factor * robust_scale(Y), low, high)


def best_bandwidths(
    score: Callable[[np.ndarray], float],
    ranges: Sequence[SearchRange],
    verbose: bool = False,
    by_column: bool = True,
) -> np.ndarray:
    """Return the ranges' bandwidths, joined, that raise `score` by coordinate search.

    All are scaled, then whole ranges, then single columns, then ranges more finely. A
    single column must gain more, because many small moves would fit noise.
    """
    start, low, high = map(np.concatenate, zip(*map(astuple, ranges), strict=True))
    ends = np.cumsum([len(axis.start) for axis in ranges])
    whole = np.split(np.arange(len(start)), ends[:-1])
    groups = [group for group in whole if by_column and 1 < len(group) <= _MOST_COLUMNS]
    single = [[j] for group in groups for j in group]
    moves: list[tuple[Any, float, float]] = [
        *((group, 2.0, 1e-4) for group in [np.arange(len(start)), *whole]),
        *((group, 4.0, 1e-4) for group in whole[-1:]),  # Over a dip, for the target.
        *((group, 2.0, 1e-4) for group in [np.arange(len(start)), *whole]),
        *((group, 2.0, 4e-3) for group in single),
        *((group, 2**0.5, 1e-3) for group in whole),
        *((group, 2.0, 4e-3) for group in single),
        *((group, 2**0.25, 1e-3) for group in whole),
    ]
    seen: dict[bytes, float] = {}

    def cached(values: np.ndarray) -> float:
        key = (np.round(np.log(values), 6) + 0.0).tobytes()
        if key not in seen:
            seen[key] = score(values)
        return seen[key]

    best = np.clip(start, low, high)
    for group, factor, gain in progress(moves, "Tuning", verbose):
        origin = best
        for step in (factor, 1 / factor):
            while (low[group] < high[group]).any():
                trial = best.copy()
                trial[group] = np.clip(step * best[group], low[group], high[group])
                if not cached(trial) > cached(best) + gain:
                    break
                best = trial
            if best is not origin:
                break
    return best
