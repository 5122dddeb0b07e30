"""Read and edit a user's table: an array, or any frame that narwhals knows."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from ._optional import optional_module


def as_frame(table: Any) -> nw.DataFrame[Any] | None:
    """Return a pandas, polars or pyarrow table as a narwhals frame, or else None."""
    if isinstance(table, np.ndarray):
        return None
    if isinstance(table, nw.DataFrame):
        return table
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def _as_array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    is_text = array.dtype.kind in "US"  # Numbers in a list must stay numbers.
    return np.asarray(values, dtype=object) if is_text else array


def as_table(X: Any) -> Any:
    """Return a frame or sparse matrix as it is, and anything else as a 2-D array."""
    if issparse(X) or as_frame(X) is not None:
        return X
    table = _as_array(X)
    if table.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, features), got {table.shape}. Reshape your data "
            "with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row. "
            "Named values must be a DataFrame, unless fit was given their names."
        )
    return table


def as_rows(X: Any, fitted: Any) -> Any:
    """Return a dict, a list of dicts or a Series as the frame that was `fitted`.

    A dict holds one row, or a list for each column. Names that fit did not see are left
    out. Anything else comes back as it is.
    """
    names = list(getattr(fitted, "feature_names_in_", []))
    is_series = nw.dependencies.is_pandas_series(X) and X.index.isin(names).any()
    records = [X] if is_series or isinstance(X, Mapping) else X
    if not (names and isinstance(records, list | tuple) and records):
        return X
    if not (is_series or all(isinstance(record, Mapping) for record in records)):
        return X
    for row, record in enumerate(records):
        if missing := [name for name in names if name not in record]:
            raise ValueError(
                f"Row {row} of X lacks {missing[:10]}, which fit was given. Write a "
                "gap as None."
            )
    pandas = optional_module("pandas", "examples")
    if isinstance(X, Mapping) and any(np.ndim(X[name]) for name in names):
        return pandas.DataFrame({name: X[name] for name in names})
    return pandas.DataFrame({name: [row[name] for row in records] for name in names})


def column_names(table: Any) -> list[Any]:
    """Return the names of a frame's columns. Nothing else has any."""
    frame = as_frame(table)
    return [] if frame is None else frame.columns


def column_position(table: Any, column: int | str) -> int:
    """Return the position of a column that is given by position or by name."""
    names, d = column_names(table), table.shape[1]
    if isinstance(column, Integral) and -d <= int(column) < d:
        return int(column) % d
    if column in names:
        return names.index(column)
    known = f" or one of {names}" if names else ""
    raise ValueError(f"No column {column!r}: give a position below {d}{known}.")


def column_name(table: Any, position: int, default: str) -> str:
    """Return the name of a frame's column or of a series, or else `default`."""
    if names := column_names(table):
        return str(names[position])
    return str(getattr(table, "name", None) or default)


def column_of(table: Any, position: int) -> Any:
    """Return one column: a narwhals series of a frame, or else an array."""
    frame = as_frame(table)
    if frame is not None:
        return frame.get_column(frame.columns[position])
    if issparse(table):
        return table.tocsc()[:, [position]].toarray()[:, 0]
    return table[:, position]


def column_values(table: Any, position: int) -> np.ndarray:
    """Return a numeric column, of shape (rows,)."""
    values = np.asarray(column_of(table, position))
    if values.dtype.kind not in "mM":
        with suppress(TypeError, ValueError):
            return values.astype(float)
    name = column_name(table, position, str(position))
    raise ValueError(f"Column {name!r} of X must hold numbers, not text or dates.")


def take_rows(table: Any, rows: Any) -> Any:
    """Return a copy of some rows, by position, as the same kind of table or series."""
    rows = np.asarray(rows)
    wrapped = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and wrapped.implementation.is_pyarrow():
        text = nw.selectors.string()  # Arrow cannot take rows of a string view.
        wrapped = wrapped.with_columns(text.cast(nw.String))
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return table.tocsr()[rows] if issparse(table) else _as_array(table)[rows]


def with_column(table: Any, position: int, values: np.ndarray) -> Any:
    """Return a copy of `table` that has the floats `values` in one column."""
    frame = as_frame(table)
    if frame is not None:
        name, backend = frame.columns[position], frame.implementation
        series = nw.new_series(name, values, backend=backend)
        return frame.with_columns(series).to_native()
    table = table.toarray() if issparse(table) else table
    table = table.astype(np.result_type(table, float))
    table[:, position] = values
    return table
