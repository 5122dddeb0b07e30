"""Dates and times of day, in the spellings that dateutil reads."""

import re
import warnings
from contextlib import suppress
from datetime import datetime, time
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser

from .._data import kind_of_times

_NUMERIC = re.compile(r"(?<![\d:/.-])(\d\d?)([-/.]) ?(\d\d?)\2 ?\d\d")
_MONTH_AND_YEAR = re.compile(r"[A-Za-z]{3}-\d\d")
_CLOCK = re.compile(r"\d?\d:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")
_SAMPLE = 1000


def look_like_times(text: pd.Series) -> bool:
    cells = np.array(text.drop_duplicates()[:_SAMPLE], object)
    if all(_CLOCK.fullmatch(cell) and moment(cell, None) is not None for cell in cells):
        return len(cells) > 0
    return kind_of_times(cells) is not None


def _order(cell: str) -> str | None:
    """Return what comes first: "day", "month", "either", or None if it is no matter."""
    if not (match := _NUMERIC.search(cell)):
        return None
    first, second = int(match[1]), int(match[3])
    if first > 12 or second > 12:
        return "day" if first > 12 else "month"
    return None if first == second else "day" if match[2] == "." else "either"


def orders(text: pd.Series) -> pd.Series:
    return text.map(cache(_order))


def evident_order(cells: pd.Series) -> str | None:
    """Return the order that most of these `orders` need, if any needs one."""
    counts = cells[cells != "either"].value_counts()
    return counts.idxmax() if len(counts) else None


def moment(cell: str, order: str | None) -> datetime | time | None:
    if re.fullmatch(r"[\d.,]+|\D+", cell) and not re.search(r"\.\d+\.", cell):
        return None  # dateutil would make a date of 12, or of Monday.
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    if _MONTH_AND_YEAR.fullmatch(cell):
        cell = f"1-{cell}"
    is_day_first = order == "day" and bool(_NUMERIC.search(cell))
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        value = parser.parse(cell, default=datetime(1, 1, 1), dayfirst=is_day_first)
        if _CLOCK.fullmatch(cell):
            return value.time()
        return value if value.year > 1 else None
    return None


def moments(text: pd.Series, order: str | None) -> pd.Series:
    """Return datetimes or times, and None for a cell that is neither."""
    known: dict[str, Any] = {cell: moment(cell, order) for cell in text.unique()}
    return pd.Series([known[cell] for cell in text.tolist()], text.index, object)
