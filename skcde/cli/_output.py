"""Write files whole or not at all, and predictions beside a table's own cells."""

import gzip
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from .._runtime import progress
from ._columns import NUMBERS, ColumnType
from ._files import as_text, ending_of
from ._numbers import amount
from ._table import Table
from ._text import Exact, key, plain

_LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
_BLOCK = 2000  # Rows between two steps of the progress bar.
_SHEET_ROWS, _CELL_LENGTH = 2**20 - 1, 2**15 - 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if all goes well."""
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".skcde", dir=target.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror or error}") from None


def predictions(model: Any, X: pd.DataFrame, verbose: bool = False) -> pd.DataFrame:
    """Return each row's mean and quantiles, and its novelty if the model has that."""
    parts = []
    for start in progress(range(0, len(X), _BLOCK), "Predicting", verbose):
        rows = X.iloc[start : start + _BLOCK]
        dist = model.predict_distribution(rows)
        names = [f"q{level}" for level in _LEVELS]
        parts.append(pd.DataFrame(dist.quantile(_LEVELS), rows.index, names))
        parts[-1].insert(0, "mean", dist.mean())
        if hasattr(model, "novelty"):
            parts[-1]["novelty"] = model.novelty(rows)
    return pd.concat(parts)


def named_apart(frame: pd.DataFrame, prefix: str, table: Table) -> pd.DataFrame:
    """Return `frame` with a prefix to its names, and a number if `table` has any."""
    taken, names, count = set(map(key, table.text)), frame.add_prefix(prefix), 1
    while taken.intersection(map(key, names)):
        count += 1
        names = frame.add_prefix(prefix).add_suffix(f"_{count}")
    return names


def _harmless(cell: str) -> str:
    """Return a cell with an apostrophe before it, if a spreadsheet would run it."""
    if re.match(r"(?s)[=+\-@].", plain(cell)) and not _is_number(plain(cell)):
        return f"'{cell}"
    return cell


def _is_number(cell: str) -> bool:
    number = amount(cell)
    return number is not None and bool(re.fullmatch(r"[%$€£]?", number.unit))


def _write_text(
    path: Path, frame: pd.DataFrame, header: list[str], separator: str | None, mark: str
) -> None:
    def shown(value: Any) -> str:
        text = as_text(value)
        return text.replace(".", mark) if isinstance(text, Exact) else _harmless(text)

    ending = ending_of(path)
    if ending == ".tsv" or (ending, separator) == (".txt", "\t"):
        separator = "\t"
    elif separator not in (",", ";"):
        separator = ";" if mark == "," else ","
    text = (
        frame.astype(object)
        .map(shown)
        .to_csv(
            sep=separator,
            header=list(map(_harmless, header)),
            index=False,
            lineterminator="\r\n",
        )
    )
    # Without the byte-order mark, Excel garbles what is not ASCII.
    data = text.encode("utf-8" if text.isascii() else "utf-8-sig")
    path.write_bytes(gzip.compress(data) if path.suffix.lower() == ".gz" else data)


def _write_sheet(path: Path, frame: pd.DataFrame, header: list[str]) -> None:
    if len(frame) > _SHEET_ROWS:
        raise ValueError(f"A sheet cannot hold {len(frame):,} rows. Write a .csv file.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def stored(value: Any) -> Any:
        text = as_text(value)
        if not text:
            return None
        if isinstance(text, Exact) and abs(float(text)) < 1e15:  # Or it is rounded.
            return value
        if (
            isinstance(value, bool | date | time)
            and getattr(value, "tzinfo", None) is None
        ):
            return value
        if len(text) > _CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(f"A sheet cannot hold {text[:40]!r}. Write a .csv file.")
        cell = WriteOnlyCell(sheet, str(text))
        cell.data_type = "s"  # Never a formula.
        return cell

    rows = [header, *frame.astype(object).to_numpy().tolist()]
    for row in [list(map(stored, row)) for row in rows]:
        sheet.append(row)
    book.save(path)


def _typed(cells: pd.Series, mark: str, types: Mapping[str, ColumnType]) -> pd.Series:
    """Return text as numbers, unless it may be labels: 01, or 1.10 beside 1.1."""
    number = re.compile(rf"(-?(0|[1-9]\d{{0,14}})([{mark}]\d+)?(e[+-]\d\d)?)?")
    is_label = cells.name in types and types[cells.name].kind != NUMBERS
    if is_label or not all(map(number.fullmatch, cells.tolist())):
        return cells
    values = pd.to_numeric(cells.str.replace(mark, ".").replace("", None))
    is_faithful = values.nunique() == cells[cells != ""].nunique()
    return values if is_faithful or cells.name in types else cells


def _of_one_type(cells: pd.Series) -> pd.Series:
    """Return a sheet's column as Parquet can hold it."""
    if cells.dtype != object:
        return cells
    cells = cells.mask(cells == "", None)
    if len(set(map(type, cells.dropna()))) > 1:
        return cells.map(lambda cell: str(as_text(cell)), na_action="ignore")
    return cells.infer_objects()


def write_table(
    path: Path,
    table: Table,
    types: Mapping[str, ColumnType],
    after: pd.DataFrame,
    before: pd.DataFrame | None = None,
) -> None:
    """Write the table's cells as they were stored, between those of two frames."""
    cells, header, separator, _ = table.grid
    marks = {own.style for own in types.values() if own.kind == NUMBERS}
    if separator == ";" and "." not in marks:
        marks.add(
            "," if cells[:_BLOCK].stack().str.fullmatch(r"-?\d+,\d+").any() else None
        )
    mark = "," if "," in marks and separator else "."
    ending = ending_of(path)
    if separator and ending in (".xlsx", ".parquet"):
        cells = cells.apply(_typed, mark=mark, types=types)
    frame = pd.concat([before, cells, after], axis=1)
    header = [*(() if before is None else before), *header, *after]
    with replacing(path) as draft:
        if ending == ".parquet":
            names = [own or name for own, name in zip(header, frame, strict=True)]
            frame = frame.apply(_of_one_type).set_axis(names, axis=1)
            frame.to_parquet(draft, index=False)
        elif ending == ".xlsx":
            _write_sheet(draft, frame, header)
        else:
            _write_text(draft, frame, header, separator, mark)
