"""The training rows, as every estimator's `_fit` gets them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._tables import take_rows
from ..distributions import Support
from ._columns import Columns
from ._folds import N_FOLDS, Folds, partition, renumbered, trimmed, tuning_folds
from ._outcome import Outcome
from ._ties import spread_out

_PER_ROW = (
    "X",
    "Y",
    "low",
    "high",
    "weights",
    "groups",
    "tasks",
    "atom",
    "rows",
    "raw_y",
    "raw_low",
    "raw_high",
    "columns",
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Independent rows in a fixed random order, as `DistinctRows` makes them.

    For an estimator of p(x), `Y` holds the rows and `X` has no columns.
    """

    X: np.ndarray  # (rows, encoded columns)
    Y: np.ndarray  # (rows, columns), as recorded but in the model's units
    low: np.ndarray  # The bounds of Y: itself, a step's edges, or those of censoring.
    high: np.ndarray
    weights: np.ndarray  # (rows,), positive and of mean 1
    groups: np.ndarray | None  # (rows,), if predictions are for new groups
    splits: Folds | None  # Those of the user's cv.
    tasks: np.ndarray | None  # (rows,), for a meta-learner
    atom: np.ndarray  # (rows,): a position in the outcome's atoms, or their number
    outcome: Outcome
    columns: Columns  # X as it was read, and the cycles of its dates
    sources: np.ndarray  # (encoded columns,): the feature that each comes from
    n_features: int
    rows: np.ndarray  # (rows,): positions in the user's table
    raw_y: np.ndarray  # `Y` in the user's units
    raw_low: np.ndarray  # The same, but where y is censored.
    raw_high: np.ndarray
    user_X: Any
    user_y: Any

    def __len__(self) -> int:
        return len(self.Y)

    def __getitem__(self, rows: Any) -> "Dataset":
        arrays = ((name, getattr(self, name)) for name in _PER_ROW)
        some = {name: array[rows] for name, array in arrays if array is not None}
        some["weights"] = some["weights"] * len(some["Y"]) / some["weights"].sum()
        if len(np.unique(some.get("groups", []))) == 1:  # None could be held out.
            some["groups"] = None
        if self.splits is not None:
            some["splits"] = renumbered(self.splits, np.arange(len(self))[rows]) or None
        return replace(self, **some)

    @property
    def support(self) -> Support:
        """That of `Y`. An angle may lie up to half a turn beyond it."""
        return self.outcome.model_support

    @property
    def is_exact(self) -> bool:
        """Whether every y is a point, and none a step or a censored interval."""
        return self.low is self.high or bool((self.low == self.high).all())

    def raw_X(self) -> Any:
        """Return a fresh copy of these rows of X as the user gave it."""
        return take_rows(self.user_X, self.rows)

    def given_y(self) -> Any:
        """Return these rows of y as the user gave it, censored or with its index."""
        return take_rows(self.user_y, self.rows)

    def points(self) -> np.ndarray:
        """Return `Y` dequantized, for a method that needs points with a density.

        Equal values are spread evenly over their step, declared or not. A y with few
        ties comes back as it is, and so does a value censored on one side.
        """
        return spread_out(self.Y, self.low, self.high, self.weights, self.support)

    def folds(self, rng: Any, max_train: int, max_held_out: int = 1000) -> Folds:
        """Return folds to tune on: as few as hold out about `max_held_out` rows."""
        if self.splits is not None:
            return trimmed(self.splits, rng, max_train, max_held_out)
        return tuning_folds(len(self), self.groups, rng, max_train, max_held_out)

    def partition(self, rng: Any) -> Folds:
        """Return folds for out-of-fold predictions.

        Each row is held out once, unless the user's cv says otherwise.
        """
        return self.splits or partition(len(self), self.groups, N_FOLDS, rng)
