"""Choose the rows and columns to compare on, and deal the rows into folds."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from _cells import TableError
from _read_table import column_named, one_spelling, with_gaps
from pandas.tseries.api import guess_datetime_format
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

N_FOLDS, FEWEST_ROWS = 5, 10


class Rows(NamedTuple):
    """`y` has the rows to compare on. The rest have all rows, or are None."""

    X: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    groups: pd.Series | None
    times: pd.Series | None

    def used(self, column):
        return None if column is None else column.loc[self.y.index]


def refuse(is_bad, text, rule):
    """Raise an error that names the first bad cell of the column `text`, if any."""
    if is_bad.any():
        line = is_bad.idxmax()
        raise TableError(f"Line {line} has {text[line]!r} in {text.name!r}. {rule}")


def days(column):
    """Return a column of dates as days since the first."""
    first, readings = column.dropna().iloc[0], []
    if first[:4].isdigit():
        formats = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):  # That one order cannot be.
            formats = {guess_datetime_format(first, d) for d in (False, True)} - {None}
    for form in sorted(formats) or ["%b %Y"]:
        dates = pd.to_datetime(column, format=form, errors="coerce", utc=True)
        readings.append(dates)
    best, *others = sorted(readings, key=lambda dates: -dates.count())
    advice = "Write times as numbers, or dates as 2024-01-31."
    refuse(best.isna() & column.notna(), column, advice)
    for other in (dates for dates in others if dates.count() == best.count()):
        is_unclear = (other != best) & column.notna()
        refuse(is_unclear, column, f"The day or the month may be first. {advice}")
    return (best - best.min()) / pd.Timedelta(days=1)


def usable_features(X, lines):
    """Return `X` without the columns that say nothing of the rows on `lines`."""
    for name, column in X.loc[lines].items():
        n_values = column.nunique()
        if column.nunique(dropna=False) < 2:
            reason = "it is constant" if n_values else "it is empty"
        elif column.dtype != float and n_values > len(column) / 2:
            example = column.dropna().iloc[0]
            reason = f"it is text with {n_values} values, such as {example!r}"
        else:
            continue
        print(f"Dropped the column {name!r}: {reason}.")
        X = X.drop(columns=name)
    if X.columns.empty:
        raise TableError("No column is left to use as a feature.")
    return X


def chosen_rows(table, options):
    """Return the `Rows` of a table, given the columns that the options name."""
    X, y, text = table.X.copy(), table.y, table.text
    weights = groups = times = None
    if options.weights:
        name = column_named(options.weights, X)
        weights = pd.to_numeric(X.pop(name), errors="coerce")
        refuse(~(weights[y.index] >= 0), text[name], "A weight is a number, 0 or more.")
        if n_zeros := (weights[y.index] == 0).sum():
            print(f"Dropped {n_zeros} row(s) whose weight is 0.")
            y = y[weights[y.index] > 0]
    if options.groups:
        name = column_named(options.groups, text)
        groups = one_spelling(with_gaps(text[name], options.missing, print), print)
        refuse(groups[y.index].isna(), text[name], "Every row needs a group.")
    if options.time:
        name = column_named(options.time, X)
        refuse(X[name][y.index].isna(), text[name], "Every row needs a time.")
        if X[name].dtype != float:
            X[name] = days(X[name])
            print(f"Read the dates in {name!r} as days since the first.")
        times = X[name]
    if len(y) > options.max_rows:
        print(f"Using {options.max_rows:,} of {len(y):,} rows; see --max-rows.")
        y = y.sample(options.max_rows, random_state=0)
    if times is not None:
        y = y[times[y.index].sort_values(kind="stable").index]
    X = usable_features(X, y.index)
    if (n_rows := len(X.join(y, how="inner").drop_duplicates())) < FEWEST_ROWS:
        raise TableError(
            f"It has {n_rows} distinct usable row(s), and a comparison needs "
            f"{FEWEST_ROWS}."
        )
    if y.nunique() < 2:
        raise TableError(f"The target {y.name!r} is constant, so it has no density.")
    return Rows(X, y, weights, groups, times)


def copies(X, y, can_tie):
    """Return labels that copies of a row share: in one fold, they reward no spike.

    Where y `can_tie` and the same x comes with other values, equal rows are chance.
    """
    table = X.join(y)
    labels = table.groupby(list(table), sort=False, dropna=False).ngroup()
    n_values = table.groupby(list(X), dropna=False)[y.name].transform("nunique")
    is_chance = (n_values > 1) & can_tie.reindex(X.index, fill_value=False)
    return labels.mask(is_chance, len(labels) + np.arange(len(labels)))


def later_folds(rows):
    """Return folds that each predict a block of the later half from all before it."""
    used = rows.used(rows.times).to_numpy()
    moments = np.unique(used)
    if len(moments) < 4:
        raise TableError(f"--time needs 4 distinct times, and it has {len(moments)}.")
    n_folds = min(N_FOLDS, len(moments) // 2)
    splitter = TimeSeriesSplit(n_folds, test_size=len(moments) // (2 * n_folds))
    starts = [moments[test[0]] for _, test in splitter.split(moments)]
    fold_of = rows.times.map(lambda time: np.less_equal(starts, time).sum() - 1)
    own = rows.used(fold_of).to_numpy()
    folds = [(np.where(own < k)[0], np.where(own == k)[0]) for k in range(n_folds)]
    return folds, fold_of


def folds_of(rows, can_tie):
    """Return the folds, and for every row one whose model has not seen it, or -1."""
    if rows.times is not None:
        return later_folds(rows)
    labels = copies(rows.X, rows.y, can_tie) if rows.groups is None else rows.groups
    used = rows.used(labels)
    if used.nunique() < N_FOLDS:
        raise TableError(f"It has {used.nunique()} group(s), and needs {N_FOLDS}.")
    splitter = GroupKFold(N_FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(used, groups=used))
    held_out = {g: k for k, (_, test) in enumerate(folds) for g in used.iloc[test]}
    return folds, labels.map(held_out).fillna(0)
