"""Decide what each column of text holds, and read it as that."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._runtime import progress
from ._dates import evident_order, look_like_times, moments, orders
from ._labels import as_known, one_spelling
from ._numbers import (
    amount,
    amounts,
    evident_mark,
    have_unit,
    is_same_unit,
    likely_codes,
    look_numeric,
    unit_of,
)
from ._text import Say, TableError, on_lines, refuse

NUMBERS, DATES, TIMES, CATEGORIES = "numbers", "dates", "times of day", "categories"
AS_WRITTEN, _ZONED = "as written", "a time zone"

# These mean missing anywhere. The others may be labels, as Namibia's "NA" is.
_GAPS = {"", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n", "?"}
_GAPS_IN_VALUES = _GAPS | {"na", "n.a.", "none", "-", "--", "—", "."}
_GAPS_IN_VALUES |= {"#div/0!", "#num!", "#ref!", "#value!"}
_FEW_LABELS = 20
_MANY_CELLS = 10**6


class ColumnType(NamedTuple):
    """How a column was read. A model's file holds these fields, so they must stay."""

    kind: str
    #: The decimal mark; whether "day", "month" or "year" is first; or `AS_WRITTEN`.
    style: str | None = None
    unit: str = ""  # For dates, `_ZONED` or nothing.
    labels: list[str] | None = None


class Reading(NamedTuple):
    """What is known of a file's spelling before its cells are looked at."""

    missing: Collection[str] = ()
    decimal: str | None = None
    order: str | None = None
    may_group_by_points: bool = False  # Whether 1.234 may be over a thousand.


def _is_gap(text: pd.Series, marks: set[str], codes: Collection[str]) -> pd.Series:
    marks = marks | {code.strip().casefold() for code in codes}
    return text.isin([cell for cell in text.unique() if cell.casefold() in marks])


def _filled(
    text: pd.Series, known: ColumnType, codes: Collection[str], say: Say
) -> pd.Series:
    """Return a column without its gaps."""
    marks = _GAPS_IN_VALUES
    if known.kind == CATEGORIES:
        marks = {""} if known.style == AS_WRITTEN else _GAPS
    is_gap = _is_gap(text, marks, codes)
    if known.kind == DATES:  # Databases write this for "not yet".
        is_gap |= text.str.contains(r"(?<![\d.])9999(?!\d)")
    _say_missing(text[is_gap & (text != "")], say)
    return text[~is_gap]


def _say_missing(text: pd.Series, say: Say) -> None:
    if len(text):
        found = ", ".join(map(repr, sorted(set(text))))
        say(f"Read {found} in {text.name!r} as missing, {on_lines(text.index)}.")


def kind_of(text: pd.Series, codes: Collection[str]) -> str:
    """Return what most cells of a column are, unless they seem to be codes."""
    is_gap = _is_gap(text, _GAPS_IN_VALUES, codes)
    if is_gap.all():
        return CATEGORIES
    text = text[~is_gap]
    if look_like_times(text):
        is_clock = isinstance(moments(text[:1], None).iloc[0], time)
        return TIMES if is_clock else DATES
    distinct = text.unique()
    if all(map(str.isdecimal, distinct)) and any(re.match(r"0\d", c) for c in distinct):
        return CATEGORIES  # Postcodes, say.
    cells = amounts(text)
    odd = text[~have_unit(cells, unit_of(cells))]
    are_few = len(distinct) <= _FEW_LABELS and not (cells["."] % 1 > 0).any()
    if are_few and len(odd) > 2 * odd.nunique():
        return CATEGORIES  # Such as 0, 1, 2 and "3+".
    return NUMBERS if look_numeric(text, cells) else CATEGORIES


def _numbers(
    text: pd.Series,
    cells: pd.DataFrame,
    known: ColumnType,
    reading: Reading,
    say: Say,
) -> tuple[pd.Series, ColumnType]:
    name, mark, unit = text.name, known.style, unit_of(cells)
    if mark is None:
        doubtful = "[.,]" if reading.may_group_by_points else ","
        refuse(
            (cells["."] - cells[","]).abs().gt(0) & text.str.contains(doubtful),
            text,
            "That has a decimal mark or a thousands separator. Pass --decimal . or "
            "--decimal , to say which.",
        )
    values = cells[mark or "."]
    refuse(
        ~(np.isfinite(values) & have_unit(cells, unit)),
        text,
        f"The column holds numbers{unit and f' in {unit}'}, with the decimal mark "
        f"{mark or '.'!r}. Correct the cell or empty it, or see --missing, "
        "--categories and --drop.",
    )
    codes = [amount(code.strip().replace(",", ".")) for code in reading.missing]
    is_code = values.isin([code.with_point for code in codes if code])
    _say_missing(text[is_code], say)
    values = values[~is_code]
    for code in likely_codes(values):
        say(
            f"Warning: {code:.15g} in {name!r} lies apart from the other values, "
            f"{on_lines(values.index[values == code])}. If it means missing, pass "
            f"--missing {code:.15g}"
        )
    return values, known._replace(unit=unit)


