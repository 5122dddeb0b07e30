"""Episodes, which split tasks into context and target rows, and how they are drawn."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._data import fold_labels

MAX_TARGETS = 48  # per task
MIN_TASKS = 10  # With fewer, no whole task is held out.
MAX_TASKS = 200  # The most from which the variances between tasks are estimated.
CHANCE_GAIN = 3.0  # Total held-out log-likelihood that a model may gain by chance.
_DRAWS_PER_SHUFFLE = 4  # of each row, on average

_MAX_CONTEXT = 128  # unless the user asks for more
_TASKS_PER_STEP = 16
_EMPTY_SHARE = 0.04  # of the training episodes, which teach the pooled density
_HELD_OUT_SIZES = 8  # The context sizes at which held-out tasks are scored.
_HELD_OUT_TASKS, _HELD_OUT_ROWS = 32, 2048  # The most in one held-out episode.
# Calibration's context sizes, and its most tasks at each size and draws of each task.
_CALIBRATION_SIZES, _CALIBRATION_TASKS, _CALIBRATION_DRAWS = 4, 24, 4


class Rows(NamedTuple):
    """Rows of one table, or of several tasks padded to one length with weight 0.

    `Y` is a point of each value, and `low` and `high` are its bounds.
    """

    X: np.ndarray  # (..., rows, features)
    Y: np.ndarray  # (..., rows, columns)
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray  # (..., rows)

    def take(self, index: np.ndarray | int | slice) -> "Rows":
        return Rows(*(part[index] for part in self))


class Episode(NamedTuple):
    """Disjoint context and target rows of the same tasks.

    `baseline` is what a simpler model predicts for each target, if there is one.
    """

    context: Rows
    target: Rows
    baseline: np.ndarray | None = None  # (tasks, targets, its statistics)


class Tasks(NamedTuple):
    """The training rows, with each one's task and group, counted from 0."""

    rows: Rows
    as_context: np.ndarray  # The `Y` that stands for a row in a context.
    task: np.ndarray
    groups: np.ndarray | None = None

    def take(self, index: np.ndarray) -> "Tasks":
        """Return some rows, with their tasks counted from 0 again."""
        task = np.unique(self.task[index], return_inverse=True)[1]
        groups = None if self.groups is None else self.groups[index]
        return Tasks(self.rows.take(index), self.as_context[index], task, groups)


def effective_weights(weights: np.ndarray) -> np.ndarray:
    """Return `weights` (..., rows) scaled to add up to Kish's effective sample size.

    So a context with uneven weights counts for as many rows as it is worth.
    """
    squares = np.square(weights).sum(-1, keepdims=True)
    return weights * (weights.sum(-1, keepdims=True) / np.maximum(squares, 1e-37))


