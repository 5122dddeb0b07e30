"""Give a table's columns their roles: target, features, weights, groups and time."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from ._arguments import FEWEST_ROWS
from ._columns import (
    AS_WRITTEN,
    CATEGORIES,
    DATES,
    NUMBERS,
    TIMES,
    ColumnType,
    kind_of,
    read_columns,
)
from ._numbers import amounts
from ._table import Account, Table
from ._text import TableError, key, on_lines, refuse

_ID = r"(.* )?id|index|idx|#|no\.?|nr\.?|row ?(no|number|names?)?|line|level 0"
_ID += r"|obs|s\.? ?no\.?|\.\.\.\d+|c0"


class Problem(NamedTuple):
    """`y` has the rows to learn from, by line. The rest have all rows, or are None."""

    X: pd.DataFrame
    y: pd.Series
    types: dict[str, ColumnType]
    weights: pd.Series | None = None
    groups: pd.Series | None = None
    time: str | None = None  # The feature by which `y` is sorted.

    @property
    def has_numeric_time(self) -> bool:
        """Whether estimators must be told of the time. They know dates themselves."""
        return self.time is not None and self.types[self.time].kind == NUMBERS

    def used(self, rows: Any) -> Any:
        return None if rows is None else rows.loc[self.y.index]

    def times(self, name: str) -> pd.Series:
        times = self.X[name]
        return times if times.dtype == float else pd.to_datetime(times, utc=True)

    def in_time_order(self, time: str) -> "Problem":
        """Return the problem of predicting later rows, without those of no time."""
        times = self.times(time)[self.y.index].dropna()
        return self._replace(
            y=self.y[times.sort_values(kind="stable").index], time=time
        )


def _numbers_the_rows(table: Table, name: str) -> bool:
    """Return whether a column is an index, which would give a sorted target away."""
    text = table.text[name]
    if not text.str.fullmatch(r"(\d+(\.0)?)?").all():
        return False
    words = key(re.sub("(?<=[a-z])(?=I[dD]$)", " ", name)).strip()
    is_id = re.fullmatch(_ID, words) and text[text != ""].is_unique
    return table.is_unnamed(name) or bool(is_id)


def _counts_up(column: pd.Series) -> bool:
    is_number = column.dtype == float and column.iloc[0] in (0, 1)
    return is_number and bool((column.diff().iloc[1:] == 1).all())


def _types(table: Table, options: Namespace, account: Account) -> dict[str, ColumnType]:
    """Return the kind of each column that is to be read."""
    text, target = table.text, table.name(options.target)
    flagged = set(map(table.name, options.drop + options.categories))
    for name in filter(None, [options.target, options.weights, options.time]):
        if table.name(name) in flagged:
            raise TableError(
                f"{name!r} has a role, so --drop and --categories cannot take it."
            )
    given = dict.fromkeys(
        map(table.name, options.categories), ColumnType(CATEGORIES, AS_WRITTEN)
    )
    for name in filter(None, [options.target, options.weights]):
        given[table.name(name)] = ColumnType(NUMBERS)
    if options.groups:
        given.setdefault(table.name(options.groups), ColumnType(CATEGORIES))
    time = options.time and table.name(options.time)
    dropped, types = set(map(table.name, options.drop)), {}
    for name in text:
        if name in given:
            types[name] = given[name]
        elif name in dropped:
            account.leave_out(name, "--drop")
        elif name != time and _numbers_the_rows(table, name):
            account.leave_out(name, "it numbers the rows")
        else:
            types[name] = ColumnType(kind_of(text[name], options.missing))
    if time and types[time].kind == TIMES:
        raise TableError(f"--time needs dates or numbers, and {time!r} has {TIMES}.")
    if time and types[time].kind == CATEGORIES:
        is_number = amounts(text[time])["unit"].notna()
        types[time] = ColumnType(NUMBERS if is_number.mean() > 0.5 else DATES)
    filled = text[target][text[target] != ""]
    if filled.empty:
        raise TableError(f"The target {target!r} is empty. It must hold numbers.")
    if (is_text := amounts(filled)["unit"].isna()).all():
        refuse(is_text, filled, "The target must hold numbers.")
    return types


def _why_useless(column: pd.Series) -> str | None:
    if column.nunique(dropna=False) < 2:
        return "it is constant" if column.count() else "it is empty"
    if column.dtype == "category" and (n := column.nunique()) > len(column) / 2:
        return f"{n:,} different labels, such as {column.dropna().iloc[0][:40]!r}"
    return None


def check_size(problem: Problem) -> None:
    rows = problem.X.join(problem.y, how="inner")
    n_rows = len(rows.drop_duplicates())
    if problem.y.nunique() < 2 <= n_rows:
        name = problem.y.name
        raise TableError(f"The target {name!r} is constant, so it has no density.")
    if len(rows) < FEWEST_ROWS or n_rows < 2:
        raise TableError(f"It has {len(rows)} usable row(s), and needs {FEWEST_ROWS}.")


def problem_of(table: Table, options: Namespace, account: Account) -> Problem:
    """Return the problem that the options pose of a table."""
    text, say, target = table.text, account.say, table.name(options.target)
    truths = text[target].str.casefold().map({"true": "1", "false": "0", "": ""})
    if truths.notna().all():
        table = replace(
            table, text=(text := text.assign(**{target: truths.astype(object)}))
        )
    X, types = read_columns(text, _types(table, options, account), table.reading, say)
    account.add_types(types)

    def taken(name: str, role: str) -> pd.Series:
        name = table.name(name)
        account.columns[name] = role, account.columns[name][1]
        return X.pop(name)

    y, weights, groups = taken(options.target, "target").dropna(), None, None
    if len(gaps := X.index.difference(y.index)):
        say(f"Dropped {len(gaps):,} row(s) with no {y.name!r}, {on_lines(gaps)}.")
    if options.weights:
        weights = taken(options.weights, "weights")
        rule = "A weight is a number, 0 or more."
        refuse(~(weights[y.index] >= 0), text[weights.name], rule)
        if n_zeros := (weights[y.index] == 0).sum():
            say(f"Dropped {n_zeros:,} row(s) whose weight is 0.")
            y = y[weights[y.index] > 0]
    if options.groups:
        groups = taken(options.groups, "groups").astype(object)
        refuse(groups[y.index].isna(), text[groups.name], "Every row needs a group.")
    time = options.time and table.name(options.time)
    if time:
        refuse(X[time][y.index].isna(), text[time], "Every row needs a time.")
    for name, column in X.loc[y.index].items():
        is_kept = name == time or name in map(table.name, options.categories)
        if not is_kept and (reason := _why_useless(column)):
            account.leave_out(name, reason)
            del X[name]
    counters = [name for name in X if name != time and _counts_up(X[name])]
    is_sorted = y.is_monotonic_increasing or y.is_monotonic_decreasing
    for name in counters if is_sorted and len(counters) < X.shape[1] else ():
        account.leave_out(name, "it numbers the rows of a sorted target; see --time")
        del X[name]
    problem = Problem(X, y, {name: types[name] for name in X}, weights, groups)
    account.show(len(text), options.file)
    if X.columns.empty and len(y) >= FEWEST_ROWS:
        raise TableError("No column is left to use as a feature; see --categories.")
    check_size(problem)
    return problem.in_time_order(time) if time else problem
