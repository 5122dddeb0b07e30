"""Read and put the questions that involve several columns of y."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._kind import Kind
from ._observations import numbers
from ._rows import KNOT_FLOATS, Rows


def _given_column(kind: Kind, name: Any, values: Any) -> np.ndarray:
    """Return the `values` of a column of this `kind`, if they are all possible."""
    y = np.atleast_1d(numbers(values, f"{name!r}"))
    if y.ndim != 1:
        raise ValueError(f"Give one value of {name!r}, or one per row; got {y.shape}.")
    is_possible = np.isfinite(y) & kind.support.contains(y[:, None])
    rule = f"inside its support, ({kind.support.low[0]:g}, {kind.support.high[0]:g})"
    if kind.steps is not None:
        is_possible &= kind.steps.holds(y)
        rule += f", and on its steps of {kind.steps.size:g}"
    if not is_possible.all():
        raise ValueError(
            f"Column {name!r} cannot be {y[~is_possible][0]:g}: a value must be {rule}."
        )
    return kind.snapped(kind.support.wrap(y[:, None]))[:, 0]


def given_values(kind: Kind, given: Any, n_rows: int) -> np.ndarray:
    """Return a table (rows, columns) of the `given` values, and NaN for the others."""
    if not isinstance(given, Mapping):
        raise TypeError(f"Give a dict from columns to values; got {given!r}.")
    columns = kind.positions(list(given)) if given else []
    if len(columns) == kind.support.n_columns:
        raise ValueError("Every column is given, so none is left. Use logpdf.")
    each = [
        _given_column(kind.take([j]), name, values)
        for j, (name, values) in zip(columns, given.items(), strict=True)
    ]
    lengths = {n_rows, *map(len, each)} - {1}
    if len(lengths) > 1:
        raise ValueError(
            f"Give one value of each column, or one for each of the {n_rows} rows; got "
            f"{list(map(len, each))}."
        )
    table = np.full((max(lengths, default=1), kind.support.n_columns), np.nan)
    for j, y in zip(columns, each, strict=True):
        table[:, j] = y
    return table


def log_orthants(rows: Rows, kind: Kind, Y: np.ndarray, above: bool) -> np.ndarray:
    """Return the log chance that all columns are `above` `Y`, or that none is.

    `Y` is (rows, columns). Rows are asked only of the columns that it restricts.
    """
    low, high = kind.support.low, kind.support.high
    is_used = low <= Y if above else high > Y
    is_possible = (high > Y if above else np.isfinite(Y) & (low <= Y)) | ~is_used
    logs = np.where(is_possible.all(1), 0.0, -np.inf)
    is_used &= is_possible.all(1, keepdims=True) & np.isfinite(Y)

    def of_one(densities: Any, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return (densities.logsf(y) if above else np.log(densities.cdf(y)))[:, 0]

    def of_several(densities: Any, y: np.ndarray) -> np.ndarray:
        far = np.full_like(y, np.inf)
        return densities.log_box(*((y, far) if above else (-far, y)))

    for pattern in np.unique(is_used[is_used.any(1)], axis=0):
        at, kept = np.flatnonzero((is_used == pattern).all(1)), np.flatnonzero(pattern)
        some = rows[at]
        if not pattern.all():
            some = some.conditional(kept.tolist(), np.full(Y[at].shape, np.nan))
        ask = of_one if len(kept) == 1 else of_several
        logs[at] = some.collect(
            (), ask, Y[np.ix_(at, kept)], floats_per_row=KNOT_FLOATS
        )
    return np.minimum(logs, 0)
