"""Read a column of dates, durations or times of day, however it is spelled."""

import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._tables import is_missing

#: Times are whole microseconds, which floats hold exactly, and dates count from 1970.
EPOCH, MICROSECOND, DAY = datetime(1970, 1, 1), timedelta(microseconds=1), 86_400e6
DATES, DURATIONS, TIMES_OF_DAY = "dates", "durations", "times of day"
MISSPELLED = "dates in another spelling than ISO 8601"
_KINDS = {datetime: DATES, timedelta: DURATIONS, time: TIMES_OF_DAY}
_TYPES = date, time, timedelta, np.datetime64, np.timedelta64

_YEAR, _DAY = r"(1[6-9]|2[01])\d\d", r"(0?[1-9]|[12]\d|3[01])"
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
# `fromisoformat` alone would also take ids of eight digits for dates.
_ISO_DATE = re.compile(r"(\d{4}-(\d\d-\d\d|W\d\d(-\d)?)|\d{8}(?=T))([T ].+)?")
_ISO_MONTH = re.compile(rf"{_YEAR}-\d\d")
_ISO_TIME = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_SEASON = re.compile(r"(\d{4})[-/](\d\d)")
_LIKE_A_DATE = re.compile(
    rf"""((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    ( {_DAY}[-/.]{_DAY}[-/.]{_YEAR}                         # 3/4/2024
    | {_DAY}/{_DAY}/\d\d                                    # 3/4/24
    | (?=\d\d.\d\d){_DAY}[-.]{_DAY}[-.]\d\d                 # 03.04.24, but no version
    | {_YEAR}([-/]\d\d?[-/]\d\d?|\.\d\d\.\d\d)              # 2024/4/3
    | {_YEAR}/[01]\d | [01]?\d[-/]{_YEAR}                   # 2024/04, 04/2024
    | {_DAY}(st|nd|rd|th)?[-/.\s]*{_MONTH}[-/,\s]*(\d\d|{_YEAR})  # 3 Apr 2024
    | {_MONTH}[-/\s]*({_DAY}(st|nd|rd|th)?[-/,\s]+([\d:]+\s)?)?{_YEAR}  # Apr 3, 2024
    | {_MONTH}-\d\d                                         # Apr-24
    | {_YEAR}[-/\s]{_MONTH}([-/\s]{_DAY})?                  # 2024-Apr-03
    )([T,:\s]+(at\s)?\d\d?[:.]\d\d.*)?""",
    re.IGNORECASE | re.VERBOSE,
)


class Times(NamedTuple):
    """A column in microseconds, with NaN for a gap."""

    kind: str
    instants: np.ndarray  # (rows,), in UTC if they have offsets
    offsets: np.ndarray  # (rows,): local time less UTC, or NaN without a time zone
    zones: np.ndarray  # (rows,): the name of each row's time zone, or ""


def is_time(value: Any) -> bool:
    is_period = hasattr(value, "to_timestamp")
    return (is_period or isinstance(value, _TYPES)) and not is_missing(value)


def cells_of(column: Any) -> list[Any]:
    """Return the values of a narwhals series or of an array."""
    if not isinstance(column, nw.Series):
        return list(column)  # `tolist` would make integers of nanoseconds.
    native = column.to_native()
    dtype = native.type if column.implementation.is_pyarrow() else native.dtype
    if "pandas.period" in str(dtype):  # Arrow itself knows only their ordinals.
        return column.to_arrow().to_pandas().dt.to_timestamp().tolist()
    return column.to_list()


def _from_text(text: str) -> Any:
    """Return what ISO 8601 `text` stands for, None if it is blank, or else itself."""
    text = text.strip()
    with suppress(ValueError):
        if _ISO_DATE.fullmatch(text):
            return datetime.fromisoformat(text)
        if _ISO_MONTH.fullmatch(text):
            return datetime.fromisoformat(f"{text}-01")
        if _ISO_TIME.fullmatch(text):
            return time.fromisoformat(text)
    return None if text in ("", "NaT") else text


def _standard(value: Any) -> Any:
    """Return a datetime, a timedelta, a time, None for a gap, or else `value`."""
    if is_missing(value):
        return None
    if isinstance(value, str):
        return _from_text(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, date) and not isinstance(value, datetime):
        return datetime.combine(value, time())
    return value.to_timestamp() if hasattr(value, "to_timestamp") else value


def _kind(value: Any) -> str | None:
    return next((kind for cls, kind in _KINDS.items() if isinstance(value, cls)), None)


