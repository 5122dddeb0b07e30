"""Read a delimited text file as people and spreadsheets write them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from _cells import TableError, cells, key, no_such_column, on_lines, plain

MISSING = {"na", "n/a", "n.a.", "#n/a", "nan", "null", "?", "-", "--", "."}
TOTAL = r"(?:grand |sub)?(?:totals?|sum):?"
SUMMARY = rf"{TOTAL}|(?:grand )?(?:mean|average):?"
STATISTIC = rf"{SUMMARY}|(?:avg|median|min|max|minimum|maximum|count|sd|std|stdev):?"
NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{point}]\d*)?"
    r"|[{point}]\d+)(?:[eE][+-]?\d+)?"
)
PATTERNS = {
    ".": NUMBER.format(point=".", group=","),
    ",": NUMBER.format(point=",", group="."),
}
UNIT = r"^([+-]?)[%$€£] *| ?[%$€£]$"


class Table(NamedTuple):
    """A file's data rows, by line number. `y` lacks the rows that have no target."""

    X: pd.DataFrame
    y: pd.Series
    text: pd.DataFrame  # Every column as it was written, the dropped ones too.
    decimal: str = "."


def without_unit(text):
    return text.str.replace(UNIT, r"\1", regex=True).str.strip()


def looks_numeric(text):
    """Return which cells are numbers with either decimal mark, or nearly so."""
    bare = without_unit(text.map(plain).astype(object))
    return bare.str.fullmatch("|".join(PATTERNS.values()))


def is_numeric(column):
    """Return whether most of the cells that are not gaps are numbers."""
    text = column[~column.str.casefold().isin({"", "none", *MISSING})]
    distinct = text.drop_duplicates()
    return 2 * text.isin(distinct[looks_numeric(distinct)]).sum() > len(text)


def summary_lines(table):
    """Return the last rows, if their labels are statistics that no other row has."""
    labels = table.tail(20).apply(lambda row: next(filter(None, row)), axis=1)
    labels = labels.map(str.casefold)
    last = labels[labels.str.fullmatch(STATISTIC)[::-1].cummin()[::-1]]
    above = set(map(str.casefold, table.drop(last.index).to_numpy().ravel()))
    is_new = ~last.isin(above) & ~last.duplicated(keep=False)
    last = last[is_new[::-1].cummin()[::-1]]
    return last.index[last.str.fullmatch(SUMMARY).cummax()]


def data_rows(table, target, say):
    """Return the rows that hold data, and say which the others were."""

    def without(lines, what):
        if len(lines):
            say(f"Dropped the {what} {on_lines(lines)}.")
        if len(lines) == len(table):
            raise TableError("It has no rows below the header.")
        return table.drop(lines)

    is_filled = (table != "").any(axis=1)
    table = table[is_filled[::-1].cummax()[::-1].astype(bool)]
    table = without(table.index[(table == "").all(axis=1)], "empty row")
    named = table[table[target].map(plain) == target].map(plain)
    is_header = ((named == named.columns) | (named == "")).all(axis=1)
    table = without(named.index[is_header], "repeated header")

    first = table.iloc[:, 0]
    has_hash = first.str.fullmatch(r"(?s)#( .*)?")
    is_unlike_data = is_numeric(first[~has_hash]) | ~looks_numeric(table[target])
    is_comment = has_hash & is_unlike_data
    table = without(table.index[is_comment], "comment")
    if len(kept := first.index[has_hash & ~is_comment]):
        say(f"Read the row that starts with '#' {on_lines(kept)} as data.")

    first = table.iloc[:, 0]
    is_alone = (table.iloc[:, 1:] == "").all(axis=1)
    is_note = is_alone & first.str.count(r"\S\s+[^\s\d]").astype(bool)
    table = without(table.index[is_note], "note")
    table = without(summary_lines(table), "summary row")
    if len(totals := table.index[table.iloc[:, 0].str.fullmatch(TOTAL, case=False)]):
        say(f"Warning: kept what may be a total {on_lines(totals)} as data.")
    return table


def say_missing(text, say):
    if len(text):
        found = sorted(set(text))
        say(f"Read {found} in {text.name!r} as missing, {on_lines(text.index)}.")


def with_gaps(column, codes, say):
    """Return a column with NaN for its missing cells. "None" may be a category."""
    marks = MISSING | {plain(code).casefold() for code in codes}
    folded = column.str.casefold()
    if (folded == "none").any() and is_numeric(column):
        marks.add("none")
    say_missing(column[folded.isin(marks - {""})], say)
    return column.mask(folded.isin(marks | {""}))


