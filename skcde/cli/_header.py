"""Find the header, which may stand under a title."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import TypeVar

from ._text import TableError, key, no_such_columns, plain

HEAD = 50  # The lines that are searched.

Place = TypeVar("Place")


def width_of(cells: list[str]) -> int:
    """Return the number of cells, without the empty ones at the end."""
    return max((j + 1 for j, cell in enumerate(cells) if cell.strip()), default=0)


def find_header(rows: Mapping[Place, list[str]], wanted: Collection[str]) -> Place:
    """Return the place of the row that names most of the `wanted` columns.

    A title may mention one too, so then it is the widest row, or the first.
    """
    keys = set(map(key, wanted))

    def merit(place: Place) -> tuple[int, int]:
        cells = rows[place]
        return len(keys.intersection(map(key, cells))), width_of(cells)

    best = max(rows, key=merit, default=None)
    if best is None or not any(rows[best]):
        raise TableError(f"It needs a header that names {next(iter(wanted))!r}.")
    if not merit(best)[0]:
        raise no_such_columns(wanted, [*filter(None, map(plain, rows[best]))])
    return best


def column_names(header: list[str]) -> list[str]:
    """Return the names in a header. One that is empty becomes "column 3" or such."""
    names = [plain(name) or f"column {j + 1}" for j, name in enumerate(header)]
    if repeated := sorted(name for name, n in Counter(names).items() if n > 1):
        raise TableError(f"The header repeats {repeated}. Rename those columns.")
    return names
