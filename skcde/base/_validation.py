"""Turn a user's tables into finite float arrays, or say which column is at fault."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

_TIME_TYPES = ("date", "time", "duration", "period")


def _is_time_type(dtype: Any) -> bool:
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    return str(dtype).lower().startswith(_TIME_TYPES)


def _is_time(values: Any) -> bool:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return _is_time_type(getattr(values, "dtype", ""))


def _is_unreadable(values: Any) -> bool:
    try:
        return (
            np.iscomplexobj(values) or not np.isfinite(np.asarray(values, float)).all()
        )
    except (TypeError, ValueError):
        return True


def _columns_where(table: Any, test: Callable[[Any], bool]) -> list[Any]:
    if hasattr(table, "columns"):
        return [name for name in table.columns if test(table[name])]
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return [j for j, column in enumerate(table.T) if test(column)]
    return []


def _checked(table: Any, name: str, check: Callable[[], np.ndarray]) -> np.ndarray:
    # Dates would otherwise turn into nanoseconds without a word.
    types = getattr(table, "dtypes", []) if hasattr(table, "columns") else []
    if any(map(_is_time_type, types)) or _is_time(table):
        columns = _columns_where(table, _is_time)
        where = f" in column(s) {columns}" if columns else ""
        raise ValueError(
            f"{name} holds dates or times{where}. Convert them to numbers first."
        )
    try:
        return check()
    except (TypeError, ValueError) as error:
        columns = _columns_where(table, _is_unreadable)
        if not columns:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"Column(s) {columns} of {name} must hold finite numbers only. {error}"
        ) from None


def validated_X(estimator: BaseEstimator, X: Any, *, reset: bool) -> np.ndarray:
    """Return `X` as (rows, columns). With `reset`, remember its columns."""
    options = {"dtype": np.float64, "order": "C", "ensure_min_samples": 1 + reset}
    return _checked(X, "X", lambda: validate_data(estimator, X, reset=reset, **options))


def validated_y(estimator: BaseEstimator, y: Any, n_rows: int) -> np.ndarray:
    """Return `y` as (rows, columns)."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )
    options = {"dtype": np.float64, "order": "C", "ensure_2d": False, "input_name": "y"}
    Y = _checked(y, "y", lambda: check_array(y, **options))
    if len(Y) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[n_rows, len(Y)]}"
        )
    return Y.reshape(n_rows, -1)


def target_names(y: Any) -> list[str] | None:
    """Return the names in a frame of several columns, which could be mixed up."""
    names = list(getattr(y, "columns", []))
    return names if len(names) > 1 and all(isinstance(n, str) for n in names) else None


def validated_targets(fitted: Any, y: Any, n_rows: int) -> np.ndarray:
    """Return `y` as (rows, columns), if it has the columns seen in fit."""
    Y, n_columns = validated_y(fitted, y, n_rows), fitted.support_.n_columns
    if Y.shape[1] != n_columns:
        raise ValueError(
            f"y has {Y.shape[1]} column(s), but {type(fitted).__name__} was fitted "
            f"on {n_columns}."
        )
    names, expected = target_names(y), fitted.target_names_in_
    if names and expected and names != expected:
        raise ValueError(
            f"y has the columns {names}. They must be those seen in fit, in the same "
            f"order: {expected}."
        )
    return Y


def mean_score(logs: np.ndarray, sample_weight: Any) -> float:
    """Return the weighted mean of log densities; rows of weight 0 do not count."""
    if sample_weight is None:
        return float(logs.mean())
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != logs.shape or (weights < 0).any() or not weights.any():
        raise ValueError(
            f"sample_weight must be {len(logs)} non-negative numbers, not all zero."
        )
    return float(np.average(logs[weights > 0], weights=weights[weights > 0]))
