"""Turn one categorical column into numbers: indicators, or shrunken means of y."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ._folds import Folds

_MIN_LEVEL_ROWS = 3  # A level with fewer is rare, and has no indicator of its own.
#: With fewer rows that have a gap or a rare level, nothing is learnt of such rows.
MIN_ROWS_TO_LEARN = 8
_Z_OF_AN_EFFECT = 2.0  # Standard errors by which levels must differ to be encoded.


@saved("CategoryCodes")
@dataclass(frozen=True)
class CategoryCodes:
    """A row of `codes` for each of the sorted `labels`, then for a gap and for others.

    A row is NaN if too few training rows had such a level to say what it means.
    """

    labels: np.ndarray
    codes: np.ndarray

    def __call__(self, column: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return (rows, k) for a `column` of positions in `labels`, NaN at a gap."""
        k = len(self.labels)
        places = np.searchsorted(self.labels, labels)
        is_known = np.r_[self.labels, [None]][places] == labels
        places = np.append(np.where(is_known, places, k + 1), k)
        return self.codes[places[np.nan_to_num(column, nan=-1).astype(np.intp)]]


def levels_of(column: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that occur, and each row's place in them; a gap comes last."""
    used = np.unique(column[~np.isnan(column)])
    return labels[used.astype(np.intp)], np.searchsorted(used, column)


def n_indicators(levels: np.ndarray) -> int:
    return int((np.bincount(levels) >= _MIN_LEVEL_ROWS).sum())


def _unlearnt(counts: np.ndarray) -> np.ndarray:
    """Return which levels are rare, if rare levels together are too few to learn."""
    is_rare = counts < _MIN_LEVEL_ROWS
    return is_rare & (counts[is_rare].sum() < MIN_ROWS_TO_LEARN)


def indicator_codes(
    labels: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> tuple[CategoryCodes, np.ndarray]:
    """Return centred indicators that put any two levels 2 apart, and the rows' own."""
    counts = np.bincount(levels, minlength=len(labels) + 2)
    common = np.flatnonzero(counts >= _MIN_LEVEL_ROWS)
    codes = np.sqrt(2) * (np.arange(len(counts))[:, None] == common)
    unlearnt = _unlearnt(counts)
    if len(common) == 2 and unlearnt.any():
        codes = np.sqrt(2) * codes[:, 1:]
    codes -= np.bincount(levels, weights, len(counts)) @ codes / weights.sum()
    codes[unlearnt] = np.nan
    return CategoryCodes(labels, codes), np.nan_to_num(codes[levels])


def _shrinkage(levels: np.ndarray, y: np.ndarray) -> float:
    """Return the variance within levels over that between them; inf if they agree."""
    counts = np.bincount(levels)
    n, k = len(y), np.count_nonzero(counts)
    if k < 2 or n - k < 3:
        return np.inf
    means = np.bincount(levels, y) / np.maximum(counts, 1)
    within = max(np.square(y - means[levels]).sum() / (n - k), 1e-12)
    ratio = counts @ np.square(means - y.mean()) / (k - 1) / within
    if ratio < 1 + _Z_OF_AN_EFFECT * np.sqrt(2 / (k - 1) + 2 / (n - k)):
        return np.inf
    return (n - counts @ counts / n) / (k - 1) / (ratio - 1)


def _shrunken_means(
    levels: np.ndarray, size: int, y: np.ndarray, weights: np.ndarray, folds: Folds
) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels' means of centred `y`, and each row's from the other folds."""
    y, prior = y - np.average(y, weights=weights), _shrinkage(levels, y)

    def means(rows: np.ndarray | slice) -> np.ndarray:
        own, w = levels[rows], weights[rows]
        counts, totals = np.bincount(own, None, size), np.bincount(own, w, size)
        average = np.bincount(own, w * y[rows], size) / np.maximum(totals, 1e-300)
        return average * counts / (counts + prior)

    out_of_fold = np.zeros(len(y))
    for train, held_out in folds:
        out_of_fold[held_out] = means(train)[levels[held_out]]
    return means(slice(None)), out_of_fold


def target_codes(
    labels: np.ndarray,
    levels: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    folds: Folds,
) -> tuple[CategoryCodes, np.ndarray]:
    """Return each level's effects on the mean and on the spread of `Y`, and the rows'.

    A training row's code comes from the other folds, so it cannot leak that row's y.
    The effects are shrunk by empirical Bayes, and those that chance explains are left
    out.
    """
    size, effects = len(labels) + 2, []
    for y in Y.T:
        mean = _shrunken_means(levels, size, y, weights, folds)
        sizes = np.sqrt(np.abs(y - np.average(y, weights=weights) - mean[1]))
        effects += [mean, _shrunken_means(levels, size, sizes, weights, folds)]
    spreads = np.array([rows.std() for _, rows in effects])
    kept = spreads > 1e-9
    codes, rows = (
        np.column_stack(part)[:, kept] for part in zip(*effects, strict=True)
    )
    codes[_unlearnt(np.bincount(levels, minlength=size))] = np.nan
    return CategoryCodes(labels, codes / spreads[kept]), rows / spreads[kept]
