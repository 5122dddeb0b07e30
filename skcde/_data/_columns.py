"""Read a user's columns as numbers and categories, or name the one at fault."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from .._runtime import check_memory
from .._tables import as_frame, is_missing
from ._labels import as_known_labels, factorized
from ._times import MISSPELLED, is_time, kind_of_times, read_times

_PLAIN = nw.Float64, nw.Int64  # A frame of these becomes an array at once.


@dataclass(frozen=True)
class Columns:
    """`values` (rows, columns) has NaN for a gap, and codes in a categorical column.

    A code is a position in ``labels[column]``, which is sorted text, so that it
    depends neither on the order of the rows nor on the library of the frame.

    A date's column holds elapsed days. `times` has, for its position, those of the
    (cosine, sine) of each of its cycles, shortest first. Cycles follow the user's
    columns, and `appended` says which of those each comes from.
    """

    values: np.ndarray
    labels: dict[int, np.ndarray] = field(default_factory=dict)
    times: dict[int, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    appended: tuple[int, ...] = ()

    def __getitem__(self, rows: Any) -> "Columns":
        return Columns(self.values[rows], self.labels, self.times, self.appended)

    @property
    def n_features(self) -> int:
        """How many of the columns are the user's."""
        return self.values.shape[1] - len(self.appended)

    def sources(self, positions: np.ndarray) -> np.ndarray:
        """Return the user's column that each of these comes from."""
        if not self.appended:
            return positions
        return np.r_[: self.n_features, self.appended][positions]

    def recoded(self, labels: dict[int, np.ndarray]) -> np.ndarray:
        """Return the values with codes that count in `labels`, or -1 if not there."""
        values = self.values.copy()
        for j, known in labels.items():
            places = {label: code for code, label in enumerate(known)}
            codes = np.array([*(places.get(v, -1) for v in self.labels[j]), np.nan])
            values[:, j] = codes[positions(values[:, j])]
        return values


def positions(codes: np.ndarray) -> np.ndarray:
    """Return codes as indices, which are -1 at a gap."""
    return np.fmax(codes, -1).astype(np.intp)


def _as_numbers(values: list[Any]) -> np.ndarray | None:
    try:
        return np.array([np.nan if is_missing(v) else float(v) for v in values])
    except (TypeError, ValueError):
        return None


def _read_objects(
    column: Any, name: Any, is_category: bool | None, anything: bool, seen: Any = ()
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return numbers, or codes and their labels. `is_category` is None if unknown."""
    try:
        distinct, codes = factorized(column)
    except TypeError:
        if anything:
            return _read_objects(np.array([str(v) for v in column]), name, True, True)
        raise TypeError(
            f"Column {name!r} of X holds lists or other containers. Each argument "
            "must be a string or a real number."
        ) from None
    if not anything and any(map(is_time, distinct)):
        raise _dates_error(name)
    if any(isinstance(value, complex) for value in distinct):
        raise ValueError(f"Complex data not supported, as in column {name!r} of X.")
    numbers = None if is_category else _as_numbers(distinct)
    if numbers is not None:
        is_text = not all(is_missing(v) or isinstance(v, Number) for v in distinct)
        # In a frame, whole numbers written as text are codes, such as postcodes.
        are_codes = is_text and isinstance(column, nw.Series)
        are_codes = are_codes and not np.nan_to_num(np.modf(numbers)[0]).any()
        if is_category is False or not are_codes:
            return numbers[codes], None
    elif is_category is False:
        text = next(value for value in distinct if _as_numbers([value]) is None)
        raise ValueError(
            f"Column {name!r} of X must hold numbers, but could not convert {text!r}. "
            "Write a gap as NaN or None."
        )
    spelled = as_known_labels(distinct, seen, name)
    texts = [
        None if is_missing(v) else t for v, t in zip(distinct, spelled, strict=True)
    ]
    labels = sorted({text for text in texts if text is not None})
    places: dict[Any, int] = {text: place for place, text in enumerate(labels)}
    recoded = np.array([places.get(text, np.nan) for text in texts], float)
    return recoded[codes], np.array(labels, object)


def _dates_error(name: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} of X holds dates or times, but did not in fit. Give it as "
        "fit was given it, or fit again."
    )


def _read_column(
    column: Any, name: Any, is_category: bool | None, anything: bool, seen: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    if anything and (kind := kind_of_times(column)) and kind != MISSPELLED:
        with suppress(ValueError):  # Every spelling must sort alike.
            return read_times(column, name, kind).instants, None
    dtype = column.dtype
    if isinstance(column, nw.Series):
        if dtype.is_temporal() and not anything:
            raise _dates_error(name)
        if (dtype.is_numeric() or dtype == nw.Boolean) and not is_category:
            # A cast is slow for one row, and Arrow's refuses to round a long integer.
            is_plain = dtype in (nw.Float64, nw.Int64, nw.UInt64)
            values = column if is_plain else column.cast(nw.Float64)
            return np.asarray(values.to_numpy(), float), None
        if is_category is None and dtype in (nw.Categorical, nw.Enum):
            is_category = True
    elif dtype.kind in "mM" and not anything:
        raise _dates_error(name)
    elif not is_category and set(map(type, column)) == {float}:
        return column.astype(float), None
    return _read_objects(column, name, is_category, anything, seen)


def _are_plain(frame: nw.DataFrame[Any]) -> bool:
    return all(isinstance(dtype, _PLAIN) for dtype in frame.schema.values())


def read_columns(
    table: Any,
    categorical: Collection[int] | None = None,
    *,
    skip: int | None = None,
    anything: bool = False,
    known: Mapping[int, np.ndarray] | None = None,
) -> Columns:
    """Return the columns of what `as_table` gave, but for the one to `skip`.

    `categorical` says which of them are categories; with None, their types decide.
    If it maps them to the labels seen in fit, numbers are spelled as those are.
    With `anything`, nothing is refused, and the values serve only to sort the rows.
    `known` has the columns that are read already, which must include those of times.
    """
    kept = [j for j in range(table.shape[1]) if j != skip]
    frame, labels = as_frame(table), {}
    names: Any = range(table.shape[1]) if frame is None else frame.columns
    if issparse(table) and anything:
        return Columns(
            table @ np.random.RandomState(0).normal(size=(table.shape[1], 2))
        )
    if issparse(table):
        size = table.shape[0] * table.shape[1]
        check_memory(4 * size, "X as a dense array", "Reduce it with TruncatedSVD.")
        table = table.toarray()
    if frame is None and table.dtype.kind not in "OmM" and not (categorical or known):
        values = check_array(
            table, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0
        )
        values = values if skip is None else values[:, kept]
    elif frame is not None and not (categorical or known) and _are_plain(frame):
        values = np.asarray(frame.to_numpy()[:, kept], float, order="C")
    else:
        values = np.empty((table.shape[0], len(kept)))
        columns = table.T if frame is None else list(frame.iter_columns())
        for j, position in enumerate(kept):
            if known and j in known:
                values[:, j] = known[j]
                continue
            is_category = None if categorical is None else j in categorical
            seen = categorical.get(j, ()) if isinstance(categorical, Mapping) else ()
            values[:, j], own = _read_column(
                columns[position], names[position], is_category, anything, seen
            )
            if own is not None:
                labels[j] = own
    infinite = [names[kept[j]] for j in np.flatnonzero(np.isinf(values).any(0))]
    if infinite and not anything:
        raise ValueError(
            f"Column(s) {infinite} of X hold infinity. Replace it with a large number, "
            "or with NaN if it stands for a gap."
        )
    return Columns(values, labels)
