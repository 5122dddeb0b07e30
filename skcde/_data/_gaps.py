"""Rows with a gap or a category that training did not teach, by multiple imputation."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..distributions import ConditionalModel, Densities, mixed

N_IMPUTATIONS = 20
_N_DONORS = 400
_PENALTIES = 10.0 ** np.arange(-3, 8)


def donor_rows(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a sample of rows that are in random order, drawn by their weights."""
    totals = np.cumsum(weights[:_N_DONORS])
    levels = np.arange(0.5, len(totals)) / len(totals)
    return X[np.searchsorted(totals, levels * totals[-1])].astype(np.float32)


def _regression(
    A: np.ndarray, B: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a ridge regression of `B` on `A` at `new`, and leave-one-out errors."""
    centre, level = A.mean(0), B.mean(0)
    U, roots, axes = np.linalg.svd(A - centre, full_matrices=False)
    projections = U.T @ (B - level)

    def errors(penalty: float) -> np.ndarray:
        kept = roots**2 / (roots**2 + penalty)
        freedom = np.maximum(1 - 1 / len(A) - np.square(U) @ kept, 1e-6)
        return (B - level - U * kept @ projections) / freedom[:, None]

    penalty = min(_PENALTIES, key=lambda penalty: np.square(errors(penalty)).sum())
    slopes = axes.T * (roots / (roots**2 + penalty)) @ projections
    return level + (new - centre) @ slopes, errors(penalty)


def imputations(X: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Return copies (imputations, rows, columns) of `X` with its NaN filled.

    A gap is its regression on the row's other columns plus evenly spread errors.
    """
    filled, donors = np.tile(X, (N_IMPUTATIONS, 1, 1)), donors.astype(float)
    patterns, which = np.unique(np.isnan(X), axis=0, return_inverse=True)
    ranks = (np.arange(0.5, N_IMPUTATIONS) / N_IMPUTATIONS * len(donors)).astype(int)
    for index in np.flatnonzero(patterns.any(1)):
        gaps, rows = patterns[index], np.flatnonzero(which.ravel() == index)
        known = X[np.ix_(rows, ~gaps)]
        means, errors = _regression(donors[:, ~gaps], donors[:, gaps], known)
        errors = errors[np.lexsort(errors.T[::-1].round(4))[ranks]]
        filled[:, rows[:, None], gaps] = means + errors[:, None]
    return filled


@saved("Imputing")
@dataclass(frozen=True)
class Imputing:
    """A `model` that imputes gaps itself, and needs memory for all the copies."""

    model: ConditionalModel

    @property
    def floats_per_row(self) -> int:
        return N_IMPUTATIONS * (self.model.floats_per_row + 4000)

    def densities(self, *inputs: np.ndarray) -> Densities:
        return self.model.densities(*inputs)


@saved("ImputingModel")
@dataclass(frozen=True)
class ImputingModel(Imputing):
    """The mixture of a `model` over the values that may fill the NaN in its X.

    Unless they are `regressed` on the other columns, those are the `donors`' own.
    """

    donors: np.ndarray
    regressed: bool = False

    def densities(self, *inputs: np.ndarray) -> Densities:
        X, *others = inputs
        if self.regressed:
            filled = imputations(X, self.donors)
        else:
            filled = np.where(np.isnan(X), self.donors[:, None], X)
        parts = [self.model.densities(each, *others) for each in filled]
        return mixed(parts, np.full(len(parts), 1 / len(parts)))
