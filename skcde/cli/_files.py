"""Open a text file, a workbook or a Parquet file as a grid of cells."""

import gzip
import io
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import chardet
import pandas as pd
from pyarrow.parquet import read_metadata
from python_calamine import CalamineWorkbook

from ._arguments import MOST_MEGABYTES
from ._delimited import split
from ._header import HEAD, column_names, find_header
from ._text import Exact, Say, TableError, columns_named, listed

_MOST_BYTES, _BYTES_PER_CELL = MOST_MEGABYTES * 10**6, 4
# Left to choose among all encodings, the library misreads many short Western files.
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
]


class Grid(NamedTuple):
    """What lies below a header, by line number and by the columns' tidied names."""

    cells: pd.DataFrame  # As they are stored.
    header: list[str]  # As it is written.
    separator: str | None = None  # Only a text file has one.
    is_bare: bool = False  # Whether the format has no room for notes and totals.


def as_text(value: Any) -> str:
    """Return a cell as a CSV file would have it."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return Exact(str(value).removesuffix(".0"))
    if isinstance(value, datetime) and value.timetz() == time():
        value = value.date()
    return str(value)


@contextmanager
def _opened_as(kind: str) -> Iterator[None]:
    try:
        yield
    except (TableError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise TableError(f"Cannot read it{kind and f' as {kind}'}: {cause}") from None


def _check_size(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise TableError(
            f"It holds more than the limit of {MOST_MEGABYTES} MB. Split it, or pass "
            "the table to skcde in Python."
        )


def ending_of(path: Path) -> str:
    """Return the suffix that tells a file's format, which stands before any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _bytes(path: Path) -> bytes:
    with _opened_as(""):
        _check_size(path.stat().st_size)
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    _check_size(len(data))
    return data


def _grid(rows: dict[int, Any], separator: str | None, say: Say) -> Grid:
    if n_above := min(rows) - 1:
        say(f"Skipped {n_above} line(s) above the header.")
    header = list(map(as_text, rows.pop(min(rows))))
    cells = pd.DataFrame([*rows.values()], [*rows], column_names(header), dtype=object)
    return Grid(cells, header, separator)


def _text_file(
    data: bytes, wanted: Collection[str], encoding: str | None, say: Say
) -> Grid:
    name = encoding or chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    ).get("encoding")
    if name is None:
        raise TableError(
            "It is not a text file. If it is one, pass --encoding; or else give its "
            "name the right ending, such as .xlsx, .parquet or .gz."
        )
    try:
        text = data.decode(name).removeprefix("\ufeff").removesuffix("\x1a")
    except (UnicodeError, LookupError) as error:
        raise TableError(f"Pass another --encoding than {name}: {error}") from None
    if not (encoding or text.isascii() or name.lower().startswith("utf")):
        say(f"Read the text as {name}. If letters look wrong, pass --encoding.")
    return _grid(*split(text, wanted, say), say)


def _rows_of(sheet: Any) -> list[list[Any]]:
    """Return a sheet's cells. One that is merged downwards counts for each row."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _workbook(
    data: bytes, wanted: Collection[str], sheet: str | None, say: Say
) -> Grid:
    with _opened_as("a workbook"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as parts:
            _check_size(sum(part.file_size for part in parts.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is not None and sheet not in book.sheet_names:
            known = listed(map(repr, book.sheet_names))
            raise TableError(f"It has no sheet {sheet!r}, only {known}.")
        sheets = {
            name: _rows_of(book.get_sheet_by_name(name, load_merged_cells=True))
            for name in ([sheet] if sheet else book.sheet_names)
        }
    starts, errors = {}, [TableError("It has no sheet.")]
    for name, rows in sheets.items():
        head = {k: list(map(as_text, row)) for k, row in enumerate(rows[:HEAD])}
        try:
            start = find_header(head, wanted)
            columns_named(wanted, [*filter(None, head[start])])
            starts[name] = start
        except TableError as error:
            errors.append(error)
    if not starts:
        raise errors[bool(sheets)]
    if len(starts) > 1:
        raise TableError(
            f"The sheets {listed(map(repr, starts))} would all do. Choose with --sheet."
        )
    [(name, start)] = starts.items()
    if len(book.sheet_names) > 1:
        say(f"Read the sheet {name!r}.")
    columns = [c for c in zip(*sheets[name][start:], strict=True) if set(c) != {""}]
    return _grid(dict(enumerate(zip(*columns, strict=True), start + 1)), None, say)


def _parquet(data: bytes) -> Grid:
    with _opened_as("Parquet"):
        about = read_metadata(io.BytesIO(data))
        groups = map(about.row_group, range(about.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups))
        _check_size(_BYTES_PER_CELL * about.num_rows * about.num_columns)
        cells = pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable")
    if any(cells.index.names) or cells.index.dtype.kind not in "iu":
        cells = cells.reset_index(allow_duplicates=True)
    header = list(map(str, cells.columns))
    cells = cells.set_axis(column_names(header), axis=1)
    for name in cells.select_dtypes("Float32"):  # Through text, so that 0.1 stays 0.1.
        cells[name] = cells[name].astype("string").astype("Float64")
    return Grid(cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), header, is_bare=True)


def read_grid(
    path: Path,
    wanted: Collection[str],
    encoding: str | None,
    sheet: str | None,
    say: Say,
) -> Grid:
    """Return the table that has the `wanted` columns. The name tells the format."""
    data = _bytes(path)
    ending = ending_of(path)
    if ending in (".parquet", ".pq"):
        return _parquet(data)
    if ending in (".xlsx", ".xlsm", ".xlsb", ".xls"):
        return _workbook(data, wanted, sheet, say)
    return _text_file(data, wanted, encoding, say)