def _are_labels(texts: Collection[str]) -> bool:
    """Return whether they are seasons, as "2011-12" is, or lots, as "2019-14" is."""
    matches = [_SEASON.fullmatch(text) for text in texts if text]
    pairs = [(int(match[1]), int(match[2])) for match in matches if match]
    are_seasons = all((year + 1) % 100 == rest for year, rest in pairs)
    are_lots = sum(rest > 12 for _, rest in pairs) > 1  # One may be a slip.
    return len(pairs) == len(matches) and (are_seasons or are_lots)


def _kind_of_text(texts: Collection[str]) -> str | None:
    """Return `DATES` if half of the distinct `texts` look so, and any is readable."""
    values = [value for value in map(_from_text, texts) if value is not None]
    if not values or _are_labels(texts):
        return None
    if all(isinstance(value, time) for value in values):
        return TIMES_OF_DAY
    n_dates = sum(
        bool(_LIKE_A_DATE.fullmatch(v)) if isinstance(v, str) else _kind(v) == DATES
        for v in values
    )
    if 2 * n_dates < len(values):
        return None
    return DATES if any(_kind(value) == DATES for value in values) else MISSPELLED


def kind_of_times(column: Any) -> str | None:
    """Return which kind of times a column holds, or None if it holds none."""
    if isinstance(column, nw.Series) and column.dtype.is_numeric():
        return None
    if isinstance(column, nw.Series) and column.dtype.is_temporal():
        if column.dtype == nw.Time:
            return TIMES_OF_DAY
        return DURATIONS if column.dtype == nw.Duration else DATES
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        return DATES if column.dtype.kind == "M" else DURATIONS
    cells = cells_of(column)
    types = {t for t in set(map(type, cells)) if not issubclass(t, str | float | int)}
    first = next((v for v in cells if type(v) in types and is_time(v)), None)
    if first is not None:
        return _kind(_standard(first))
    return _kind_of_text({value for value in cells if isinstance(value, str)})


def warn_of_spelling(column: Any, name: Any) -> None:
    """Say that a column is read as categories, since "3/4/2024" has two readings."""
    value = next(cell for cell in cells_of(column) if isinstance(cell, str) and cell)
    warnings.warn(
        f"Column {name!r} of X looks like dates, but {value!r} is not ISO 8601, so "
        "their order and their cycles are lost. Convert them, as by "
        f"pandas.to_datetime(X[{name!r}], format=...).",
        stacklevel=6,
    )


def _unreadable(name: Any, kind: str, value: Any) -> ValueError:
    cure = {
        DATES: "Write dates in ISO 8601, such as '2024-03-31' or '2024-03-31 14:30', "
        f"or convert them, as by pandas.to_datetime(X[{name!r}], format=...). With "
        "errors='coerce', what it cannot read becomes a gap.",
        DURATIONS: f"Convert them, as by pandas.to_timedelta(X[{name!r}]).",
        TIMES_OF_DAY: "Write them as '14:30' or '14:30:00', and a gap as None.",
    }
    return ValueError(
        f"Column {name!r} of X is taken for {kind}, but {value!r} cannot be read as "
        f"one. {cure[kind]}"
    )


def _clock(value: datetime | timedelta | time) -> tuple[float, float, str]:
    """Return the microseconds on the local clock, their offset, and the zone's name."""
    if isinstance(value, timedelta):
        return value // MICROSECOND, np.nan, ""
    if isinstance(value, time):
        value = datetime.combine(EPOCH, value, None)
    local = (datetime.combine(value.date(), value.time()) - EPOCH) // MICROSECOND
    if (offset := value.utcoffset()) is None:
        return local, np.nan, ""
    zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
    return local, offset // MICROSECOND, zone or ""


def read_times(column: Any, name: Any, kind: str) -> Times:
    """Return a column that must hold this `kind` of times, or gaps."""

    def read(cell: Any) -> tuple[float, float, str]:
        value = _standard(cell)
        if value is not None and _kind(value) != kind:
            raise _unreadable(name, kind, cell)
        return (np.nan, np.nan, "") if value is None else _clock(value)

    # Datetimes are not cached: those of the hour that autumn repeats compare equal.
    cached = cache(read)
    rows = [
        cached(v) if isinstance(v, str) or hasattr(v, "to_timestamp") else read(v)
        for v in cells_of(column)
    ]
    table = np.array(rows, object).reshape(-1, 3)
    local, offsets = table[:, :2].astype(float).T
    if len(np.unique(np.isnan(offsets[~np.isnan(local)]))) > 1:
        raise ValueError(
            f"Column {name!r} of X mixes dates with and without a time zone. Give all "
            "of them one, or none."
        )
    return Times(kind, local - np.nan_to_num(offsets), offsets, table[:, 2])
