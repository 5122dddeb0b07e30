"""Decide what each column of text holds, and read it as that."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._dates import evident_order, look_like_times, moments, orders
from ._labels import as_known, one_spelling
from ._numbers import (
    amount,
    amounts,
    evident_mark,
    have_unit,
    likely_codes,
    look_numeric,
    unit_of,
)
from ._text import Say, TableError, on_lines, refuse

NUMBERS, DATES, TIMES, CATEGORIES = "numbers", "dates", "times of day", "categories"

# These mean missing anywhere. The others may be labels, as Namibia's "NA" is.
_GAPS = {"", "n/a", "#n/a", "nan", "nat", "null", "<na>", "?"}
_GAPS_IN_VALUES = _GAPS | {"na", "n.a.", "none", "-", "--", "—", "."}
_GAPS_IN_VALUES |= {"#div/0!", "#num!", "#ref!", "#value!"}
_FEW_LABELS = 20


class ColumnType(NamedTuple):
    """How a column was read. A model's file holds these fields, so they must stay."""

    kind: str
    style: str | None = None  # The decimal mark, or whether "day" or "month" is first.
    unit: str = ""
    labels: list[str] | None = None


class Reading(NamedTuple):
    """What is known of a file's spelling before its cells are looked at."""

    missing: Collection[str] = ()
    decimal: str | None = None
    order: str | None = None
    separator: str | None = None


def _is_gap(text: pd.Series, marks: set[str], codes: Collection[str]) -> pd.Series:
    marks = marks | {code.strip().casefold() for code in codes}
    return text.isin([cell for cell in text.unique() if cell.casefold() in marks])


def _filled(text: pd.Series, kind: str, codes: Collection[str], say: Say) -> pd.Series:
    """Return a column without its gaps."""
    is_gap = _is_gap(text, _GAPS if kind == CATEGORIES else _GAPS_IN_VALUES, codes)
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
    cells = amounts(text)
    is_number = have_unit(cells, unit_of(cells))
    if 2 * (cells["unit"] == "").sum() <= len(text) and look_like_times(text):
        is_clock = isinstance(moments(text[:1], None).iloc[0], time)
        return TIMES if is_clock else DATES
    distinct, odd = text.unique(), text[~is_number]
    if all(map(str.isdecimal, distinct)) and any(re.match(r"0\d", c) for c in distinct):
        return CATEGORIES  # Postcodes, say.
    if len(distinct) <= _FEW_LABELS and len(odd) > 2 * odd.nunique():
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
        doubtful = "[.,]" if reading.separator == ";" else ","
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


def _times(text: pd.Series, cells: pd.Series, known: ColumnType) -> pd.Series:
    flags = "Pass --day-first or --month-first."
    if known.style is None:
        refuse(cells == "either", text, f"The day or the month may be first. {flags}")
    else:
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
    return values.astype("datetime64[us]") if is_plain else values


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
    text = {
        n: _filled(table[n], t.kind, reading.missing, say) for n, t in types.items()
    }
    cells: dict[str, Any] = {}
    marks, firsts = {}, {}
    for name, known in types.items():
        if known.kind == NUMBERS:
            cells[name] = amounts(text[name])
            marks[name] = reading.decimal or evident_mark(cells[name])
        elif known.kind != CATEGORIES:
            cells[name] = orders(text[name])
            firsts[name] = reading.order or evident_order(cells[name])

    columns, found = {}, {}
    for name, known in types.items():
        if known.kind == CATEGORIES:
            if known.labels is None:
                values = one_spelling(text[name], say)
            else:
                values = (
                    as_known(text[name], known.labels, say)
                    if known.labels
                    else text[name]
                )
            known = known._replace(labels=sorted(map(str, values.unique())))
            values = values.astype(pd.CategoricalDtype(known.labels))
        else:
            styles = marks if known.kind == NUMBERS else firsts
            style = styles[name] or _agreed(styles.values()) or known.style
            known = known._replace(style=style)
            if known.kind == NUMBERS:
                values, known = _numbers(text[name], cells[name], known, reading, say)
            else:
                values = _times(text[name], cells[name], known)
                known = known._replace(style=style if cells[name].count() else None)
        columns[name], found[name] = values.reindex(table.index), known
    return pd.DataFrame(columns, table.index), found


def check_units(new: Mapping[str, ColumnType], old: Mapping[str, ColumnType]) -> None:
    """Refuse a column that names another unit than the fit's."""
    for name, own in new.items():
        was = old[name].unit
        if own.unit and was and own.unit.casefold() != was.casefold():
            raise TableError(f"{name!r} is in {own.unit}, but was in {was} in the fit.")
