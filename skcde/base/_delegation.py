"""Clone and fit an estimator that a user hands to one of ours."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._data import Dataset, resampled, uses_groups
from .._tables import take_rows
from ._life_cycle import Estimator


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


def innermost(estimator: Any) -> tuple[Any, str]:
    """Return the estimator inside unfitted wrappers, and its fit parameters' prefix."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        inner, prefix = innermost(step)
        return inner, f"{name}__{prefix}"
    if isinstance(estimator, TransformedTargetRegressor):
        return innermost(estimator.regressor)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return innermost(estimator.estimator)
    return estimator, ""


def time_ordered_clone(estimator: Any, cv: Any) -> Any:
    """Return a clone that takes `cv` if that is a `TimeSeriesSplit` and it has none."""
    copy = clone(estimator)
    inner = innermost(copy)[0]
    is_free = isinstance(inner, Estimator) and getattr(inner, "cv", True) is None
    if isinstance(cv, TimeSeriesSplit) and is_free:
        inner.set_params(cv=TimeSeriesSplit(gap=cv.gap))
    return copy


def takes_censoring(estimator: Any) -> bool:
    return hasattr(estimator, "_needs") and estimator._needs().takes_censoring


def _groups_key(estimator: Any) -> str | None:
    """Return the name under which `fit` takes groups; a search's splitter gets them."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        key = _groups_key(step)
        return key and f"{name}__{key}"
    if isinstance(estimator, TransformedTargetRegressor):
        return _groups_key(estimator.regressor)
    if hasattr(estimator, "refit"):
        return "groups" if uses_groups(check_cv(estimator.cv)) else None
    return "groups" if has_fit_parameter(estimator, "groups") else None


def fit_weighted(
    estimator: Any,
    X: Any,
    y: Any,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Any:
    """Fit a user's estimator, bare or wrapped, whatever metadata it has requested.

    One that takes no weights gets rows repeated in their proportions, and one that
    takes no groups goes without.
    """
    inner, prefix = innermost(estimator)
    parameters = {}
    if weights is not None and np.ptp(weights) > 0:
        if has_fit_parameter(inner, "sample_weight"):
            parameters[f"{prefix}sample_weight"] = weights
        elif not isinstance(inner, FrozenEstimator):
            rows = resampled(weights)
            X, y = take_rows(X, rows), take_rows(y, rows)
            groups = None if groups is None else groups[rows]
    if groups is not None and (key := _groups_key(estimator)):
        parameters[key] = groups
    if not parameters:
        return estimator.fit(X, y)
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **parameters)


def fit_rows(estimator: Any, data: Dataset) -> Any:
    """Fit it to these rows as the user gave them, and in the user's order."""
    data = data[np.argsort(data.rows, kind="stable")]
    return fit_weighted(
        estimator, data.raw_X(), data.given_y(), data.weights, data.groups
    )
