"""Numbers with either decimal mark, thousands separators and units."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from .._data import factorized
from ._text import Exact, plain

_DIGITS = (
    r"(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:[{group} ']\d{{3}})+)(?:[{point}]\d*)?"
    r"|[{point}]\d+)(?:[eE][+-]?\d+)?"
)
_PATTERNS = {
    ".": re.compile(_DIGITS.format(point=".", group=",")),
    ",": re.compile(_DIGITS.format(point=",", group=".")),
}
_CURRENCIES = "$€£¥₹"
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[+-]?)(?:(?P<before>[%{_CURRENCIES}]) ?)?"
    r"(?P<late_sign>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][+-]?\d+)?)"
    rf" ?(?P<after>(?:[A-Za-zµμΩ°℃%‰{_CURRENCIES}]\S{{0,9}}?)?)(?(bracket)\))"
)
_MARKED = re.compile(r"[<>~≈≤≥]? ?[+-]?[\d.,]+ ?(?:[^\w\s]|[⁰¹²³⁴-⁹]){0,3}")
_SIMPLE = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Amount(NamedTuple):
    """A cell's value under each decimal mark, or NaN where it has none."""

    with_point: float
    with_comma: float
    unit: str = ""


def amount(cell: str) -> Amount | None:
    if isinstance(cell, Exact):
        return Amount(float(cell), float(cell))
    if (simple := _SIMPLE.fullmatch(cell)) and len(simple[1] or "") != 4:
        return Amount(float(cell), np.nan if simple[1] else float(cell))
    match = _AMOUNT.fullmatch(cell.replace("\xa0", " ").replace("\u2212", "-"))
    if match is None:
        return None
    digits = match["digits"]
    is_negative = match["bracket"] or "-" in match["sign"] + match["late_sign"]
    point, comma = (
        float(re.sub(f"[ '{group}]", "", digits).replace(",", "."))
        if _PATTERNS[mark].fullmatch(digits)
        else np.nan
        for mark, group in (".,", ",.")
    )
    if np.isnan(point) and np.isnan(comma):
        return None
    sign, unit = -1 if is_negative else 1, (match["before"] or "") + match["after"]
    return Amount(sign * point, sign * comma, unit)


def amounts(text: pd.Series) -> pd.DataFrame:
    """Return the fields of each cell's `Amount`. What is no number has no unit."""
    distinct, codes = factorized(text.to_numpy())
    rows = [amount(cast(str, cell)) or (np.nan, np.nan, None) for cell in distinct]
    frame = pd.DataFrame(np.array(rows, object).reshape(-1, 3), dtype=object)
    frame = frame.set_axis([".", ",", "unit"], axis=1).astype({".": float, ",": float})
    return frame.take(codes).set_axis(text.index)


def _singular(unit: str) -> str:
    return re.sub(r"(?<=\w{3})s$|\.$", "", plain(unit))


def is_same_unit(one: str, other: str) -> bool:
    """Case is no matter, but for milli and mega."""
    one, other = _singular(one), _singular(other)
    return one.lower() == other.lower() and {one[:1], other[:1]} != {"m", "M"}


def unit_of(cells: pd.DataFrame) -> str:
    """Return the commonest unit among `amounts`, which may be none."""
    counts = cells["unit"].value_counts()
    units = Counter({"": 0})
    for unit, count in counts.items():
        units[_singular(unit)] += count
    signs = [unit for unit in units if unit and unit in _CURRENCIES]
    return max(signs or units, key=units.__getitem__)


def have_unit(cells: pd.DataFrame, unit: str) -> pd.Series:
    """Return which `amounts` are in `unit`. Zero needs none, nor does money."""
    known = cells["unit"].dropna().unique()
    fitting = [u for u in known if is_same_unit(u, unit)]
    may_be_bare = (cells["."] == 0) | (unit in _CURRENCIES)
    return cells["unit"].isin(fitting) | (may_be_bare & (cells["unit"] == ""))


def look_numeric(text: pd.Series, cells: pd.DataFrame) -> bool:
    """Return whether most cells are numbers in one unit, or have a footnote's mark."""
    is_number = have_unit(cells, unit_of(cells)) | (cells["unit"] == "")
    n_marked = sum(bool(_MARKED.fullmatch(cell)) for cell in text[~is_number].tolist())
    return 2 * (is_number.sum() + n_marked) > len(text)


def evident_mark(cells: pd.DataFrame) -> str | None:
    """Return the decimal mark that most `amounts` need, if any needs one."""
    point, comma = cells["."].notna(), cells[","].notna()
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if not (only_point or only_comma):
        return None
    return "." if only_point >= only_comma else ","


def likely_codes(values: pd.Series) -> Iterator[float]:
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
            yield code
