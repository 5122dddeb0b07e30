"""Whether a table's equal rows are coincidences, as those of nested categories are."""

import numpy as np

from .._data import Columns, row_labels


def _size(values: np.ndarray) -> int:
    return int(row_labels(values).max()) + 1


def recur_by_chance(columns: Columns) -> bool:
    """Return whether the rows are few combinations of discrete values.

    A column multiplies the combinations only by the choices that a finer one leaves:
    a city leaves one country. Rows coincide if there are fewer combinations than pairs.
    Whole numbers may be amounts and not codes, so with them the average row must recur.
    """
    X = columns.values
    rows = X[np.unique(row_labels(X), return_index=True)[1]]
    n, sizes = len(rows), np.array([_size(x[:, None]) for x in rows.T])
    untied = [j for j in np.flatnonzero(2 * sizes > n) if j not in columns.labels]
    are_whole = not np.modf(np.nan_to_num(rows[:, untied]))[0].any()
    if untied and not (are_whole and len(X) >= 2 * n):
        return False
    order, combinations = np.argsort(-sizes, kind="stable"), 1.0
    for at, j in enumerate(order):
        choices = (_size(rows[:, [j, k]]) / sizes[k] for k in order[:at])
        combinations *= min(choices, default=sizes[j])
        if combinations > n**2:
            return False
    return True
