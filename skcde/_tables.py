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


def _is_record(value: Any, names: list[str]) -> bool:
    is_series = nw.dependencies.is_pandas_series(value)
    return isinstance(value, Mapping) or (is_series and value.index.isin(names).any())


def as_named_rows(X: Any, names: Any, is_partial: bool = False) -> Any:
    """Return a dict, a Series or a list of them as a frame with these `names`.

    A dict holds one row, or a list for each column. Other names are left out, and if it
    `is_partial` some may be missing. Anything else comes back as it is.
    """
    names = [] if names is None else list(names)
    records = X if isinstance(X, list | tuple) else [X]
    if not (names and records and all(_is_record(each, names) for each in records)):
        return X
    names = [name for name in names if not is_partial or name in records[0]] or names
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


def as_rows(X: Any, fitted: Any) -> Any:
    """Return `as_named_rows` with the columns of the frame that was `fitted`."""
    return as_named_rows(X, getattr(fitted, "feature_names_in_", None))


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
    raise ValueError(
        f"Column {name!r} of X must hold numbers, not text, dates or durations."
    )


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
