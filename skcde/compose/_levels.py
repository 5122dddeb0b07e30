"""The factor of a column with a few unevenly spaced values, such as a count's log."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._persistence import saved
from ._factors import UNSEEN, Quantiles, at_levels

_MAX_LEVELS, _ROWS_PER_LEVEL = 100, 4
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


def find_levels(y: np.ndarray, groups: np.ndarray | None) -> Levels | None:
    """Return the values of `y`, if they are few and a new row would repeat one.

    The chance of a new value is about the share of those that only one row or group has
    (Good 1953).
    """
    values, counts = np.unique(y, return_counts=True)
    if len(values) > min(_MAX_LEVELS, counts.sum() / _ROWS_PER_LEVEL):
        return None
    units = np.arange(len(y)) if groups is None else groups
    is_lone = [len(np.unique(units[y == value])) == 1 for value in values]
    return Levels(values) if counts @ is_lone <= _MAX_NEW_SHARE * counts.sum() else None


@saved("LevelFactor")
@dataclass(frozen=True)
class LevelFactor:
    """`factor` models the rank among `steps`. Another value is as a new category."""

    factor: Any
    steps: Levels

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.factor.log_density(X, 1.0 * self.steps.ranks(y))
        return np.where(self.steps.holds(y), logs, logs + np.log(UNSEEN))

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        ranks, values = self.factor.predict_distribution(X), self.steps.values
        return Quantiles(lambda u: values[np.rint(at_levels(ranks, u)).astype(np.intp)])
