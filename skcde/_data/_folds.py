"""Folds of training rows that keep groups whole, and those of a user's splitter."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from .._tables import take_rows

#: Pairs of training and held-out row numbers.
Folds = list[tuple[np.ndarray, np.ndarray]]
N_FOLDS = 5


def fold_labels(
    n_rows: int, groups: np.ndarray | None, n_folds: int, rng: Any
) -> np.ndarray:
    """Return each row's fold. Groups go whole, and the folds are of about one size."""
    if groups is None or groups.min() == groups.max():
        return rng.permutation(n_rows) % n_folds
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # The largest first, dealt back and forth; sizes within a factor of two mix freely.
    order = np.argsort(-sizes * (1 + rng.random(len(sizes))))
    turn = np.arange(len(sizes)) % (2 * n_folds)
    folds = np.empty(len(sizes), int)
    folds[order] = np.minimum(turn, 2 * n_folds - 1 - turn)
    return folds[groups]


def partition(n_rows: int, groups: np.ndarray | None, n_folds: int, rng: Any) -> Folds:
    """Return up to `n_folds` folds that hold out each row once."""
    labels = fold_labels(n_rows, groups, n_folds, rng)
    return [
        (np.flatnonzero(labels != fold), np.flatnonzero(labels == fold))
        for fold in range(labels.max() + 1)
    ]


def trimmed(folds: Folds, rng: Any, max_train: int, max_held_out: int) -> Folds:
    """Return the last of `folds` that hold out about `max_held_out` rows, shuffled."""
    kept: Folds = []
    for train, held_out in reversed(folds):
        some = rng.permutation(held_out)[: int(1.25 * max_held_out)]
        kept.append((rng.permutation(train)[:max_train], some))
        if sum(len(part) for _, part in kept) >= 0.8 * max_held_out:
            break
    return kept


def tuning_folds(
    n_rows: int, groups: np.ndarray | None, rng: Any, max_train: int, max_held_out: int
) -> Folds:
    """Return as many of five folds as `max_held_out` rows need, in random order.

    Less than a fifth is held out where that is already enough.
    """
    rows = rng.permutation(n_rows)[: max_train + max_held_out]
    n_folds = max(N_FOLDS, len(rows) // max_held_out) if groups is None else N_FOLDS
    folds = partition(len(rows), None if groups is None else groups[rows], n_folds, rng)
    return trimmed([(rows[a], rows[b]) for a, b in folds], rng, max_train, max_held_out)


def uses_groups(splitter: Any) -> bool:
    """Return whether to give it groups. scikit-learn's own warn of unused ones."""
    is_theirs = type(splitter).__module__.startswith("sklearn.")
    routing = get_routing_for_object(splitter)
    return not is_theirs or bool(routing.consumes("split", ["groups"]))


def splitter_folds(
    cv: Any, table: Any, y: np.ndarray, groups: np.ndarray | None, rows: np.ndarray
) -> Folds:
    """Return the folds of a user's `cv` among `rows`, numbered as the table's rows.

    A fold trains on no row of a group that it holds out.
    """
    if isinstance(cv, Integral) and groups is not None:
        cv = GroupKFold(cv)
    splitter = check_cv(cv)
    names_rows = isinstance(cv, PredefinedSplit) or splitter is not cv
    if names_rows and not isinstance(cv, Integral):
        numbers = np.arange(len(y))
        folds = [
            (np.intersect1d(numbers[a], rows), np.intersect1d(numbers[b], rows))
            for a, b in splitter.split()
        ]
    else:
        labels = groups[rows] if groups is not None and uses_groups(splitter) else None
        pairs = splitter.split(take_rows(table, rows), y[rows], labels)
        folds = [(rows[a], rows[b]) for a, b in pairs]
    if groups is not None:
        folds = [(a[~np.isin(groups[a], groups[b])], b) for a, b in folds]
    folds = [(a, b) for a, b in folds if len(a) and len(b)]
    if not folds:
        raise ValueError(
            "cv yields no split with rows on both sides. With groups, it must keep "
            "each group on one side, as GroupKFold does."
        )
    return folds


def renumbered(folds: Folds, rows: np.ndarray) -> Folds:
    """Return `folds` as positions in `rows`, which may leave out or repeat rows."""
    pairs = (
        (np.flatnonzero(np.isin(rows, a)), np.flatnonzero(np.isin(rows, b)))
        for a, b in folds
    )
    return [(a, b) for a, b in pairs if len(a) and len(b)]
