"""A file's rows of data, as text, with an account of how they were read."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ._columns import CATEGORIES, NUMBERS, ColumnType, Reading
from ._data_rows import NO_ROWS, data_rows
from ._files import Grid, as_text, read_grid
from ._text import TableError, columns_named, listed, tidy


@dataclass
class Account:
    """What was made of a file. It is printed as it grows, and goes into the report."""

    notes: list[str] = field(default_factory=list)
    #: By name, what each column was read as, and a detail or "".
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)

    def say(self, note: str) -> None:
        self.notes.append(note)
        print(note)

    def add_types(self, types: Mapping[str, ColumnType]) -> None:
        for name, (kind, style, unit, labels) in types.items():
            if kind == CATEGORIES:
                n_labels = len(labels or ())
                details = [f"{n_labels} label" + "s" * (n_labels != 1)]
            elif kind == NUMBERS:
                details = [unit, "decimal comma" * (style == ",")]
            else:
                details = [f"{style} first" if style else "", unit and f"with {unit}"]
            self.columns[name] = kind, ", ".join(filter(None, details))

    def leave_out(self, name: str, reason: str) -> None:
        self.columns[name] = "left out", reason

    def show(self, n_rows: int, path: Path) -> None:
        """Print a line for each way in which columns were read."""
        print(f"Read {n_rows:,} row(s) of {path.name}:")
        ways = defaultdict(list)
        for name, (way, detail) in self.columns.items():
            ways[way].append(f"{name!r} ({detail})" if detail else repr(name))
        for way in sorted(ways, key=lambda way: way == "left out"):
            print(f"  {way + ':':<11} {listed(ways[way])}")


@dataclass(frozen=True)
class Table:
    grid: Grid  # Only the rows of data.
    text: pd.DataFrame  # The same cells, tidied.
    reading: Reading

    def name(self, name: str) -> str:
        return columns_named([name], list(self.text))[0]

    def is_unnamed(self, name: str) -> bool:
        written = self.grid.header[self.text.columns.get_loc(name)].strip()
        return not written or written.startswith("Unnamed: ")


def read_table(
    options: Namespace,
    wanted: Collection[str],
    account: Account,
    labels: Collection[str] = (),
) -> Table:
    """Return the table in ``options.file`` whose header has the `wanted` columns."""
    grid = read_grid(options.file, wanted, options.encoding, options.sheet, account.say)
    columns_named(wanted, list(grid.cells))
    columns = {
        name: [tidy(as_text(cell)) for cell in column.tolist()]
        for name, column in grid.cells.items()
    }
    text = pd.DataFrame(columns, grid.cells.index, dtype=object)
    if text.empty:
        raise TableError(NO_ROWS)
    if not grid.is_bare:
        text = data_rows(text, labels, account.say)
    reading = Reading(
        options.missing, options.decimal, options.order, grid.separator == ";"
    )
    return Table(grid._replace(cells=grid.cells.loc[text.index]), text, reading)
