"""Choose the rows to compare on, and deal them into folds."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from .._data import Folds
from ._columns import DATES
from ._problem import Problem, check_size
from ._text import Say, TableError

_N_FOLDS, _FEWEST_TIMES = 5, 4
_MOST_UNDATED = 0.1  # Of the rows. To leave out more would change the problem.


class Split(NamedTuple):
    folds: Folds  # Of the problem's rows, by position.
    fold_of: pd.Series  # For every line, a fold whose model has not seen it, or -1.
    words: str


def _main_date(problem: Problem, say: Say) -> str | None:
    """Return the column of dates that orders the rows. Of several, it is the latest."""
    medians = {}
    for name in (name for name, own in problem.types.items() if own.kind == DATES):
        times = problem.times(name)[problem.y.index]
        if times.isna().mean() > _MOST_UNDATED or times.nunique() < _FEWEST_TIMES:
            say(f"{name!r} has too few dates to tell later rows from earlier ones.")
        else:
            medians[name] = times.median()
    return max(medians, key=medians.__getitem__, default=None)


def chosen_rows(problem: Problem, options: Namespace, say: Say) -> Problem:
    """Return the problem on at most ``max_rows``, in time order if it has a time."""
    time = problem.time
    if not (time or options.groups or options.shuffle):
        time = _main_date(problem, say)
    y = problem.in_time_order(time).y if time else problem.y
    if n_undated := len(problem.y) - len(y):
        say(f"Dropped {n_undated:,} row(s) with no {time!r}; --shuffle keeps them.")
    if len(y) > options.max_rows:
        say(f"Used {options.max_rows:,} of {len(y):,} rows, at random; see --max-rows.")
        y = y[y.index.isin(y.sample(options.max_rows, random_state=0).index)]
    problem = problem._replace(y=y, time=time)
    check_size(problem)
    return problem


def _copies(X: pd.DataFrame, y: pd.Series, can_tie: pd.Series) -> pd.Series:
    """Return labels that copies of a row share: in one fold, they reward no spike.

    Where y `can_tie` and the same x comes with other values, equal rows are chance.
    """
    codes = X.join(y).apply(lambda column: column.factorize()[0])
    labels = codes.groupby(list(codes), sort=False).ngroup()
    n_values = y.reindex(X.index).groupby(codes.groupby(list(X)).ngroup())
    is_chance = n_values.transform("nunique") > 1
    is_chance &= can_tie.reindex(X.index, fill_value=False)
    return labels.mask(is_chance, len(labels) + np.arange(len(labels)))


def _later_folds(problem: Problem, time: str) -> Split:
    """Return folds that each predict a block of the later half from all before it."""
    times = problem.times(time)
    moments = times[problem.y.index].unique()
    if len(moments) < _FEWEST_TIMES:
        raise TableError(
            f"--time needs {_FEWEST_TIMES} distinct times, and it has {len(moments)}."
        )
    n_folds = min(_N_FOLDS, len(moments) // 2)
    splitter = TimeSeriesSplit(n_folds, test_size=len(moments) // (2 * n_folds))
    starts = [moments[test[0]] for _, test in splitter.split(range(len(moments)))]
    fold_of = sum(
        ((times >= start).astype(int) for start in starts), pd.Series(-1, times.index)
    )
    own = fold_of[problem.y.index].to_numpy()
    folds = [(np.where(own < k)[0], np.where(own == k)[0]) for k in range(n_folds)]
    words = (
        f"Tested on later rows: the later half by {time!r}, in {n_folds} "
        "blocks, each predicted from all rows before it."
    )
    return Split(folds, fold_of, words)


def split_of(problem: Problem, can_tie: pd.Series) -> Split:
    """Return the folds. `can_tie` says which values of y may recur by chance."""
    if problem.time is not None:
        return _later_folds(problem, problem.time)
    labels, held_out, what = problem.groups, "random rows", "distinct row(s)"
    if labels is None:
        labels = _copies(problem.X, problem.y, can_tie)
    else:
        held_out, what = f"new groups of {labels.name!r}", "group(s)"
    used = labels[problem.y.index]
    if used.nunique() < _N_FOLDS:
        raise TableError(f"It has {used.nunique()} {what}, and needs {_N_FOLDS}.")
    splitter = GroupKFold(_N_FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(used, groups=used))
    fold_of = {g: k for k, (_, test) in enumerate(folds) for g in used.iloc[test]}
    words = f"Tested on {held_out}, in {_N_FOLDS} folds."
    return Split(folds, labels.map(fold_of).fillna(0), words)
