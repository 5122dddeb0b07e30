"""How far a row lies from the training rows, in the columns that matter.

The idea is that of Meyer and Pebesma's (2021) area of applicability.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._data import Compression, Folds
from .._persistence import saved

_MAX_ROWS, _MAX_COLUMNS, _MEASURED_ROWS = 40_000, 12, 2000


class Layout(NamedTuple):
    """The training rows encoded as new rows would be, and what their columns are."""

    X: np.ndarray  # (rows, encoded columns)
    categories: dict[int, np.ndarray]  # The encoded columns of each categorical one.
    times: list[int]  # Those of elapsed time.
    is_open: np.ndarray  # (encoded columns,): whether a new value may leave the range.
    forecasts: Folds | None = None  # The user's splits, if they go along `times[0]`.


class Distances(NamedTuple):
    """Each row's distance to the nearest training row, and what it is made of."""

    whole: np.ndarray  # (rows,)
    beyond: np.ndarray  # (rows, columns): outside each column's range.
    unseen: np.ndarray  # (rows,): from categories that no training row has.


def remoteness(distances: Distances, usual: float) -> np.ndarray:
    """Return by how much rows are farther than `usual`, plus how far out of range."""
    outside = np.linalg.norm(distances.beyond, axis=1)
    return np.maximum(distances.whole - usual, 0) + outside


@saved("Novelty")
@dataclass(frozen=True)
class Novelty:
    """Training rows as `points`: some encoded `columns` times their `weights`.

    They are `evened` first, or the ordinary rows of a long tail would all be far.
    `levels` gives the weight and the known codes of each category that matters, and
    `usual` the sorted distances of training rows to the nearest other one.
    """

    columns: np.ndarray
    weights: np.ndarray
    points: np.ndarray
    levels: dict[int, tuple[float, np.ndarray]]
    usual: np.ndarray
    evened: Compression

    @classmethod
    def of(
        cls,
        layout: Layout,
        raw: np.ndarray,
        importances: np.ndarray,
        groups: np.ndarray | None,
    ) -> "Novelty":
        """Return the metric that weighs the columns by their `importances`."""
        X = layout.X[:_MAX_ROWS]
        importances = importances * (np.ptp(layout.X, axis=0) > 0)
        if not importances.any():
            importances = np.ones(len(importances))
        # What has not mattered so far may yet change with time.
        importances[layout.times] = np.maximum(
            importances[layout.times], importances.max() / 4
        )
        raw, groups = raw[:_MAX_ROWS], None if groups is None else groups[:_MAX_ROWS]
        ranked = np.argsort(-importances.round(6), kind="stable")
        ranked = ranked[importances[ranked] > 0]
        # The indicators of a category must not crowd out the numbers.
        numbers = ranked[layout.is_open[ranked]][: _MAX_COLUMNS // 3]
        chosen = [*ranked[:_MAX_COLUMNS], *numbers, *layout.times]
        columns = np.array(list(dict.fromkeys(chosen)), int)
        unit = np.linalg.norm(importances[columns])
        levels = {
            j: (float(np.linalg.norm(importances[own]) / unit), np.empty(0))
            for j, own in layout.categories.items()
            if importances[own].any()
        }
        weights, nothing = importances[columns] / unit, np.empty(0)
        evened = Compression.of(X[:, columns])
        blank = cls(columns, weights, nothing, levels, nothing, evened)
        novelty, some = blank.about(X, raw), slice(_MEASURED_ROWS)
        if groups is None:
            usual = novelty._tree.query(novelty.points[some], [2])[0][:, 0]
        else:  # New rows are of new groups.
            folds = np.unique(groups, return_inverse=True)[1] % 10
            each = [
                blank.about(X[folds != k], raw[folds != k])(
                    *(a[some][folds[some] == k] for a in (X, raw))
                ).whole
                for k in np.unique(folds[some])
            ]
            usual = np.hstack(each)
        return replace(novelty, usual=np.sort(usual))

    def placed(self, X: np.ndarray) -> np.ndarray:
        U = self.evened(X[:, self.columns].clip(-1e9, 1e9))
        return (U * self.weights).astype(np.float32)

    def about(self, X: np.ndarray, raw: np.ndarray) -> "Novelty":
        """Return the same metric round other training rows."""
        levels = {j: (w, np.unique(raw[:, j])) for j, (w, _) in self.levels.items()}
        return replace(self, points=self.placed(X[:_MAX_ROWS]), levels=levels)

    def reach(self, share: float = 0.5) -> float:
        """Return the distance within which a `share` of the rows has a neighbour."""
        return float(self.usual[int(share * (len(self.usual) - 1))])

    @property
    def main_category(self) -> int | None:
        """The categorical column that matters most, and is likely to get new levels."""
        several = {
            j: w * len(known) for j, (w, known) in self.levels.items() if len(known) > 3
        }
        return max(several, key=several.__getitem__, default=None)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def is_unseen(self, raw: np.ndarray, column: int) -> np.ndarray:
        """Return which rows have a level of this column that no training row has."""
        known, codes = self.levels[column][1], raw[:, column]
        nearest = known.take(known.searchsorted(codes), mode="clip")
        return (nearest != codes) & ~np.isnan(codes)

    def __call__(self, X: np.ndarray, raw: np.ndarray) -> Distances:
        points, tree, unseen = self.placed(X), self._tree, np.zeros(len(X))
        for j, (weight, _) in self.levels.items():
            unseen += 2 * weight**2 * self.is_unseen(raw, j)
        beyond = np.abs(points - points.clip(tree.mins, tree.maxes))
        return Distances(
            np.sqrt(tree.query(points)[0] ** 2 + unseen), beyond, np.sqrt(unseen)
        )

    def ranks(self, distances: Distances) -> np.ndarray:
        """Return the share of training rows that are nearer to others than these."""
        return np.searchsorted(self.usual, distances.whole) / len(self.usual)
