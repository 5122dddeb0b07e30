"""Split a delimited text file into a header and cells of text."""

import csv
import gzip
import math
import re
import unicodedata
import zlib
from collections import Counter
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import charset_normalizer
import pandas as pd

# Left to choose among all encodings, the library misreads most short Western files.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
SEPARATORS = ["\t", ";", ",", "|", " "]
HEAD = 50  # The lines that are searched for the header, and that show the dialect.
QUOTED = r'"[^"]*"'
PLAIN = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x200B: None, 0xFEFF: None}
csv.field_size_limit(2**31 - 1)


class TableError(Exception):
    """A file that cannot be used. The message says why."""


def no_such_column(name, header):
    close = get_close_matches(name, header, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return TableError(f"No column is named {name!r}; the header has {header}.{hint}")


def on_lines(lines):
    """Return where something is in the file, for a message."""
    more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
    return f"on line {lines[0]}{more}"


def plain(text):
    """Return text with plain spaces, digits and signs, and no padding."""
    return unicodedata.normalize("NFKC", text).translate(PLAIN).strip()


def tidy(cell):
    """Return `plain(cell)`, unless that would turn 10³ into 103, or № into No."""
    if cell.isascii() or {"No", "So"} & set(map(unicodedata.category, cell)):
        return cell.strip()
    return plain(cell)


def key(name):
    """Return a column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_]+", " ", plain(name)).casefold()


def decoded(path, say):
    try:
        data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(f"Cannot read it: {error}") from None
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or data.startswith((b"PK\3\4", b"PAR1")):
        raise TableError("It is not a text file. Save the table as CSV in UTF-8.")
    if "\0" in (text := str(match)):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TableError(
            f"It is not a text file: line {line} has a NUL. Save it as CSV in UTF-8."
        )
    if match.encoding == "cp1252":
        say("The file is not UTF-8, so it was read as Windows-1252.")
    return text


def reader(lines, separator):
    """Return a CSV reader. Where spaces separate the fields, so do tabs."""
    if separator == " ":
        lines = (re.sub(f"({QUOTED})|\t", lambda m: m[1] or " ", s) for s in lines)
    lines = (line.strip(" ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_header(lines, target):
    """Return the index of the line that names `target`, and the possible separators."""
    found, seen = [], []
    for index, line in enumerate(lines[:HEAD]):
        for separator in SEPARATORS:
            names = [name for name in next(reader([line], separator)) if plain(name)]
            if len(names) > 1 and key(target) in map(key, names):
                # A title may mention the target, but its words are no header.
                found.append((separator != " ", len(names), -index, separator))
            if separator != " " and len(names) > len(seen):
                seen = names
    if not found and len(seen) < 2:
        raise TableError(
            f"It needs a header line that names {target!r} and another column."
        )
    if not found:
        raise no_such_column(target, seen)
    best, *others = sorted(found, reverse=True)
    return -best[2], [best[3], *(f[3] for f in others if f[0] and f[2] == best[2])]


def sniffed(lines, separators):
    """Return the separator that the lines use most regularly, or else the first."""
    sniffer = csv.Sniffer()
    sniffer.preferred = separators
    # Without quotation marks, on which the sniffer's patterns can take minutes.
    sample = re.sub(f"{QUOTED}|[\"']", "", "\n".join(lines[:HEAD]))
    with suppress(csv.Error):
        return sniffer.sniff(sample, separators).delimiter
    return separators[0]


def records(lines, first, separator, say):
    """Return the fields of each record, by the number of its first line."""
    rows, number, long = {}, first, []
    parser = reader([*lines, ""], separator)
    for fields in parser:
        rows[number], start, number = fields, number, first + parser.line_num
        if number > start + 1:
            long.append(start)
    if rows.pop(start):  # An open quotation swallowed the empty line that was added.
        raise TableError(f"The quotation marks on line {start} do not pair up.")
    if long:
        say(f"Read a quoted value that spans several lines {on_lines(long)}.")
    return {number: list(map(tidy, fields)) for number, fields in rows.items()}


def column_names(header):
    width = max((j + 1 for j, name in enumerate(header) if name), default=0)
    names = [plain(name) or f"column {j + 1}" for j, name in enumerate(header[:width])]
    if repeated := sorted(name for name, n in Counter(names).items() if n > 1):
        raise TableError(f"The header repeats {repeated}. Rename those columns.")
    return names


def cells(path, target, say):
    """Return the table as text, indexed by line number, and its separator."""
    lines = re.split(r"\r\n|\r|\n", decoded(path, say).rstrip("\x1a"))
    start, separators = find_header(lines, target)
    if any(map(str.strip, lines[:start])):
        say(f"Skipped {start} line(s) above the header.")
    separator = sniffed(lines[start:], separators)
    width = len(column_names(next(reader([lines[start]], separator))))
    comments = []
    for index, line in enumerate(lines[start + 1 :], start + 1):
        if line.startswith("# "):
            fields = next(reader([line], separator))
            if len(fields) < width or any(fields[width:]) or "\n" in fields[-1]:
                comments.append(index + 1)
                lines[index] = ""
    if comments:
        say(f"Dropped the comment {on_lines(comments)}.")
    rows = records(lines[start:], start + 1, separator, say)
    names = column_names(rows.pop(start + 1))
    rows = {number: rows[number] for number in sorted(rows.keys() - comments)}
    is_remark = separator == " " and names[:1] == ["#"]  # As NumPy writes a header.
    if is_remark and all(len(row) < len(names) for row in rows.values()):
        del names[0]
    width = len(names)
    if long := [number for number, row in rows.items() if any(row[width:])]:
        raise TableError(
            f"Line {long[0]} has more fields than the header's {width}. Name every "
            f"column, and put quotation marks round values with {separator!r}."
        )
    if short := [n for n, row in rows.items() if any(row) and len(row) < width]:
        say(f"Too few fields {on_lines(short)}: read the last columns as empty.")
    padded = [(row + [""] * width)[:width] for row in rows.values()]
    return pd.DataFrame(padded, list(rows), names, dtype=object), separator
