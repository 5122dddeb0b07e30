"""Split delimited text into a header and rows of fields."""

import csv
import re
from collections.abc import Collection, Iterable
from typing import Any

from ._header import HEAD, find_header, width_of
from ._text import Say, TableError, on_lines

_SEPARATORS = "\t", ";", ",", "|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def _reader(lines: Iterable[str], separator: str) -> Any:
    """Return a CSV reader. Where spaces separate the fields, so do tabs."""
    if separator == " ":
        lines = (
            re.sub('("[^"]*")|\t', lambda m: m[1] or " ", line.strip()) + "\n"
            for line in lines
        )
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _dialect(lines: list[str], wanted: Collection[str]) -> tuple[int, str]:
    """Return the index of the header's line, and the separator."""

    def search(*separators: str) -> tuple[int, str]:
        rows = {
            (index, separator): next(_reader(lines[index : index + HEAD], separator))
            for index in range(min(len(lines), HEAD))
            for separator in separators
        }
        return find_header(rows, wanted)

    try:
        return search(*_SEPARATORS)
    except TableError as error:
        try:  # Only now, since spaces also part the words of a title or a name.
            index, _ = search(" ")
        except TableError:
            raise error from None
        if re.search("[;,|]", lines[index]):
            raise
        return index, " "


def _without_comments(lines: list[str], start: int, separator: str, say: Say) -> None:
    """Blank the lines that start with "# ", unless they are shaped like a row."""
    width, comments = len(next(_reader(lines[start:], separator))), []
    for index in range(start + 1, len(lines)):
        if lines[index].startswith("# "):
            fields = next(_reader([lines[index]], separator))
            if len(fields) < width or any(fields[width:]) or "\n" in fields[-1]:
                comments.append(index + 1)
                lines[index] = "\n"
    if comments:
        say(f"Dropped the comment {on_lines(comments)}.")


def _records(
    lines: list[str], start: int, separator: str, say: Say
) -> dict[int, list[str]]:
    """Return the fields of each record, by the number of its first line."""
    rows, number, long = {}, start + 1, []
    parser = _reader([*lines[start:], "\n"], separator)
    for fields in parser:
        rows[number], first, number = fields, number, start + 1 + parser.line_num
        if number > first + 1:
            long.append(first)
    if rows.pop(first):  # An open quotation swallowed the empty line that was added.
        raise TableError(f"The quotation marks on line {first} do not pair up.")
    for first in long:  # Two stray marks would make one value of the rows between them.
        n_parted = sum(field.count(separator) for field in rows[first] if "\n" in field)
        n_lines = sum(field.count("\n") for field in rows[first])
        if (
            separator != " "
            and n_lines > 1
            and n_parted == n_lines * (len(rows[start + 1]) - 1)
        ):
            raise TableError(f"The quotation marks on line {first} enclose other rows.")
    if long:
        say(f"Read a quoted value that spans several lines {on_lines(long)}.")
    return rows


def split(text: str, wanted: Collection[str], say: Say) -> tuple[dict[int, Any], str]:
    """Return the header and the rows below it by their lines, and the separator."""
    csv.field_size_limit(2**31 - 1)
    lines = _LINE.findall(text)
    start, separator = _dialect(lines, wanted)
    _without_comments(lines, start, separator, say)
    rows = _records(lines, start, separator, say)
    header, *body = rows.values()
    is_remark = separator == " " and header[0] == "#"  # As NumPy writes a header.
    if is_remark and all(len(row) < len(header) for row in body):
        del header[0]
    is_one_short = {len(row) - len(header) for row in body if row} == {1}
    if (
        is_one_short
        and lines[start].startswith('"')
        and all(row[-1] for row in body if row)
    ):
        header.insert(0, "")  # R leaves out the name of its row names.
    width = width_of(header)
    if width < len(header):  # The last columns have no names, and may have no cells.
        width = max(width_of(row[: len(header)]) for row in rows.values())
    if long := [n for n, row in rows.items() if "".join(row[width:]).strip()]:
        raise TableError(
            f"Line {long[0]} has more fields than the header's {width}. Name every "
            f"column, and put quotation marks round values with {separator!r}."
        )
    if short := [n for n, row in rows.items() if len(row) < width and any(row)]:
        say(f"Too few fields {on_lines(short)}: read the last columns as empty.")
    return {n: (row + [""] * width)[:width] for n, row in rows.items()}, separator
