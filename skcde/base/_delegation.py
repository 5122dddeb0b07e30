"""Clone and fit an estimator that a user hands to one of ours."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline

from .._data import Dataset, resampled
from .._tables import take_rows
from ._life_cycle import Estimator
from ._routing import declines, fit_routed, request_metadata, takes


def seeded_clone(estimator: Any, rng: np.random.RandomState) -> Any:
    """Return a clone in which every `random_state` that was None is a number."""
    copy = clone(estimator)
    if isinstance(copy, FrozenEstimator):
        return copy
    unset = [
        name
        for name, value in sorted(copy.get_params().items())
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**{name: rng.randint(2**31 - 1) for name in unset})


def innermost(estimator: Any) -> Any:
    """Return the estimator inside unfitted wrappers."""
    if isinstance(estimator, FrozenEstimator):  # It passes for what it holds.
        return estimator
    if isinstance(estimator, Pipeline):
        return innermost(estimator.steps[-1][1])
    if isinstance(estimator, TransformedTargetRegressor):
        return innermost(estimator.regressor)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return innermost(estimator.estimator)
    return estimator


def time_ordered_clone(estimator: Any, cv: Any) -> Any:
    """Return a clone that takes `cv` if that is a `TimeSeriesSplit` and it has none."""
    copy = clone(estimator)
    inner = innermost(copy)
    is_free = isinstance(inner, Estimator) and getattr(inner, "cv", True) is None
    if isinstance(cv, TimeSeriesSplit) and is_free:
        inner.set_params(cv=TimeSeriesSplit(gap=cv.gap))
    return copy


def takes_censoring(estimator: Any) -> bool:
    return hasattr(estimator, "_needs") and estimator._needs().takes_censoring


def fit_weighted(
    estimator: Any,
    X: Any,
    y: Any,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    places: np.ndarray | None = None,
) -> Any:
    """Fit a clone of a user's estimator, bare or wrapped, with weights and groups.

    One that takes no weights gets rows repeated in their proportions, and one that
    takes no groups goes without. Rows are put in the order of their `places`.
    """

    def take(rows: np.ndarray, *parts: Any) -> list[Any]:
        return [None if part is None else take_rows(part, rows) for part in parts]

    if isinstance(estimator, FrozenEstimator):
        return estimator.fit(X, y)
    if places is not None:
        order = np.argsort(places, kind="stable")
        X, y, weights, groups = take(order, X, y, weights, groups)
    weights = weights if weights is not None and np.ptp(weights) > 0 else None
    given = {"sample_weight": weights, "groups": groups}
    request_metadata(estimator, [name for name in given if given[name] is not None])
    inner = innermost(estimator)
    if weights is not None and not (
        declines(inner, "sample_weight")
        or (takes(inner, "sample_weight") and takes(estimator, "sample_weight"))
    ):
        X, y, groups = take(resampled(weights), X, y, groups)
        given = {"groups": groups}
    return fit_routed(estimator, X, y, given)


def fit_rows(estimator: Any, data: Dataset) -> Any:
    """Fit it to these rows as the user gave them, and in the user's order."""
    data = data[np.argsort(data.rows, kind="stable")]
    return fit_weighted(
        estimator, data.raw_X(), data.given_y(), data.weights, data.groups
    )
