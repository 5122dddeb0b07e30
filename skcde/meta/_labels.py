"""The column of X that names each row's task."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from ..base import validated_X


def split_off_tasks(
    estimator: BaseEstimator, X: Any, task_column: int | str | None, *, reset: bool
) -> tuple[np.ndarray, list[Hashable], np.ndarray]:
    """Return the validated features, the distinct labels, and each row's label's place.

    Labels come in order of first appearance, so their type and values do not matter.
    """
    is_frame = hasattr(X, "isetitem") or hasattr(X, "with_columns")  # pandas, polars
    if task_column is not None and not is_frame and not issparse(X):
        X = np.array(X, dtype=X.dtype if _is_numeric_array(X) else object)
    if task_column is None or issparse(X) or len(X.shape) != 2:
        features = validated_X(estimator, X, reset=reset)
        return features, [None], np.zeros(len(features), dtype=int)
    column = task_position(getattr(X, "columns", None), X.shape[1], task_column)
    labels, X = _blanked(X, column)
    features = np.delete(validated_X(estimator, X, reset=reset), column, axis=1)
    if features.shape[1] == 0:
        raise ValueError("X has 1 feature(s), the task column; it needs one more.")
    places: dict[Hashable, int] = {}
    codes = np.array([places.setdefault(label, len(places)) for label in labels])
    if any(map(_is_missing, places)):
        raise ValueError(
            f"task_column={task_column!r} has missing labels (NaN or None)."
        )
    return features, list(places), codes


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
    if sizes[sizes > 1].sum() < 0.1 * len(task):
        raise ValueError(
            f"task_column={task_column!r} has {len(sizes)} distinct labels in "
            f"{len(task)} rows, so hardly a task has two rows. Check that it is the "
            "right column and that no transformer has changed it; a ColumnTransformer "
            "can pass it through."
        )


def _blanked(X: Any, column: int) -> tuple[list[Hashable], Any]:
    """Return the labels, and X with numbers in their place. An array is overwritten."""
    if isinstance(X, np.ndarray):
        labels = X[:, column].tolist()
        X[:, column] = 0
    elif hasattr(X, "iloc"):
        labels, X = X.iloc[:, column].tolist(), X.copy(deep=False)
        X.isetitem(column, np.zeros(len(X)))
    else:
        series = X[X.columns[column]]
        labels, X = series.to_list(), X.with_columns(series.is_null().cast(float))
    return labels, X


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind not in "US"


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True