def _times(
    text: pd.Series, cells: pd.Series, known: ColumnType
) -> tuple[pd.Series, ColumnType]:
    if known.style is None:
        rule = "Its order is unclear. Pass --day-first, --month-first or --year-first."
        refuse(cells == "either", text, rule)
    elif known.style != "year":
        other = "month" if known.style == "day" else "day"
        rule = f"That cannot be read with the {known.style} first, as the column is."
        refuse(cells == other, text, rule)
    values = moments(text, known.style)
    is_clock = values.map(lambda value: isinstance(value, time)).astype(bool)
    refuse(
        values.isna() | (is_clock != (known.kind == TIMES)),
        text,
        f"The column holds {known.kind}. Correct the cell or empty it, or see "
        "--missing and --drop.",
    )
    has_zone = values.map(lambda value: value.tzinfo is not None).astype(bool)
    rule = "Give every row a time zone, or none."
    refuse(has_zone != (has_zone.mean() > 0.5), text, rule)
    is_plain = known.kind == DATES and not has_zone.any()
    style = known.style if cells.count() else None
    known = known._replace(style=style, unit=_ZONED * bool(has_zone.any()))
    return values.astype("datetime64[us]") if is_plain else values, known


def _agreed(styles: Iterable[str | None]) -> str | None:
    found = set(styles) - {None}
    return found.pop() if len(found) == 1 else None


def read_columns(
    table: pd.DataFrame, types: Mapping[str, ColumnType], reading: Reading, say: Say
) -> tuple[pd.DataFrame, dict[str, ColumnType]]:
    """Return the columns that have `types`, and those types filled in.

    A column's style is that of the flag, of its own cells, of the other columns, or
    of the type that is given: the first that has one.
    """
    text = {n: _filled(table[n], t, reading.missing, say) for n, t in types.items()}
    cells: dict[str, Any] = {}
    marks: dict[str, str | None] = {}
    firsts: dict[str, str | None] = {}
    for name, known in progress(types.items(), "Reading", table.size > _MANY_CELLS):
        if known.kind == NUMBERS:
            cells[name] = amounts(text[name])
            marks[name] = reading.decimal or evident_mark(cells[name])
        elif known.kind != CATEGORIES:
            cells[name] = orders(text[name])
            has_short_years = not text[name].str.contains(r"\d{4}").any()
            if known.style == "year" and has_short_years:  # No cell can refute that.
                firsts[name] = reading.order or "year"
            else:
                firsts[name] = reading.order or evident_order(cells[name])

    columns, found = {}, {}
    for name, known in types.items():
        if known.kind == CATEGORIES:
            values = text[name]
            if known.labels is not None:
                values = as_known(values, known.labels, say)
            elif known.style != AS_WRITTEN:
                values = one_spelling(values, say)
            known = known._replace(labels=sorted(map(str, values.unique())))
            values = values.astype(pd.CategoricalDtype(known.labels))
        else:
            styles = marks if known.kind == NUMBERS else firsts
            style = styles[name] or _agreed(styles.values()) or known.style
            known = known._replace(style=style)
            if known.kind == NUMBERS:
                values, known = _numbers(text[name], cells[name], known, reading, say)
            else:
                values, known = _times(text[name], cells[name], known)
        columns[name], found[name] = values.reindex(table.index), known
    return pd.DataFrame(columns, table.index), found


def check_units(
    X: pd.DataFrame, new: Mapping[str, ColumnType], old: Mapping[str, ColumnType]
) -> None:
    """Refuse a column in another unit than the fit's. A bare 0.3 may be 30%."""
    for name, own in new.items():
        unit, was = own.unit, old[name].unit
        is_needed = bool(unit and was) or bool({unit, was} & {"%", _ZONED})
        if is_needed and not is_same_unit(unit, was) and X[name].dropna().ne(0).any():
            has, had = (u if u == _ZONED else repr(u) for u in (unit, was))
            now = f"with {has}" if unit else f"without {had}"
            then = f"with {had}" if was else "not"
            raise TableError(
                f"{name!r} is written {now}, but was {then} in the fit. Write it the "
                "same way."
            )
