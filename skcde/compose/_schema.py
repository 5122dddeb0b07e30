"""The columns of a user's table: read as numbers and codes, and written back."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data import Calendar
from .._optional import optional_module
from .._persistence import saved
from .._tables import as_frame, column_of
from ._column_type import ColumnType
from ._local_days import calendar_of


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
        calendar = calendar_of(table, rows)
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
        """Return the numbers or codes of column `j` as values of this `kind`."""
        if j in self.labels:
            cells = [self.originals[j][int(code)] for code in values]
        elif j in self.calendar.columns:
            cells = self.calendar.columns[j].values(values.clip(*kind.days))
        else:
            cells = values.tolist()
        return list(map(kind.spelled, cells))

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
        module = optional_module(self.library, "examples")
        return (module.table if self.library == "pyarrow" else module.DataFrame)(
            columns
        )

    def filled(self, table: Any, gaps: np.ndarray, values: np.ndarray) -> Any:
        """Return a copy of `table` with `values` in its `gaps`; all of one shape."""
        frame = as_frame(table)
        library = "" if frame is None else frame.implementation.value
        result: Any = table.copy() if frame is None else frame.clone()
        for j in np.flatnonzero(gaps.any(0)).tolist():
            column, is_gap = column_of(table, j), gaps[:, j]
            kind = ColumnType.of(column)
            if frame is not None and is_gap.all():  # It may have no type of its own.
                kind = self.types[j] if library == self.library else ColumnType()
            guesses = self.decoded(values[is_gap, j], j, kind)
            if frame is None:
                result[is_gap, j] = guesses
            else:
                series = kind.series(column.name, guesses, library)
                result = result.with_columns(_merged(column, is_gap, series))
        return result if frame is None else result.to_native()


def _merged(column: nw.Series[Any], is_gap: np.ndarray, guesses: Any) -> nw.Series[Any]:
    """Return `column` with native `guesses` in its gaps, and its other cells intact."""
    new = nw.from_native(guesses, series_only=True).alias(column.name)
    if is_gap.all():
        return new
    kept = column[np.flatnonzero(~is_gap)]
    if column.implementation.is_pandas():  # The guesses may add categories.
        kept = nw.from_native(kept.to_native().astype(guesses.dtype), series_only=True)
    both = nw.concat([kept.to_frame(), new.to_frame()]).get_column(column.name)
    return both[np.argsort(np.argsort(is_gap, kind="stable"))]
