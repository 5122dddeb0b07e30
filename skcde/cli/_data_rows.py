"""Tell rows of data from the empty rows, notes and totals that stand among them."""

import re
from collections.abc import Collection

import pandas as pd

from ._dates import look_like_times
from ._numbers import amounts, look_numeric
from ._text import Say, TableError, on_lines, plain

_TOTAL = r"(?:grand |sub)?(?:totals?|sum)(?: \(.*\))?:?"
_SUMMARY = rf"{_TOTAL}|(?:grand )?(?:mean|average):?"
_STATISTIC = rf"{_SUMMARY}|(?:avg|median|min|max|minimum|maximum|count|sd|std|stdev):?"
_LAST_ROWS, _SAMPLE = 20, 1000

NO_ROWS = "It has no rows below the header."


def _summaries(table: pd.DataFrame, known: Collection[str]) -> list[int]:
    """Return the last rows, if their labels are statistics that no other row has."""
    labels = {
        line: next((c for c in cells if c[:1].isalpha()), "").casefold()
        for line, *cells in table[: -_LAST_ROWS - 1 : -1].itertuples(name=None)
    }
    lines: list[int] = []
    for line, label in labels.items():
        if label in known or not re.fullmatch(_STATISTIC, label):
            break
        column = table.loc[line].map(str.casefold).eq(label).idxmax()
        if table[column].map(str.casefold).eq(label).sum() > 1:
            break
        lines.append(line)
    while lines and not re.fullmatch(_SUMMARY, labels[lines[-1]]):
        lines.pop()  # A plain "max" may be a name, unless it follows a total.
    return lines[::-1]


def _remarks(table: pd.DataFrame) -> pd.Index:
    """Return the rows with words in the first column that cannot be its values.

    Those start with "#" or stand alone, among numbers or dates; or they stand alone
    below a full table.
    """
    first = table.iloc[:, 0]
    is_alone = (table.iloc[:, 1:] == "").all(axis=1) & (table.shape[1] > 1)
    is_note = is_alone & first.str.contains(r"[^\W\d]{2}\S*\s+[^\s\d]")
    is_remark = is_note | first.str.match(r"#(\s|$)")
    rest = first[~is_remark & (first != "")][:_SAMPLE]
    if not look_numeric(rest, amounts(rest)) and not look_like_times(rest):
        is_last = is_note[::-1].cummin()[::-1]
        is_remark = is_last & first.str.contains(r":\s|^[#*]")
    return table.index[is_remark]


def data_rows(table: pd.DataFrame, labels: Collection[str], say: Say) -> pd.DataFrame:
    """Return the rows that hold data, as those with known `labels` do."""

    def without(lines: pd.Index | list[int], what: str) -> pd.DataFrame:
        if len(lines) == len(table):
            raise TableError(NO_ROWS)
        if len(lines):
            say(f"Dropped the {what} {on_lines(lines)}.")
        return table.drop(lines)

    is_filled = (table != "").any(axis=1)
    table = table[is_filled[::-1].cummax()[::-1].astype(bool)]
    table = without(table.index[(table == "").all(axis=1)], "empty row")
    last = table.columns[-1]
    named = table[table[last].map(plain) == last].map(plain)
    is_header = ((named == named.columns) | (named == "")).all(axis=1)
    table = without(named.index[is_header], "repeated header")
    table = without(_remarks(table), "note")
    table = without(_summaries(table, {s.casefold() for s in labels}), "summary row")
    if len(totals := table.index[table.iloc[:, 0].str.fullmatch(_TOTAL, case=False)]):
        say(f"Warning: kept what may be a total {on_lines(totals)} as data.")
    return table
