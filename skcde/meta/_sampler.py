"""Which rows are held out, and the episodes that are drawn from the others."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._data import fold_labels
from ._episodes import MAX_TARGETS, MIN_TASKS, Episode, Tasks, TaskTable, rank_in_task

_MAX_CONTEXT = 128  # unless the user asks for more
_TASKS_PER_STEP = 16
_EMPTY_SHARE = 0.04  # of the training episodes, which teach the pooled density
_HELD_OUT_SIZES = 8  # The context sizes at which held-out tasks are scored.
_HELD_OUT_TASKS, _HELD_OUT_ROWS = 32, 2048  # The most in one held-out episode.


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
        if spared.any():
            table = TaskTable(tasks.take(spared), rng)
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
