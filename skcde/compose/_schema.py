"""The columns of a user's table: read as numbers and codes, and written back."""

from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data import Calendar, cells_of, is_missing
from .._optional import optional_module
from .._persistence import saved
from .._tables import as_frame, column_of


@saved("ColumnType")
@dataclass(frozen=True)
class ColumnType:
    """A column's type in plain values, so that no frame library is saved with it."""

    name: str  # pandas' name for the dtype, or else narwhals'; none for an array.
    is_integer: bool = False
    categories: list[Any] | None = None  # Those that the dtype itself lists.
    is_ordered: bool = False
    time_arguments: tuple[Any, ...] = ()  # The unit and zone of a narwhals dtype.
    spelling: str = ""  # "text" or "date", if the values are such.

    @classmethod
    def of(cls, column: Any) -> "ColumnType":
        first = next((v for v in column if not is_missing(v)), None)
        spelling = "text" if isinstance(first, str) else ""
        spelling = "date" if type(first) is date else spelling
        if not isinstance(column, nw.Series):
            return cls("", spelling=spelling)
        dtype, is_integer = column.dtype, column.dtype.is_integer()
        if column.implementation.is_pandas():
            native = column.to_native().dtype
            listed = getattr(native, "categories", None)
            categories = None if listed is None else listed.tolist()
            is_ordered = getattr(native, "ordered", False)
            return cls(str(native), is_integer, categories, is_ordered, (), spelling)
        categories = list(dtype.categories) if isinstance(dtype, nw.Enum) else None
        own = (
            getattr(dtype, a) for a in ("time_unit", "time_zone") if hasattr(dtype, a)
        )
        return cls(
            type(dtype).__name__, is_integer, categories, False, tuple(own), spelling
        )

    def spelled(self, value: Any) -> Any:
        """Return a datetime, a timedelta or a time as this column would hold it."""
        if self.spelling and isinstance(value, datetime):
            is_day = value.timetz() == time() or self.spelling == "date"
            value = value.date() if is_day else value
        return str(value) if self.spelling == "text" else value

    def series(self, name: Any, values: list[Any], library: str) -> Any:
        """Return `values` as a column of this type; a pandas one has no index yet."""
        listed = self.categories and list(dict.fromkeys([*self.categories, *values]))
        if library == "pandas":
            pandas = optional_module("pandas", "examples")
            dtype = (
                pandas.CategoricalDtype(listed, self.is_ordered)
                if listed
                else self.name
            )
            column = pandas.Series(values, dtype=object)
            return column.astype(dtype) if self.name else column.infer_objects()
        column = nw.new_series(name, values, backend=library)  # type: ignore[arg-type]
        if self.name in ("Unknown", "Object"):
            return column
        if self.time_arguments:
            return column.cast(getattr(nw, self.name)(*self.time_arguments))
        return column.cast(nw.Enum(listed) if listed else getattr(nw, self.name))


def _is_boolean(column: Any) -> bool:
    if isinstance(column, nw.Series) and column.dtype != nw.Object:
        return column.dtype == nw.Boolean
    return any(isinstance(v, bool | np.bool_) for v in column[:100])


@saved("Schema")
@dataclass(frozen=True)
class Schema:
    """For each categorical column, its sorted `labels` and the `originals` of those."""

    names: list[Any]
    library: str
    types: list[ColumnType]
    labels: dict[int, np.ndarray]
    originals: dict[int, list[Any]]
    calendar: Calendar = Calendar()  # noqa: RUF009

    @classmethod
    def of(cls, table: Any, rows: np.ndarray, max_values: int = 0) -> "Schema":
        """Return that of a table, with the categories that occur in some `rows`.

        A numeric column counts as categorical if it has `max_values` or fewer.
        """
        frame, d = as_frame(table), table.shape[1]
        own = [column_of(table, j) for j in range(d)]
        calendar = Calendar.of(table, rows)
        columns = calendar.in_days(table)[rows]
        sizes = (len(np.unique(x[~np.isnan(x)])) for x in columns.values.T)
        few = {
            j
            for j, size in enumerate(sizes)
            if size <= max_values or _is_boolean(own[j])
        }
        categorical = (few - set(calendar.columns)) | set(columns.labels)
        columns, labels, originals = calendar.in_days(table, categorical)[rows], {}, {}
        for j in sorted(categorical):
            codes, first = np.unique(columns.values[:, j], return_index=True)
            is_known = ~np.isnan(codes)
            labels[j] = columns.labels[j][codes[is_known].astype(np.intp)]
            examples = own[j][rows[first[is_known]]]
            originals[j] = examples.tolist() if frame is None else examples.to_list()
        library = "pandas" if frame is None else frame.implementation.value
        names = list(range(d)) if frame is None else frame.columns
        types = [ColumnType.of(column) for column in own]
        return cls(names, library, types, labels, originals, calendar)

    def read(self, table: Any) -> np.ndarray:
        """Return numbers and codes: NaN for a gap, and -1 for an unseen category."""
        return self.calendar.in_days(table, self.labels).recoded(self.labels)

    def decoded(self, values: np.ndarray, j: int, kind: ColumnType) -> list[Any]:
        """Return the numbers or codes of column `j` as the user's own values."""
        if j in self.labels:
            return [self.originals[j][int(code)] for code in values]
        if j in self.calendar.columns:
            return list(map(kind.spelled, self.calendar.columns[j].values(values)))
        return (
            np.round(values).astype(np.int64) if kind.is_integer else values
        ).tolist()

    def array(self, values: np.ndarray) -> np.ndarray:
        """Return floats, or objects if there are times or any category is no number."""
        kinds = {type(value) for each in self.originals.values() for value in each}
        are_numbers = kinds <= {int, float} and not self.calendar.columns
        table = values.astype(float if are_numbers else object)
        for j in [*self.labels, *self.calendar.columns]:
            table[:, j] = self.decoded(values[:, j], j, self.types[j])
        return table

    def frame(self, values: np.ndarray) -> Any:
        columns = {
            name: kind.series(name, self.decoded(values[:, j], j, kind), self.library)
            for j, (name, kind) in enumerate(zip(self.names, self.types, strict=True))
        }
        if self.library == "pandas":
            return optional_module("pandas", "examples").DataFrame(columns)
        return nw.from_dict(columns).to_native()

    def filled(self, table: Any, gaps: np.ndarray, values: np.ndarray) -> Any:
        """Return a copy of `table` with `values` in its `gaps`; all of one shape."""
        frame = as_frame(table)
        library = "" if frame is None else frame.implementation.value
        result: Any = table.copy() if library in ("", "pandas") else frame
        for j in np.flatnonzero(gaps.any(0)).tolist():
            column, rows = column_of(table, j), np.flatnonzero(gaps[:, j])
            kind = ColumnType.of(column)
            if len(rows) == len(gaps) and library == self.library:
                kind = self.types[j]  # An empty column has no type of its own.
            guesses = self.decoded(values[rows, j], j, kind)
            if frame is None:
                result[rows, j] = guesses
                continue
            cells = np.array(cells_of(column), dtype=object)
            cells[rows] = guesses
            series = kind.series(column.name, cells.tolist(), library)
            if library == "pandas":
                result.isetitem(j, series.set_axis(table.index))
            else:
                result = result.with_columns(series)
        return result if library in ("", "pandas") else result.to_native()
