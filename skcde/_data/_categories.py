"""Turn one categorical column into numbers: indicators, or effects on y."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._persistence import saved
from ._columns import positions
from ._effects import Levels, level_effects
from ._folds import Folds

_MIN_LEVEL_ROWS = 3  # A level with fewer is rare, and has no indicator of its own.
#: With fewer rows that have a gap or a rare level, nothing is learnt of such rows.
MIN_ROWS_TO_LEARN = 8


@saved("CategoryCodes")
@dataclass(frozen=True)
class CategoryCodes:
    """A row of `codes` for each of the sorted `labels`, then for a gap and for others.

    A row is NaN if too few training rows had such a level to say what it means.
    """

    labels: np.ndarray
    codes: np.ndarray

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.labels.tolist())}

    def __call__(self, column: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return (rows, k) for a `column` of positions in `labels`, NaN at a gap."""
        k, known = len(self.labels), self._places
        places = [known.get(label, k + 1) for label in labels.tolist()]
        return self.codes[np.array([*places, k])[positions(column)]]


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


def target_codes(
    labels: np.ndarray,
    levels: np.ndarray,
    Y: np.ndarray,
    numbers: np.ndarray,
    weights: np.ndarray,
    folds: Folds,
) -> tuple[CategoryCodes, np.ndarray]:
    """Return each level's effects on `Y`, and the rows' own.

    A training row's code comes from the other folds, so it cannot leak that row's y.
    """
    size = len(labels) + 2
    effects = level_effects(Levels(levels, size, weights, folds), Y, numbers)
    codes = np.reshape([effect.by_level for effect in effects], (-1, size)).T
    rows = np.reshape([effect.by_row for effect in effects], (-1, len(Y))).T
    codes[_unlearnt(np.bincount(levels, minlength=size))] = np.nan
    spreads = rows.std(0) + 1e-300
    return CategoryCodes(labels, codes / spreads), rows / spreads
