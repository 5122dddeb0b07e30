"""Names and cells as people type them, and the wording of what is wrong with them."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from typing import Any

#: Takes a sentence on something that was changed, or that looks wrong.
Say = Callable[[str], None]

_PLAIN = {0x2212: "-", 0x2013: "-", 0x2019: "'", 0x200B: None, 0xFEFF: None}
_MOST_LISTED = 12


class TableError(ValueError):
    """A file that cannot be used. The message says why."""


class Exact(str):
    """A number that its file stores as one, and so has no doubtful decimal mark."""


def plain(text: str) -> str:
    """Return text with plain spaces, digits and signs, and no padding."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN).strip()


def tidy(cell: str) -> str:
    """Return `plain(cell)`, unless that would turn 10³ into 103, or № into No."""
    if isinstance(cell, Exact):
        return cell
    if cell.isascii() or {"No", "So"} & set(map(unicodedata.category, cell)):
        return cell.strip()
    return plain(cell)


def key(name: str) -> str:
    """Return a name without the case and spacing that people vary."""
    return re.sub(r"[\s_]+", " ", plain(name)).casefold()


def listed(items: Iterable[str]) -> str:
    """Return the first few `items`, and how many follow."""
    items = list(items)
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {rest} more" * (rest > 0)


def on_lines(lines: Any) -> str:
    more = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return f"on line {lines[0]}{more}"


def no_such_columns(names: Collection[str], header: Collection[str]) -> TableError:
    close = [match for name in names for match in get_close_matches(name, header, 1)]
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return TableError(
        f"No column is named {listed(map(repr, names))}; the header has "
        f"{listed(map(repr, header))}.{hint}"
    )


def columns_named(names: Collection[str], header: Collection[str]) -> list[str]:
    """Return the header's own spellings of these names."""
    found = {key(column): column for column in header}
    if absent := [name for name in names if key(name) not in found]:
        raise no_such_columns(absent, header)
    return [name if name in header else found[key(name)] for name in names]


def refuse(is_bad: Any, text: Any, rule: str) -> None:
    """Raise an error that names the first bad cell of the column `text`, if any."""
    if is_bad.any():
        line = is_bad.idxmax()
        raise TableError(f"Line {line} has {text[line]!r} in {text.name!r}. {rule}")
