"""Tied values of y: find their steps and heaps, or spread them out.

Ties have no density, so a method that needs points could raise its likelihood without
limit by putting a spike on each.
"""

import numpy as np

from ..distributions import Steps, Support
from ._scaling import NORMAL_INTERDECILE_RANGE

_TIED_PAIRS = 0.03  # The share of equal pairs from which a column is discrete.
_ROWS_PER_STEP = 4  # So is one on steps, with this many rows to a distinct value.
_MAX_STEPS_PER_ROW = 2.0  # In the interquartile range. Finer steps hardly tie rows.
_DIVISORS = (1, 2, 3, 4, 5, 10)  # Of the least gap, which may span several steps.
# A heap has this share of the rows, and this many times the count of its neighbours.
_MIN_HEAP_SHARE, _HEAP_HEIGHT, _MAX_HEAPS = 0.01, 3.0, 12
_COMMON_SHARE = 0.05
_MAX_LEVELS, _MAX_NEW_SHARE = 32, 0.02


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
        if np.abs(values).max() > 1e14 * size:  # Floats cannot tell such steps apart.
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


def _chance_ties(
    values: np.ndarray, counts: np.ndarray, at: int, steps: Steps | None
) -> float:
    """Return how many others a row at `values[at]` would tie with, were it no heap."""
    near = np.setdiff1d(np.arange(max(at - 10, 0), min(at + 11, len(values))), at)
    if steps is None:
        return (counts[near] @ (counts[near] - 1) + 1) / counts[near].sum()
    offsets, rates = np.rint((values - values[at]) / steps.size), []
    for side in -offsets, offsets:  # The fullest run of steps on either side.
        for width in np.minimum([1, 3, 10], side.max()) if side.max() else []:
            is_in = (side[near] > 0) & (side[near] <= width)
            rates.append((counts[near] @ is_in + 0.5) / width)
    return max(rates)


def find_heaps(
    values: np.ndarray, counts: np.ndarray, steps: Steps | None, warps: bool = False
) -> np.ndarray:
    """Return the tallied values whose rows, each left out, foretell one another.

    A heap's gain in Poisson likelihood over its neighbours' rate must pay for having
    looked at every value. If the estimator `warps` steps to normal scores, those take
    care of all but the commonest.
    """
    if len(values) < 3:
        return np.empty(0)
    share = _COMMON_SHARE if steps and warps else _MIN_HEAP_SHARE
    n_tried = (counts >= max(2, share * counts.sum())).sum()
    heaps = []
    for at in np.argsort(-counts, kind="stable")[:n_tried]:
        others, chance = counts[at] - 1, _chance_ties(values, counts, at, steps)
        gain = others * np.log(others / chance) - (others - chance)
        if others > _HEAP_HEIGHT * chance and gain > np.log(100 * len(values)):
            heaps.append(values[at])
    return np.sort(heaps[: np.clip(len(values) - 3, 1, _MAX_HEAPS)])


def are_levels(counts: np.ndarray) -> bool:
    """Return whether tallied values are few, and a new row would repeat one.

    The chance of a new value is about the share of those seen once (Good 1953).
    """
    is_few = 1 < len(counts) <= min(_MAX_LEVELS, counts.sum() / _ROWS_PER_STEP)
    return is_few and (counts == 1).sum() <= _MAX_NEW_SHARE * counts.sum()


def is_discrete(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether tallied values tie so often that they need spreading."""
    n, pairs = counts.sum(), counts @ (counts - 1.0)
    if pairs >= max(_TIED_PAIRS * n * (n - 1), min(6, n * (n - 1)), 1):
        return True
    if n >= _ROWS_PER_STEP * len(values) and find_steps(values, counts):
        return True
    return counts.max() >= 0.03 * n and len(find_heaps(values, counts, None)) > 0


def is_tied(
    low: np.ndarray, high: np.ndarray, counts: np.ndarray, atoms: np.ndarray
) -> bool:
    """Return whether one column's exact values are discrete, apart from the atoms."""
    rows = ((low == high) & ~np.isin(low, atoms))[:, 0]
    return bool(rows.any() and is_discrete(*tally(low[rows, 0], counts[rows])))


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


def spread_out(
    Y: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray,
    support: Support,
) -> np.ndarray:
    """Return `Y` with equal values spread evenly over their step, declared or not."""
    if (low == high).all():
        Y = np.column_stack([dequantized(y, weights) for y in Y.T])
        return np.where(support.periodic, Y, support.fold(Y))
    shares = even_shares(Y[:, 0], weights)[:, None]
    is_closed = np.isfinite(low) & np.isfinite(high)
    low, high = (np.where(is_closed, end, Y) for end in (low, high))
    return low + shares * (high - low)
