"""Dates and times of day, in the spellings that dateutil reads."""

import re
import warnings
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache

import numpy as np
import pandas as pd
from dateutil import parser

from .._data import kind_of_times

_NUMERIC = re.compile(r"(?<![\d:/.-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d(?:\d\d)?)")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_MONTH_AND_YEAR = re.compile(r"[A-Za-z]{3}-\d\d")
_CLOCK = re.compile(r"\d?\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?")
_DAY_AND_CLOCK = re.compile(rf"(.+\d),? ({_CLOCK.pattern})")
_SAMPLE = 1000
_YEARS_AHEAD = 10  # A year of two digits that is later than this is a century earlier.


def look_like_times(text: pd.Series) -> bool:
    cells = np.array(text.drop_duplicates()[:_SAMPLE], object)
    for pattern in _CLOCK, _COMPACT:
        if all(pattern.fullmatch(c) and moment(c, None) is not None for c in cells):
            return len(cells) > 0
    return kind_of_times(cells) is not None


def orders(text: pd.Series) -> pd.Series:
    """Return what each cell has first: "day", "month", "either", or no matter (NaN)."""
    parts = text.str.extract(_NUMERIC).dropna()
    first, second, last = (parts[k].astype(int) for k in (0, 2, 3))
    found = np.select([first > 12, second > 12], ["day", "month"], "either")
    cells = pd.Series(found, parts.index, object)[first != second]
    # As in 24-01-06, where the first number varies less than the last.
    if (last <= 31).all() and (second <= 12).all() and first.nunique() < last.nunique():
        cells = pd.Series("either", parts.index, object)
    return cells.reindex(text.index)


def evident_order(cells: pd.Series) -> str | None:
    """Return the order that most of these `orders` need, if any needs one."""
    counts = cells[cells != "either"].value_counts()
    return counts.idxmax() if len(counts) else None


def _parsed(cell: str, order: str | None) -> datetime | time | None:
    cell = re.sub("(GMT|UTC)(?=[+-])", "", cell)  # dateutil would turn the sign round.
    if _MONTH_AND_YEAR.fullmatch(cell):
        cell = f"1-{cell}"
    order = order if _NUMERIC.search(cell) else None
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        firsts = parser.parserinfo(order == "day", order == "year")
        value = parser.parse(cell, firsts, default=datetime(1, 1, 1))
        if _CLOCK.fullmatch(cell):
            return value.time()
        is_late = value.year > date.today().year + _YEARS_AHEAD
        if is_late and str(value.year) not in cell:
            return value.replace(value.year - 100)
        return value if value.year > 1 else None
    return None


@lru_cache(2**17)
def moment(cell: str, order: str | None) -> datetime | time | None:
    if re.fullmatch(r"\d*[.,]?\d*|\D+", cell) and not _COMPACT.fullmatch(cell):
        return None  # dateutil would make a date of 12, or of Monday.
    with suppress(ValueError):
        return (time if _CLOCK.fullmatch(cell) else datetime).fromisoformat(cell)
    if match := _DAY_AND_CLOCK.fullmatch(cell):  # Days and clocks recur, and are slow.
        day, clock = moment(match[1], order), moment(match[2], None)
        if isinstance(day, datetime) and isinstance(clock, time):
            return datetime.combine(day, clock)
    return _parsed(cell, order)


def moments(text: pd.Series, order: str | None) -> pd.Series:
    """Return datetimes or times, and None for a cell that is neither."""
    return pd.Series(
        [moment(cell, order) for cell in text.tolist()], text.index, object
    )
