"""Find and check the column that labels each row's task."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._data import is_missing


def check_labels(labels: Sequence[Hashable], name: str = "The task column") -> None:
    if any(map(is_missing, labels)):
        raise ValueError(f"{name} has missing labels (NaN or None).")


def task_position(names: Any, n_columns: int, task_column: int | str) -> int:
    """Return the task column's position among ``n_columns`` with optional ``names``."""
    if not isinstance(task_column, str):
        if -n_columns <= task_column < n_columns:
            return task_column % n_columns
        raise ValueError(f"task_column={task_column}, but X has {n_columns} column(s).")
    if names is None:
        raise ValueError(
            f"task_column={task_column!r} is a name, but X has no column names. Give "
            'a position, or in a pipeline call set_output(transform="pandas").'
        )
    if task_column not in list(names):
        raise ValueError(f"task_column={task_column!r} is not among {list(names)}.")
    return list(names).index(task_column)


def check_task_sizes(task: np.ndarray, task_column: int | str | None) -> None:
    """Refuse labels under which hardly a task has both a context and a target row."""
    sizes = np.bincount(task)
    if len(task) > 1 and sizes[sizes > 1].sum() < 0.1 * len(task):
        raise ValueError(
            f"task_column={task_column!r} has {len(sizes)} distinct labels in "
            f"{len(task)} rows, so hardly a task has two rows. Check that it is the "
            "right column and that no transformer has changed it; a ColumnTransformer "
            "can pass it through."
        )
