"""Put rows in an order of their own, and merge their copies into weights.

After this step no fit can depend on the order of the rows, on the scale of the weights,
or on whether a row was repeated or given a whole-number weight.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._tables import as_table
from ._columns import read_columns
from ._folds import Folds
from ._scaling import rounded

# No user's seed: the same permutation drawn again would deal out sorted rows.
_SEED = 3_141_592_653
_MAX_SPLIT_ROWS = 200_000  # Weights may stand for this many rows, or for those given.


def validated_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return the weights (rows,), scaled so that the largest is about 1."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), got {weights.shape}."
        )
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"sample_weight must be non-negative, but row {row} has {weights[row]:g}."
        )
    if not weights.any():
        raise ValueError("sample_weight is all zero, so no row counts.")
    return np.ldexp(weights, -np.frexp(weights.max())[1])


def validated_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return a code (rows,) for each row's group, or None without groups."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have shape ({n_rows},), got {labels.shape}.")
    codes = read_columns(as_table(labels.reshape(-1, 1)), anything=True).values[:, 0]
    if np.isnan(codes).any():
        raise ValueError(f"groups has no label in row {np.argmax(np.isnan(codes))}.")
    exact = labels.ravel() if labels.dtype.kind in "iu" else codes
    return np.unique(exact, return_inverse=True)[1]


def row_labels(table: np.ndarray) -> np.ndarray:
    """Return a label per row, shared by equal rows and rising in their sorted order."""
    labels = np.zeros(len(table), np.intp)
    for column in table.T:
        if labels.max(initial=0) == len(table) - 1:
            break
        codes = np.unique(column, return_inverse=True)[1]
        if labels.any():
            joint = labels * (codes.max() + 1) + codes
            codes = np.unique(joint, return_inverse=True)[1]
        labels = codes
    return labels


def fold_roles(folds: Folds, n_rows: int) -> np.ndarray:
    """Return a label per row, shared by rows that every fold treats alike."""
    labels = np.zeros(n_rows, np.intp)
    for train, held_out in folds:
        labels *= 4
        labels[train] += 1
        labels[held_out] += 2
        labels = np.unique(labels, return_inverse=True)[1]
    return labels


def _whole_multiples(weights: np.ndarray, max_total: int) -> np.ndarray | None:
    """Return the least whole numbers in the proportions of `weights`, if there are."""
    unit, total = weights.min(), weights.sum()
    while total <= unit * max_total * (1 + 1e-9):
        counts = np.round(weights / unit)
        rests = np.abs(weights - counts * unit)
        is_whole = rests <= (1e-7 + 1e-9 * counts) * unit
        if is_whole.all():
            return counts.astype(np.intp)
        unit = rests[~is_whole].min()  # Euclid's algorithm.
    return None


def row_counts(weights: np.ndarray) -> np.ndarray:
    """Return how many rows each stands for, if the weights could be repeats."""
    counts = _whole_multiples(weights, max(len(weights), _MAX_SPLIT_ROWS))
    return np.ones(len(weights), np.intp) if counts is None else counts


def resampled(weights: np.ndarray) -> np.ndarray:
    """Return row numbers, each repeated about in proportion to its weight."""
    counts = _whole_multiples(weights, 4 * len(weights))
    if counts is None:
        ends = np.cumsum(weights) / weights.mean()
        counts = np.diff(np.round(ends), prepend=0).astype(np.intp)
    return np.arange(len(weights)).repeat(counts)


@dataclass(frozen=True)
class DistinctRows:
    """One of each set of equal rows, in sorted order.

    Equal rows are either *copies*, which must stay in one fold, or *coincidences*,
    which are independent. They can be coincidences only if y is discrete or censored,
    and the same x also comes with another y. `counts` is how many rows each then
    stands for.
    """

    rows: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, Y: np.ndarray, others: np.ndarray, weights: np.ndarray
    ) -> "DistinctRows":
        """Merge the rows that agree in `X`, `Y` and `others`, each (rows, columns)."""
        given = np.flatnonzero(weights > 1e-12 * weights.max())
        of_x = row_labels(X[given])
        labels = row_labels(np.column_stack([of_x, Y[given], others[given]]))
        first = np.empty(labels.max() + 1, np.intp)
        first[labels[::-1]] = np.arange(len(given))[::-1]
        totals = np.bincount(labels, weights[given])
        counts = _whole_multiples(totals, max(len(given), _MAX_SPLIT_ROWS))
        counts = np.bincount(labels) if counts is None else counts
        shares_x = np.bincount(of_x[first])[of_x[first]] > 1
        return cls(given[first], totals, np.where(shares_x, counts, 1))

    def shuffled(self, is_discrete: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in a fixed random order, and their weights, of mean 1."""
        counts = np.where(is_discrete, self.counts, 1)
        order = np.random.RandomState(_SEED).permutation(counts.sum())
        weights = (self.weights / counts).repeat(counts)[order]
        mantissas, exponents = np.frexp(weights / weights.mean())
        weights = np.ldexp(rounded(mantissas, 33), exponents)
        return self.rows.repeat(counts)[order], weights
