"""What one column's model is given: its inputs, and what is known of each row's y."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data import Folds
from .._learners import intraclass_correlation
from ..distributions import Support

#: The narrowest density, in robust standard deviations.
LEAST_ERROR = 1e-8
_MAX_OUT_OF_FOLD = 40_000
_N_FOLDS = 5
_HELD_OUT_ROWS, _HELD_OUT_GROUPS = 1200, 200  # Enough to choose a penalty.


def n_out_of_fold(n_rows: int) -> int:
    """Return how many of the shuffled rows get predictions made without them.

    All rows teach the location; only these teach what depends on its errors.
    """
    return min(n_rows, _MAX_OUT_OF_FOLD)


def differences(y: np.ndarray, centre: np.ndarray, support: Support) -> np.ndarray:
    """Return y - centre, the short way round for angles."""
    return support.wrap(y[..., None], centre[..., None])[..., 0] - centre


@dataclass(frozen=True)
class _Rows:
    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays: dict[str, Any] = {f.name: getattr(self, f.name) for f in fields(self)}
        return replace(self, **{k: v[rows] for k, v in arrays.items() if v is not None})


@dataclass(frozen=True)
class Inputs(_Rows):
    """Standardised features, and other learners' predictions, out-of-fold in training.

    `offset` is the user's regressor, or zero. `locations` join the location's stack,
    and `log_scales` the scale's features; in training either may hold NaN.
    """

    X: np.ndarray  # (rows, features)
    offset: np.ndarray  # (rows,)
    locations: np.ndarray  # (rows, learners)
    log_scales: np.ndarray  # (rows, learners)

    @classmethod
    def of(cls, X: np.ndarray, offset: np.ndarray) -> Self:
        """Return the inputs of a model with no further learners."""
        none = np.empty((len(X), 0))
        return cls(X, offset, none, none)


@dataclass(frozen=True)
class Responses(_Rows):
    """Values known to lie from `low` to `high`, of which `y` is one."""

    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def are_exact(self) -> bool:
        return bool((self.low == self.high).all())

    def moved_to(self, y: np.ndarray, scale: np.ndarray | float = 1.0) -> Self:
        """Return these values at `y`, with their bounds' distances over `scale`."""
        low, high = (y + (bound - self.y) / scale for bound in (self.low, self.high))
        return replace(self, y=y, low=low, high=high)

    def regrouped(self) -> Self:
        """Return them without groups if there is but one, or one per row."""
        n_groups = 0 if self.groups is None else len(np.unique(self.groups))
        return self if 1 < n_groups < len(self) else replace(self, groups=None)

    def counted(self, residuals: np.ndarray) -> Self:
        """Return them with weights that sum to the effective number of rows (Kish).

        Groups count for less if their `residuals` are alike. The squares, which tell
        of spread and shape, have the square of that correlation.
        """
        weights = self.weights * self.weights.sum() / (self.weights @ self.weights)
        if self.groups is not None:
            correlation = intraclass_correlation(residuals, self.groups)
            sizes = np.bincount(self.groups)
            others = sizes @ sizes / len(self) - 1
            weights /= 1 + others * correlation**2
        return replace(self, weights=weights)

    def tuning_folds(self) -> Folds:
        """Return enough of five folds of rows in random order, with groups whole."""
        labels = np.arange(len(self)) if self.groups is None else self.groups
        labels = np.unique(labels, return_inverse=True)[1]
        share = max(_HELD_OUT_ROWS / len(self), _HELD_OUT_GROUPS / (labels.max() + 1))
        n_folds = min(int(np.ceil(share * _N_FOLDS)), _N_FOLDS, labels.max() + 1)
        held_out = [labels % _N_FOLDS == fold for fold in range(n_folds)]
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]
