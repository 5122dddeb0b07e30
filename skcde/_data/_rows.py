"""Put rows in an order of their own, and say which equal rows are independent.

After this step no fit can depend on the order of the rows, or on whether a row was
repeated or given a whole-number weight.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._tables import is_missing
from ._columns import Columns
from ._folds import Folds
from ._labels import factorized
from ._scaling import rounded

# An unusual seed, so that a user's shuffle cannot correlate with ours.
_SEED = 3_141_592_653
_MAX_SPLIT_ROWS = 200_000  # Weights may stand for this many rows, or for those given.
_FEW_ROWS = 200  # A common factor of the counts is not cancelled below this many rows.
_OUTLYING = 6  # Times the usual count, which no spread of sampling weights explains.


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


def rows_meant(sample_weight: Any, weights: np.ndarray) -> float:
    """Return the sum of whole-number weights, or 0 for others, which count nothing."""
    given = np.ones(1) if sample_weight is None else np.asarray(sample_weight, float)
    if np.modf(given)[0].any():
        return 0.0
    return float(np.minimum(given * (weights > 0), _MAX_SPLIT_ROWS).sum())


def validated_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return a code (rows,) for each row's group, or None without groups."""
    if groups is None:
        return None
    labels = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have shape ({n_rows},), got {labels.shape}.")
    distinct, codes = factorized(labels.ravel())
    if (gaps := np.array([*map(is_missing, distinct)], bool)[codes]).any():
        raise ValueError(f"groups has no label in row {np.argmax(gaps)}.")
    keys = [(isinstance(label, str), label) for label in distinct]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes]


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


def resampled(weights: np.ndarray) -> np.ndarray:
    """Return row numbers, each repeated about in proportion to its weight."""
    counts = _whole_multiples(weights, 4 * len(weights))
    if counts is None:
        ends = np.cumsum(weights) / weights.mean()
        counts = np.diff(np.round(ends), prepend=0).astype(np.intp)
    return np.arange(len(weights)).repeat(counts)


def _is_grid(columns: Columns) -> bool:
    """Return whether distinct rows are few combinations of discrete values.

    Numbers are discrete if they tie, or fill a good part of their steps.
    """
    n, cells = len(columns.values), 0.0
    for j, x in enumerate(columns.values.T):
        values = np.unique(x[~np.isnan(x)]) / 2
        is_tied = j in columns.labels or 2 * len(values) <= n or len(values) < 2
        if not is_tied and np.ptp(values) > 4 * len(values) * np.diff(values).min():
            return False
        cells += np.log(max(len(values), 1))
    return cells <= 2 * np.log(n) + 1e-9


def _counts(totals: np.ndarray, n_rows: float, n_given: int) -> np.ndarray | None:
    """Return whole numbers in the proportions of `totals`, which stand for `n_rows`."""
    counts = _whole_multiples(totals, max(n_given, _MAX_SPLIT_ROWS))
    if counts is None:
        return None
    return counts * max(
        int(min(n_rows, _FEW_ROWS + counts.sum() - 1) // counts.sum()), 1
    )


@dataclass(frozen=True)
class DistinctRows:
    """One of each set of equal rows, in sorted order, with the set's total weight.

    A repeated row cannot be told from a weighted one. Equal rows are independent
    *coincidences* if the table shows that they recur by chance: their x does and their
    y is discrete, or they are far more than any spread of weights explains. Those stand
    apart, as `counts` rows. Other copies stay one row of greater weight, since in
    separate folds each would give the other away.
    """

    rows: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    is_outlying: np.ndarray

    @classmethod
    def of(
        cls,
        columns: Columns,
        Y: np.ndarray,
        others: np.ndarray,
        weights: np.ndarray,
        n_rows: float,
    ) -> "DistinctRows":
        """Merge the rows that agree in `columns`, `Y` and `others`.

        Together the `weights` stand for `n_rows`.
        """
        given = np.flatnonzero(weights > 1e-12 * weights.max())
        of_x = row_labels(columns.values[given])
        labels = row_labels(np.column_stack([of_x, Y[given], others[given]]))
        first = np.empty(labels.max() + 1, np.intp)
        first[labels[::-1]] = np.arange(len(given))[::-1]
        totals = np.bincount(labels, weights[given])
        counts = _counts(totals, n_rows, len(given))
        counts = np.bincount(labels) if counts is None else counts
        usual = np.sort(counts)[-min(int(np.sqrt(len(counts))) + 1, len(counts))]
        is_outlying = counts > _OUTLYING * usual
        recurs = is_outlying | (np.bincount(of_x[first])[of_x[first]] > 1)
        if counts[~recurs].max(initial=0) > 1:
            recurs |= _is_grid(columns[given[first]])
        return cls(given[first], totals, np.where(recurs, counts, 1), is_outlying)

    def shuffled(self, is_discrete: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows in a fixed random order, and their weights, of mean 1."""
        counts = np.where(is_discrete | self.is_outlying, self.counts, 1)
        order = np.random.RandomState(_SEED).permutation(counts.sum())
        weights = (self.weights / counts).repeat(counts)[order]
        mantissas, exponents = np.frexp(weights / weights.mean())
        weights = np.ldexp(rounded(mantissas, 33), exponents)
        return self.rows.repeat(counts)[order], weights
