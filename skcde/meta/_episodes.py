"""Episodes: random splits of a batch of tasks into context and target rows."""

from typing import NamedTuple

import numpy as np

MAX_TARGETS = 48  # per task
MIN_TASKS = 10  # With fewer, no whole task is held out.
MAX_TASKS = 200  # The most from which the variances between tasks are estimated.
CHANCE_GAIN = 3.0  # Total held-out log-likelihood that a model may gain by chance.
_DRAWS_PER_SHUFFLE = 4  # of each row, on average


class Rows(NamedTuple):
    """Rows of one table, or of several tasks padded to one length with weight 0.

    `Y` is a point of each value, and `low` and `high` are its bounds.
    """

    X: np.ndarray  # (..., rows, features)
    Y: np.ndarray  # (..., rows, columns)
    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray  # (..., rows)

    def take(self, index: np.ndarray | int) -> "Rows":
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
