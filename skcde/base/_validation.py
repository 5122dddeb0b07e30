"""Check a user's X and y against what an estimator saw in `fit`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from .._data import validated_weights
from .._tables import as_frame, as_rows, as_table, column_names
from ..distributions import Observations, check_names, finite_numbers, read_observations


def _check_columns(names: list[str], expected: list[str]) -> None:
    """Name the columns at fault, in the words that scikit-learn's checks look for."""
    if names == expected:
        return
    message = "The feature names should match those that were passed during fit.\n"
    for what, wrong in [
        ("unseen at fit time", set(names) - set(expected)),
        ("seen at fit time, yet now missing", set(expected) - set(names)),
    ]:
        if wrong:
            listed = "".join(f"- {name}\n" for name in sorted(wrong)[:10])
            message += f"Feature names {what}:\n{listed}"
    if set(names) == set(expected):
        moved = [a for a, b in zip(names, expected, strict=False) if a != b]
        message += (
            "Feature names must be in the same order as they were in fit.\n"
            f"The columns {moved[:10]} have moved. "
        )
    raise ValueError(message + "Pass X[model.feature_names_in_].")


def _has_fitted_names(estimator: BaseEstimator, X: Any) -> bool:
    """Return whether `X` has the names that `fit` saw, and refuse any others.

    Older releases of scikit-learn do not see the names of a polars 2 frame.
    """
    names = _text_names(X)
    if not names or not hasattr(estimator, "feature_names_in_"):
        return False
    _check_columns(names, list(estimator.feature_names_in_))
    return True


def _text_names(X: Any) -> list[str]:
    names = column_names(X)
    return names if all(isinstance(name, str) for name in names) else []


def _remember_names(estimator: BaseEstimator, X: Any) -> None:
    if names := _text_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def validated_table(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return `X` as `as_table` does. With `reset`, remember its columns."""
    table = as_table(X if reset else as_rows(X, estimator))
    if not table.shape[1]:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is "
            "required."
        )
    if not reset and _has_fitted_names(estimator, table):
        return table
    try:
        validate_data(estimator, table, reset=reset, skip_check_array=True)
    except ValueError as error:
        raise ValueError(f"{error}\nGive the columns that fit was given.") from None
    if reset:
        _remember_names(estimator, table)
    return table


def readable_table(fitted: BaseEstimator, X: Any) -> Any:
    """Return the `validated_table` of new rows, wrapped once if it is a frame."""
    frame = as_frame(X)
    if frame is not None and _has_fitted_names(fitted, frame):
        return frame
    return validated_table(fitted, X, reset=False)


def validated_X(estimator: BaseEstimator, X: Any, *, reset: bool) -> np.ndarray:
    """Return finite numbers, (rows, columns). With `reset`, remember the columns."""
    options = {"dtype": np.float64, "order": "C", "ensure_min_samples": 1 + reset}
    X = X if reset else as_rows(X, estimator)
    if not reset and _has_fitted_names(estimator, X):
        return finite_numbers(X, "X", lambda: check_array(X, **options))
    values = finite_numbers(
        X, "X", lambda: validate_data(estimator, X, reset=reset, **options)
    )
    if reset:
        _remember_names(estimator, X)
    return values


def validated_y(estimator: BaseEstimator, y: Any, n_rows: int) -> Observations:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y "
            "is None."
        )
    observed = read_observations(y)
    if len(observed.low) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[n_rows, len(observed.low)]}"
        )
    return observed


def validated_targets(fitted: Any, y: Any, n_rows: int) -> Observations:
    """Return `y`, if it has the columns seen in fit."""
    observed, n_columns = validated_y(fitted, y, n_rows), fitted.support_.n_columns
    if observed.low.shape[1] != n_columns:
        raise ValueError(
            f"y has {observed.low.shape[1]} column(s), but {type(fitted).__name__} was "
            f"fitted on {n_columns}."
        )
    check_names(y, fitted.target_names_in_)
    return observed


def mean_score(logs: np.ndarray, sample_weight: Any) -> float:
    """Return the weighted mean of log densities; rows of weight 0 do not count."""
    if sample_weight is None:
        return float(logs.mean())
    weights = validated_weights(sample_weight, len(logs))
    return float(np.average(logs[weights > 0], weights=weights[weights > 0]))