class TaskTable:
    """Rows by task, in random order within each, but with each group in one run."""

    def __init__(self, tasks: Tasks, rng: np.random.Generator) -> None:
        self.tasks, self.rng = tasks, rng
        self.sizes = np.bincount(tasks.task)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._shuffle()

    def draw(self, tasks: np.ndarray, *counts: np.ndarray) -> list[np.ndarray]:
        """Return disjoint sets of row numbers, ``count`` per task, padded with -1."""
        if self._n_drawn > _DRAWS_PER_SHUFFLE * len(self._order):
            self._shuffle()
        sizes, starts = self.sizes[tasks, None], self._starts[tasks, None]
        offset, sets = self.rng.integers(sizes), []
        for count in counts:
            place = np.arange(max(count.max(), 1))
            rows = self._order[starts + (offset + place) % sizes]
            sets.append(np.where(place < count[:, None], rows, -1))
            offset = offset + count[:, None]
            self._n_drawn += count.sum()
        return sets

    def targets(self, numbers: np.ndarray) -> Rows:
        rows = self.tasks.rows.take(numbers)
        return rows._replace(weights=rows.weights * (numbers >= 0))

    def contexts(self, numbers: np.ndarray) -> Rows:
        rows, Y = self.targets(numbers), self.tasks.as_context[numbers]
        return rows._replace(Y=Y, weights=effective_weights(rows.weights))

    def episode(self, tasks: np.ndarray, n_context: int) -> Episode:
        """Split each task, keeping at least a quarter of its rows as targets.

        Where a task has several groups, no target shares one with the context.
        """
        sizes, groups = self.sizes[tasks], self.tasks.groups
        n_contexts = np.minimum(n_context, 3 * sizes // 4)
        n_targets = np.minimum(MAX_TARGETS, sizes - n_contexts)
        context, target = self.draw(tasks, n_contexts, n_targets)
        if groups is not None:
            same = groups[target][..., None] == groups[context][:, None]
            apart = np.where((same & (context[:, None] >= 0)).any(2), -1, target)
            target = np.where((apart >= 0).any(1, keepdims=True), apart, target)
        return Episode(self.contexts(context), self.targets(target))

    def _shuffle(self) -> None:
        task, groups = self.tasks.task, self.tasks.groups
        keys = [self.rng.random(len(task))]
        if groups is not None:
            keys.append(self.rng.random(groups.max() + 1)[groups])
        self._order, self._n_drawn = np.lexsort([*keys, task]), 0


def rows_of_tasks(task: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each task."""
    return np.split(np.argsort(task, kind="stable"), np.cumsum(np.bincount(task))[:-1])


def rank_in_task(task: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's place, from 0, in a random order of its task's rows."""
    order = np.argsort(task + rng.random(len(task)))
    rank = np.empty(len(task), dtype=int)
    rank[order] = np.arange(len(task)) - np.searchsorted(task[order], task[order])
    return rank


def _linked_sets(task: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a label per row, shared by tasks that have a group in common."""
    n_tasks, size = task.max() + 1, task.max() + groups.max() + 2
    links = coo_array((np.ones(len(task)), (task, n_tasks + groups)), (size, size))
    labels = connected_components(links, directed=False)[1]
    return np.unique(labels[task], return_inverse=True)[1]


def held_out_rows(tasks: Tasks, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Return which rows to hold out, and whether they are whole tasks.

    That is a tenth to a fifth of the tasks, or with few tasks a fifth of the rows.
    Groups stay whole either way.
    """
    task, groups = tasks.task, tasks.groups
    sets = task if groups is None else _linked_sets(task, groups)
    sizes = np.bincount(sets)
    are_groups = groups is not None and 1 < len(sizes) == len(np.unique(groups))
    if len(sizes) >= MIN_TASKS or are_groups:
        # Evenly in order of size, so that both sides have large tasks.
        order = np.argsort(-sizes - rng.random(len(sizes)))
        first, step = min(3, len(sizes) - 1), np.clip(len(sizes) // 10, 5, 10)
        return np.isin(sets, order[first::step]), True
    if groups is None:
        return rank_in_task(task, rng) % 5 == 4, False
    return fold_labels(len(task), groups, 5, rng) == 1, False


class EpisodeSampler:
    """Training episodes of every context size, and fixed held-out episodes.

    Attributes
    ----------
    training : Tasks
        The rows that are not held out.
    max_context : int
        The largest context seen in training.
    held_out : list of Episode
        Empty if there are too few rows to spare any. Rows that are held out of a task
        are scored given its other rows.
    n_held_out : int
        The rows that they draw on.
    """

    def __init__(self, tasks: Tasks, n_context: int, rng: np.random.Generator) -> None:
        self._rng = rng
        spared, by_task = held_out_rows(tasks, rng)
        self.training = tasks.take(~spared)
        self._table = TaskTable(self.training, rng)
        sizes, limit = self._table.sizes, max(n_context, _MAX_CONTEXT)
        self.max_context = int(np.clip(3 * sizes.max() // 4, 1, limit))
        rows_per_episode = np.minimum(sizes, limit + MAX_TARGETS)
        self._n_tasks = min(_TASKS_PER_STEP, 2 + len(spared) // rows_per_episode.max())
        shares = np.sqrt(sizes * rows_per_episode)
        self._cumulative_shares = np.cumsum(shares)[:-1] / shares.sum()
        self.n_held_out = int(spared.sum())
        self.held_out: list[Episode] = []
        self._held_out_table: TaskTable | None = None  # if whole tasks are held out
        if spared.any():
            table = TaskTable(tasks.take(spared), rng)
            self._held_out_table = table if by_task else None
            labels = np.unique(tasks.task[spared]), np.unique(tasks.task[~spared])
            self.held_out = (
                self._held_out_tasks(table)
                if by_task
                else self._held_out_rows(table, *labels)
            )

    def draw(self) -> Episode:
        """Return a training episode."""
        levels = self._rng.random(self._n_tasks + 2)
        size = 0 if levels[0] < _EMPTY_SHARE else self._context_size(levels[1])
        tasks = np.searchsorted(self._cumulative_shares, levels[2:])
        return self._table.episode(tasks, size)

    def calibration_episodes(self) -> tuple[list[Episode], list[Episode]]:
        """Return held-out and training episodes, their sizes even on a log scale."""
        sizes = (
            np.geomspace(1, self.max_context, _CALIBRATION_SIZES).round().astype(int)
        )

        def episodes(table: TaskTable) -> list[Episode]:
            n = min(_CALIBRATION_TASKS, _CALIBRATION_DRAWS * len(table.sizes))
            order = self._rng.permutation(len(table.sizes))
            tasks = np.resize(order, (len(sizes), n))
            return list(map(table.episode, tasks, sizes))

        if self._held_out_table is not None:
            return episodes(self._held_out_table), episodes(self._table)
        some = slice(_CALIBRATION_SIZES * _CALIBRATION_TASKS)
        held_out = [Episode(c.take(some), t.take(some)) for c, t, _ in self.held_out]
        return held_out, episodes(self._table)

    def _context_size(self, level: float) -> int:
        """Return a quantile of the context sizes, which favour small ones."""
        return int(1 + self.max_context * level**2)

    def _held_out_tasks(self, table: TaskTable) -> list[Episode]:
        order = self._rng.permutation(len(table.sizes))
        tasks = np.resize(order, (_HELD_OUT_SIZES, min(len(order), _HELD_OUT_TASKS)))
        return [
            table.episode(some, self._context_size((level + 0.5) / _HELD_OUT_SIZES))
            for level, some in enumerate(tasks)
        ]

    def _held_out_rows(
        self, table: TaskTable, labels: np.ndarray, kept: np.ndarray
    ) -> list[Episode]:
        chosen = self._rng.permutation(len(labels))[: _HELD_OUT_SIZES * _HELD_OUT_TASKS]
        own = np.searchsorted(kept[:-1], labels[chosen])
        sizes = self._table.sizes[own] * (kept[own] == labels[chosen])
        n_targets = np.minimum(table.sizes[chosen], _HELD_OUT_ROWS // len(chosen))
        (context,) = self._table.draw(own, np.minimum(sizes, self.max_context))
        (target,) = table.draw(chosen, n_targets)
        return [Episode(self._table.contexts(context), table.targets(target))]
