"""Tied values of y: find their steps and heaps, or spread them out.

Ties have no density, so a method that needs points could raise its likelihood without
limit by putting a spike on each.
"""

import numpy as np

from ..distributions import Steps
from ._scaling import NORMAL_INTERDECILE_RANGE

_TIED_PAIRS = 0.03  # The share of equal pairs from which a column is discrete.
_ROWS_PER_STEP = 4  # So is one on steps, with this many rows to a distinct value.
_MAX_STEPS_PER_ROW = 2.0  # In the interquartile range. Finer steps hardly tie rows.
_DIVISORS = (1, 2, 3, 4, 5, 10)  # Of the least gap, which may span several steps.
_MIN_HEAP_ROWS, _MIN_HEAP_SHARE, _MAX_HEAPS = 5, 0.01, 12
_HEAP_HEIGHT = 3.0  # Times its neighbours' counts.


def median_gap(Y: np.ndarray) -> np.ndarray:
    """Return each column's median gap between distinct values: the least bandwidth."""
    gaps = [np.diff(np.unique(column)) for column in Y.T]
    return np.array([np.median(gap) if len(gap) else 1.0 for gap in gaps])


def tally(y: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values of `y`, and the sum of the `counts` of each."""
    values, places = np.unique(y, return_inverse=True)
    return values, np.bincount(places, counts)


def find_steps(values: np.ndarray, counts: np.ndarray) -> Steps | None:
    """Return the steps that tallied values lie on, if those make rows tie."""
    if len(values) < 2 or counts.max() < 2 or np.abs(values).max() > 1e100:
        return None
    n = counts.sum()
    low, high = values[np.searchsorted(np.cumsum(counts), [n / 4, 3 * n / 4])]
    gaps = np.diff(values)
    for size in gaps.min() / np.array(_DIVISORS):
        if max(high - low, np.median(gaps)) > _MAX_STEPS_PER_ROW * n * size:
            break
        near = gaps[gaps < 1000 * size]  # Their sum has less rounding error than one.
        size = near.sum() / np.round(near / size).sum()
        for digits in 4, 17:
            steps = Steps.through(
                values[np.argmax(counts)], float(f"{size:.{digits}g}")
            )
            if steps.holds(values).all():
                return steps
    return None


def find_heaps(
    values: np.ndarray, counts: np.ndarray, steps: Steps | None
) -> np.ndarray:
    """Return the tallied values that far more rows share than their neighbours."""
    if len(values) < 4:
        return np.empty(0)
    least = max(_MIN_HEAP_ROWS, _MIN_HEAP_SHARE * counts.sum())
    heaps = []
    for at in np.argsort(-counts, kind="stable")[: (counts >= least).sum()]:
        near = np.setdiff1d(np.arange(max(at - 3, 0), min(at + 4, len(values))), at)
        usual = np.median(counts[near])
        if steps is not None:
            is_next = np.abs(values[near] - values[at]) < 1.5 * steps.size
            usual = counts[near[is_next]].max(initial=1)
        if counts[at] > _HEAP_HEIGHT * usual + 2 * np.sqrt(usual):
            heaps.append(values[at])
    return np.sort(heaps[: min(_MAX_HEAPS, len(values) - 3)])


def is_discrete(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether tallied values tie so often that they need spreading."""
    n, pairs = counts.sum(), counts @ (counts - 1.0)
    if pairs >= max(_TIED_PAIRS * n * (n - 1), min(6, n * (n - 1)), 1):
        return True
    if n >= _ROWS_PER_STEP * len(values) and find_steps(values, counts):
        return True
    return counts.max() >= 0.03 * n and len(find_heaps(values, counts, None)) > 0


def even_shares(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a number in (0, 1) per row, evenly spread among rows of equal `y`."""
    places = np.unique(y, return_inverse=True)[1]
    order = np.argsort(places, kind="stable")  # The rows are in random order already.
    totals = np.bincount(places, weights)
    shares = np.empty(len(y))
    shares[order] = np.cumsum(weights[order]) - weights[order] / 2
    return ((shares - (np.cumsum(totals) - totals)[places]) / totals[places]).clip(0, 1)


def dequantized(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a standardised column with its ties spread out, if it is discrete.

    Equal values are spread evenly over the gap between distinct values. A heap in an
    otherwise continuous column is spread over half the robust scale times its share.
    """
    values, places, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) == len(y) or not is_discrete(values, counts):
        return y
    spread = np.ptp(np.quantile(values, [0.1, 0.9])) / NORMAL_INTERDECILE_RANGE
    heap = 0.5 * counts / len(y) * min(spread, y.std())
    width = np.maximum(median_gap(y[:, None]), heap)
    return y + width[places] * (even_shares(y, weights) - 0.5)
