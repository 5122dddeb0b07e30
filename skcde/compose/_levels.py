"""The factor of a column with unevenly spaced values, such as a count's log."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import row_labels
from .._persistence import saved
from ._factors import UNSEEN, Quantiles, at_levels

_ROWS_PER_LEVEL = 4
_MAX_NEW_SHARE = 0.01  # Of future rows that would have a value not seen in training.
_TOLERANCE = 1e-6  # Relative. A value may have passed through float32.


@saved("Levels")
@dataclass(frozen=True)
class Levels:
    """The sorted `values` that a column takes; like `Steps`, but uneven."""

    values: np.ndarray

    def ranks(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted((self.values[:-1] + self.values[1:]) / 2, y)

    def nearest(self, y: np.ndarray) -> np.ndarray:
        return self.values[self.ranks(y)]

    def holds(self, y: np.ndarray) -> np.ndarray:
        return np.isclose(y, self.nearest(y), rtol=_TOLERANCE, atol=0)


def n_groups_of(ranks: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return how many groups, or else rows, have each rank."""
    if groups is not None:
        ranks = ranks[np.unique(row_labels(np.c_[ranks, groups]), return_index=True)[1]]
    return np.bincount(ranks)


def find_levels(y: np.ndarray, groups: np.ndarray | None) -> Levels | None:
    """Return the values of `y`, if a new row would repeat one.

    The chance of a new value is about the share of those that only one row or group has
    (Good 1953).
    """
    values, ranks, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) > len(y) / _ROWS_PER_LEVEL:
        return None
    is_lone = n_groups_of(ranks, groups) == 1
    return Levels(values) if counts @ is_lone <= _MAX_NEW_SHARE * counts.sum() else None


@saved("LevelFactor")
@dataclass(frozen=True)
class LevelFactor:
    """`factor` models the rank among `steps`. Another value is as a new category."""

    factor: Any
    steps: Levels

    @property
    def n_levels(self) -> int:
        return getattr(self.factor, "n_levels", 0)

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.factor.log_density(X, 1.0 * self.steps.ranks(y))
        return np.where(self.steps.holds(y), logs, logs + np.log(UNSEEN))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        ranks, values = self.factor.predict_distribution(X), self.steps.values
        return Quantiles(lambda u: values[np.rint(at_levels(ranks, u)).astype(np.intp)])