def decimal_mark(table, separator):
    """Return "." or ",", judged from the values that only one of them can explain."""
    values = without_unit(table.stack().dropna().drop_duplicates().astype(object))
    point, comma = (values.str.fullmatch(PATTERNS[mark]) for mark in ".,")
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point or only_comma:
        return "." if only_point >= only_comma else ","
    unclear = values[point & values.str.contains("," if separator != ";" else "[.,]")]
    if len(unclear):
        raise TableError(
            f"Line {unclear.index[0][0]} has {unclear.iloc[0]!r}, with a decimal mark "
            "or a thousands separator. Pass --decimal . or --decimal ,"
        )
    return "."


def one_spelling(column, say):
    """Return text with values that differ only in case or a final stop made equal."""
    text = column.dropna().astype(str)
    first = text.groupby(text.map(key).map(lambda v: v.rstrip("."))).transform("first")
    changed = text.index[text != first]
    if len(changed):
        example = f"{text[changed[0]]!r} as {first[changed[0]]!r}"
        say(f"Merged spellings in {column.name!r}, reading {example}, for example.")
    return first.reindex(column.index)


def number(text, decimal):
    """Return the float that `text` spells, or NaN."""
    if not re.fullmatch(PATTERNS[decimal], text):
        return np.nan
    return float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", "."))


def numbers(column, decimal, codes, say):
    """Return a column as floats, with NaN for any spelling of one of the `codes`."""
    text = column.dropna()
    values = without_unit(text).map(lambda cell: number(cell, decimal)).astype(float)
    if not np.isfinite(values).all():
        line = np.isfinite(values).idxmin()
        raise TableError(
            f"Line {line} has {text[line]!r} in the numeric column {column.name!r} "
            f"(decimal mark {decimal!r}). Correct it, leave the cell empty, declare it "
            f"with --missing, or pass --drop {column.name!r}."
        )
    units = set(text.str.findall("[%$€£]").explode().dropna())
    if len(units) > 1:
        raise TableError(f"Column {column.name!r} mixes the units {sorted(units)}.")
    if units:
        say(f"Ignored the {units.pop()} sign in {column.name!r}.")
    is_code = values.isin([number(plain(c).replace(",", "."), ".") for c in codes])
    say_missing(text[is_code], say)
    return values[~is_code].reindex(column.index)


def likely_codes(values):
    """Yield the extremes that look like codes for missing: whole, apart and repeated.

    Nines, as in -999, need no repeats, and the only negative value need not be far.
    """
    levels, counts = np.unique(values.dropna(), return_counts=True)
    if len(levels) < 5:
        return
    for end, rest in (0, levels[1:]), (-1, levels[:-1]):
        code, gap = levels[end], abs(levels[end] / 2 - rest[end] / 2)
        is_apart = gap > rest[-1] / 2 - rest[0] / 2 or code < 0 <= rest[0]
        is_nines = re.fullmatch(r"-?9{2,}(\.9+)?", f"{code:.15g}")
        if is_apart and (is_nines or (code and code % 1 == 0 and counts[end] > 1)):
            yield f"{code:.15g}", values.index[values == code]


def column_named(name, table):
    """Return the header's own spelling of a column's name."""
    for column in sorted(table, key=lambda column: column != name):
        if key(column) == key(name):
            return column
    raise no_such_column(name, list(table))


def read_table(path, target, decimal=None, drop=(), say=print, missing=()):
    """Return the file's `Table`.

    `missing` lists codes, as text, that mean missing. Whatever is changed or looks
    wrong is passed to `say`.
    """
    table, separator = cells(path, target, say)
    target = column_named(target, table)
    text = data_rows(table, target, say)
    dropped = [column_named(name, text) for name in drop]
    if target in dropped:
        raise TableError(f"The target {target!r} cannot be dropped.")
    table = text.drop(columns=dropped)
    columns = {name: with_gaps(table[name], missing, say) for name in table}
    decimal = decimal or decimal_mark(pd.DataFrame(columns), separator)
    if decimal == ",":
        say("Read commas as decimal marks.")
    for name, column in columns.items():
        if not is_numeric(column.dropna()):
            columns[name] = one_spelling(column, say)
            continue
        columns[name] = numbers(column, decimal, missing, say)
        for code, lines in likely_codes(columns[name]):
            say(
                f"Warning: {code} in {name!r}, {on_lines(lines)}, lies apart from the "
                f"other values. If it means missing, pass --missing {code}"
            )
    table = pd.DataFrame(columns)
    y = table.pop(target).dropna()
    if y.empty:
        raise TableError(f"The target {target!r} is empty. It must hold numbers.")
    if y.dtype != float:
        line = looks_numeric(y).idxmin()
        raise TableError(
            f"The target {target!r} holds text, such as {y[line]!r} on line {line}. "
            "It must hold numbers."
        )
    if len(gaps := table.index.difference(y.index)):
        say(f"Dropped {len(gaps)} row(s) with no {target!r}, {on_lines(gaps)}.")
    return Table(table, y, text, decimal)
