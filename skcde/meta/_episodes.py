"""Episodes: random splits of a batch of tasks into context and target rows."""

from typing import NamedTuple

import numpy as np

_MAX_CONTEXT = 128  # unless the user asks for more
_MAX_TARGETS = 48
_TASKS_A_STEP = 16
_MIN_TASKS_TO_HOLD_OUT = 10


class Rows(NamedTuple):
    """Rows of several tasks, padded to one length; ``mask`` is 0 on the padding."""

    X: np.ndarray  # (n_tasks, n_rows, n_features)
    Y: np.ndarray  # (n_tasks, n_rows, n_outputs)
    mask: np.ndarray  # (n_tasks, n_rows)


class Episode(NamedTuple):
    """Disjoint context and target rows of the same tasks."""

    context: Rows
    target: Rows


class TaskTable:
    """Rows grouped by task, in random order within each; ``task`` counts from 0."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, task: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.X, self.Y, self.task, self.rng = X, Y, task, rng
        self.sizes = np.bincount(task)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._shuffle()

    def draw(self, tasks: np.ndarray, *counts: np.ndarray) -> list[Rows]:
        """Return disjoint random sets of rows, each with ``count`` rows a task."""
        if self._n_drawn > 4 * len(self.task):
            self._shuffle()
        sizes, starts = self.sizes[tasks, None], self._starts[tasks, None]
        offset, sets = self.rng.integers(sizes), []
        for count in counts:
            place = np.arange(max(count.max(), 1))
            rows = self._order[starts + (offset + place) % sizes]
            mask = (place < count[:, None]).astype(self.X.dtype)
            sets.append(Rows(self.X[rows], self.Y[rows], mask))
            offset = offset + count[:, None]
            self._n_drawn += count.sum()
        return sets

    def episode(self, tasks: np.ndarray, n_context: int) -> Episode:
        """Split each task, keeping at least a quarter of its rows as targets."""
        sizes = self.sizes[tasks]
        n_contexts = np.minimum(n_context, 3 * sizes // 4)
        n_targets = np.minimum(_MAX_TARGETS, sizes - n_contexts)
        return Episode(*self.draw(tasks, n_contexts, n_targets))

    def _shuffle(self) -> None:
        self._order = np.argsort(self.task + self.rng.random(len(self.task)))
        self._n_drawn = 0


class Curriculum:
    """Training episodes of every context size, and fixed held-out episodes.

    A tenth to a fifth of the tasks is held out. With fewer than ten, a fifth of each
    task's rows is held out instead, and scored given the task's other rows.

    Attributes
    ----------
    max_context : int
        The largest context seen in training.
    held_out : list of Episode
        Empty if there are too few rows to spare any.
    n_held_out : int
        The rows that they draw on.
    """

    def __init__(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        task: np.ndarray,
        n_context: int,
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        sizes = np.bincount(task)
        by_task = len(sizes) >= _MIN_TASKS_TO_HOLD_OUT
        if by_task:
            # Evenly in order of size, so that both sides have large tasks.
            order = np.argsort(-sizes - rng.random(len(sizes)))
            spared = np.isin(task, order[3 :: min(max(len(sizes) // 10, 5), 10)])
        else:
            spared = rank_in_task(task, rng) % 5 == 4
        self._table, kept = _sub_table(X, Y, task, ~spared, rng)
        limit = max(n_context, _MAX_CONTEXT)
        self.max_context = int(np.clip(3 * self._table.sizes.max() // 4, 1, limit))
        rows_an_episode = np.minimum(self._table.sizes, limit + _MAX_TARGETS)
        self._n_tasks = int(min(_TASKS_A_STEP, 2 + len(task) // rows_an_episode.max()))
        shares = np.sqrt(self._table.sizes * rows_an_episode)
        self._cumulative_shares = np.cumsum(shares) / shares.sum()
        self.n_held_out = int(spared.sum())
        self.held_out: list[Episode] = []
        if spared.any():
            table, labels = _sub_table(X, Y, task, spared, rng)
            self.held_out = (
                self._held_out_tasks(table)
                if by_task
                else self._held_out_rows(table, np.searchsorted(kept, labels))
            )

    def draw(self) -> Episode:
        """Return a training episode."""
        tasks = np.searchsorted(
            self._cumulative_shares, self._rng.random(self._n_tasks)
        )
        return self._table.episode(tasks, self._context_size(self._rng.random()))

    def _context_size(self, level: float) -> int:
        """Return a quantile of the context sizes, which favour small ones."""
        return int(1 + self.max_context * level**2)

    def _held_out_tasks(self, table: TaskTable) -> list[Episode]:
        n_tasks, n_levels = len(table.sizes), 8
        tasks = np.resize(self._rng.permutation(n_tasks), (n_levels, min(n_tasks, 32)))
        return [
            table.episode(some, self._context_size((level + 0.5) / n_levels))
            for level, some in enumerate(tasks)
        ]

    def _held_out_rows(self, table: TaskTable, tasks: np.ndarray) -> list[Episode]:
        n_contexts = np.minimum(self._table.sizes[tasks], self.max_context)
        n_targets = np.minimum(table.sizes, 2048 // len(tasks))
        (context,) = self._table.draw(tasks, n_contexts)
        (target,) = table.draw(np.arange(len(tasks)), n_targets)
        return [Episode(context, target)]


def rows_of_tasks(task: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each task."""
    return np.split(np.argsort(task, kind="stable"), np.cumsum(np.bincount(task))[:-1])


def rank_in_task(task: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's place, from 0, in a random order of its task's rows."""
    order = np.argsort(task + rng.random(len(task)))
    rank = np.empty(len(task), dtype=int)
    rank[order] = np.arange(len(task)) - np.searchsorted(task[order], task[order])
    return rank


def _sub_table(
    X: np.ndarray,
    Y: np.ndarray,
    task: np.ndarray,
    rows: np.ndarray,
    rng: np.random.Generator,
) -> tuple[TaskTable, np.ndarray]:
    """Return the table of some rows, and the old number of each of its tasks."""
    labels, codes = np.unique(task[rows], return_inverse=True)
    return TaskTable(X[rows], Y[rows], codes, rng), labels
