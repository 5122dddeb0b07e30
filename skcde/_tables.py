"""Read and edit a user's table, be it an array or a pandas or polars frame."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse


def as_table(X: Any) -> Any:
    """Return a frame or sparse matrix as it is, and anything else as a 2-D array."""
    if hasattr(X, "columns") or issparse(X):
        return X
    table = np.asarray(X)
    if table.dtype.kind in "US":  # Numbers beside text in a list must stay numbers.
        table = np.asarray(X, dtype=object)
    if table.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), got {table.shape}.")
    return table


def column_position(table: Any, column: int | str) -> int:
    """Return the position of a column that is given by position or by name."""
    names, d = list(getattr(table, "columns", [])), table.shape[1]
    if isinstance(column, Integral) and -d <= int(column) < d:
        return int(column) % d
    if column in names:
        return names.index(column)
    known = f" or one of {names}" if names else ""
    raise ValueError(f"No column {column!r}: give a position below {d}{known}.")


def column_name(table: Any, position: int, default: str) -> str:
    """Return the name of a frame's column or of a series, or else `default`."""
    if hasattr(table, "columns"):
        return str(table.columns[position])
    return str(getattr(table, "name", None) or default)


def column_values(table: Any, position: int) -> np.ndarray:
    """Return a numeric column, of shape (rows,)."""
    values = getattr(table, "iloc", table)[:, position]
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        name = column_name(table, position, str(position))
        raise ValueError(f"Column {name!r} of X must hold numbers.") from None


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """Return rows by position."""
    return getattr(table, "iloc", table)[rows]


def with_column(table: Any, position: int, values: np.ndarray) -> Any:
    """Return a copy of `table` that has the floats `values` in one column."""
    if hasattr(table, "with_columns"):
        return table.with_columns(**{table.columns[position]: values})
    if hasattr(table, "isetitem"):
        table = table.copy()
        table.isetitem(position, values)
    else:
        table = table.astype(np.result_type(table, float))
        table[:, position] = values
    return table
