"""Read a delimited text file as people and spreadsheets write them."""

import csv
import gzip
import io
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

SEPARATORS = ["\t", ";", "|", ",", " "]
MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "?", "-", "--", "."}
SUMMARY = r"(grand |sub)?(total|totals|sum|mean|average):?"
NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{point}]\d*)?"
    r"|[{point}]\d+)(?:[eE][+-]?\d+)?"
)
PATTERNS = {
    ".": NUMBER.format(point=".", group=","),
    ",": NUMBER.format(point=",", group="."),
}


class TableError(Exception):
    """A file that cannot be used. The message says why."""


def no_such_column(name, header):
    close = get_close_matches(name, header, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return TableError(f"No column is named {name!r}; the header has {header}.{hint}")


def decoded(path, say):
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError) as error:
        raise TableError(f"Cannot read it: {error}") from None
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", errors="replace")
    if b"\0" in data or data.startswith((b"PK\3\4", b"PAR1")):
        raise TableError("It is not a text file. Save the table as CSV in UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        say("The file is not UTF-8, so it was read as Windows-1252.")
        return data.decode("cp1252", errors="replace")


def tidy(text):
    """Return a cell with plain spaces, digits and signs, and no padding."""
    text = unicodedata.normalize("NFKC", text)
    plain = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x200B: None, 0xFEFF: None}
    return text.translate(plain).strip()


def key(name):
    """Return a column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_]+", " ", tidy(name)).casefold()


def fields(line, separator):
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def find_header(lines, target):
    """Return the number and separator of the line that names the `target` column."""
    found, seen = [], []
    for number, line in enumerate(lines[:50]):
        for separator in SEPARATORS:
            names = [name for name in fields(line, separator) if tidy(name)]
            if len(names) > 1 and key(target) in map(key, names):
                # A title may mention the target, but its words are no header.
                found.append((separator != " ", len(names), -number, separator))
            if separator != " " and len(names) > len(seen):
                seen = names
    if found:
        *_, number, separator = max(found)
        return -number, separator
    if len(seen) < 2:
        raise TableError("It needs a header line and at least two columns.")
    raise no_such_column(target, seen)


def cells(text, target, say):
    """Return the table as text, indexed by line number, and its separator."""
    lines = re.split(r"\r\n|\r|\n", text.rstrip("\x1a"))
    start, separator = find_header(lines, target)
    if any(map(str.strip, lines[:start])):
        say(f"Skipped {start} line(s) above the header.")
    body = ["" if line.startswith("# ") else line.strip(" ") for line in lines[start:]]
    body[0] = lines[start].strip(" ")
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(body)),
            sep=separator,
            names=range(1 + max(line.count(separator) for line in body)),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise TableError(f"Its quotation marks do not pair up. {error}") from None
    table.index += start + 1
    table = table.fillna("").map(tidy)
    header, table = table.iloc[0], table.iloc[1:]
    width = np.flatnonzero(header != "")[-1] + 1
    extra = (table.iloc[:, width:] != "").any(axis=1)
    if extra.any():
        raise TableError(
            f"Line {extra.idxmax()} has more fields than the header's {width}. Name "
            f"every column, and put quotation marks round values with {separator!r}."
        )
    names = [name or f"column {j + 1}" for j, name in enumerate(header.iloc[:width])]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise TableError(f"The header repeats {repeated}. Rename those columns.")
    return table.iloc[:, :width].set_axis(names, axis=1), separator


def data_rows(table, say):
    """Return the rows that hold data, with missing cells as NaN."""
    repeats_header = (table == table.columns).all(axis=1)
    table = table.mask(table.map(str.casefold).isin(MISSING))
    empty = table.isna().all(axis=1)
    is_last = table.index == table.index[~empty].max()
    summary = table.iloc[:, 0].fillna("").astype(str).str.fullmatch(SUMMARY, case=False)
    unwanted = {
        "empty row(s)": empty & (table.index < table.index[~empty].max()),
        "repeated header(s)": repeats_header,
        "summary row at the end": summary & is_last & (summary.sum() == 1),
    }
    for what, rows in unwanted.items():
        if rows.any():
            say(f"Dropped {rows.sum()} {what}.")
    return table[~np.any([empty, *unwanted.values()], axis=0)]


def decimal_mark(table, separator):
    """Return "." or ",", judged from the values that only one of them can explain."""
    values = pd.Series(table.to_numpy().ravel()).dropna().astype(str)
    point, comma = (values.str.fullmatch(PATTERNS[mark]) for mark in ".,")
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point or only_comma:
        return "." if only_point >= only_comma else ","
    unclear = values[point & values.str.contains("," if separator != ";" else "[.,]")]
    if len(unclear):
        raise TableError(
            f"A value such as {unclear.iloc[0]!r} may have a decimal mark or a "
            "thousands separator. Pass --decimal . or --decimal ,"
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


def numbers_or_text(column, decimal, say):
    """Return a column as floats if most of it is numbers, and else as text."""
    text = column.dropna().astype(str)
    units = set(text.str.findall("[%$€£]").explode().dropna())
    bare = text.str.replace(r"\s*[%$€£]\s*", "", regex=True)
    is_number = bare.str.fullmatch(PATTERNS[decimal])
    if not 2 * bare.str.fullmatch("|".join(PATTERNS.values())).sum() > len(text):
        return one_spelling(column, say)
    if not is_number.all():
        line = is_number.idxmin()
        raise TableError(
            f"Line {line} has {text[line]!r} in the numeric column {column.name!r} "
            f"(decimal mark {decimal!r}). Correct it, leave the cell empty, or pass "
            f"--drop {column.name!r}."
        )
    if len(units) > 1:
        raise TableError(f"Column {column.name!r} mixes the units {sorted(units)}.")
    if units:
        say(f"Ignored the {units.pop()} sign in {column.name!r}.")
    digits = bare.str.replace(rf"[^\deE+\-{decimal}]", "", regex=True)
    return digits.str.replace(",", ".").astype(float).reindex(column.index)


def column_named(name, table):
    """Return the header's own spelling of a column's name."""
    for column in sorted(table, key=lambda column: column != name):
        if key(column) == key(name):
            return column
    raise no_such_column(name, list(table))


def read_table(path, target, decimal=None, drop=(), say=print):
    """Return the features and the target. Whatever is changed is passed to `say`."""
    table, separator = cells(decoded(path, say), target, say)
    table = data_rows(table, say)
    if table.empty:
        raise TableError("It has no rows below the header.")
    dropped = [column_named(name, table) for name in drop]
    target = column_named(target, table)
    if target in dropped:
        raise TableError(f"The target {target!r} cannot be dropped.")
    table = table.drop(columns=dropped)
    decimal = decimal or decimal_mark(table, separator)
    if decimal == ",":
        say("Read commas as decimal marks.")
    table = pd.DataFrame({n: numbers_or_text(table[n], decimal, say) for n in table})
    y = table.pop(target).dropna()
    if y.empty or y.dtype != float:
        what = "is empty" if y.empty else f"holds text, such as {y.iloc[0]!r}"
        raise TableError(f"The target {target!r} {what}. It must hold numbers.")
    if len(y) < len(table):
        say(f"Dropped {len(table) - len(y)} row(s) with no {target!r}.")
    return table.loc[y.index], y
