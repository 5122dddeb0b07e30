"""What is known of each row's y, in one standardised column."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._learners import intraclass_correlation
from ..distributions import Densities, Support
from ._folds import N_FOLDS, Folds

#: The narrowest density, in robust standard deviations.
LEAST_ERROR = 1e-8
_MAX_OUT_OF_FOLD = 40_000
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
class Responses:
    """Values known to lie from `low` to `high`, of which `y` is one."""

    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | slice) -> "Responses":
        groups = None if self.groups is None else self.groups[rows]
        y, low, high = self.y[rows], self.low[rows], self.high[rows]
        return Responses(y, low, high, self.weights[rows], groups)

    @cached_property
    def are_closed(self) -> bool:
        """Whether no interval is open at an end."""
        return bool(np.isfinite(self.high - self.low).all())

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

    @property
    def units(self) -> np.ndarray:
        """A number for each row's group, or for the row itself without groups."""
        if self.groups is None:
            return np.arange(len(self))
        return np.unique(self.groups, return_inverse=True)[1]

    def folds(self) -> Folds:
        """Return folds of rows in random order, with groups whole."""
        units = self.units
        held_out = [units % N_FOLDS == k for k in range(min(N_FOLDS, units.max() + 1))]
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]

    def tuning_folds(self) -> Folds:
        """Return as many of the `folds` as it takes to choose a penalty."""
        share = max(
            _HELD_OUT_ROWS / len(self), _HELD_OUT_GROUPS / (self.units.max() + 1)
        )
        return self.folds()[: int(np.ceil(N_FOLDS * share))]

    def log_likelihoods(self, densities: Densities) -> np.ndarray:
        """Return log densities of exact rows, and log probabilities of the others."""
        is_exact, logs = self.low == self.high, np.zeros((len(self), 1))
        if is_exact.any():
            logs = densities.logpdf(densities.support.fold(self.y[:, None, None]))
        if is_exact.all():
            return logs[:, 0]
        masses = densities.log_mass(self.low[:, None], self.high[:, None])
        return np.where(is_exact, logs[:, 0], masses[:, 0])
