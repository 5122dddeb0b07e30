"""Parameters that several estimators take."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .._compat import Interval, StrOptions
from .._data import Dataset, is_auto, per_column

AUTO = StrOptions({"auto"})
POSITIVE = Interval(Real, 0, None, closed="neither")
COUNT = Interval(Integral, 1, None, closed="left")
BANDWIDTH = [AUTO, POSITIVE, "array-like"]
SHARED_CONSTRAINTS: dict[str, Any] = {
    "support": ["array-like", None],
    "periodic": ["boolean", "array-like"],
    "resolution": [AUTO, POSITIVE, "array-like", None],
    "atoms": [AUTO, "array-like", Real, None],
    "exposure": [str, Integral, None],
    "cv": ["cv_object"],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def column_bandwidths(value: Any, name: str, n_columns: int) -> np.ndarray | None:
    """Return a bandwidth parameter as (columns,), or None if it is "auto"."""
    if is_auto(value):
        return None
    bandwidths = per_column(value, name, (n_columns,), "a number")
    if not ((bandwidths >= 1e-12) & (bandwidths <= 1e12)).all():
        raise ValueError(
            f"{name} must be positive, from 1e-12 to 1e12 standard deviations; "
            f"got {value!r}."
        )
    return bandwidths


def feature_bandwidths(value: Any, name: str, data: Dataset) -> np.ndarray | None:
    """Return one per encoded column, from one per feature of the user's X."""
    if np.ndim(value) == 1 and len(value) == len(data.sources) != data.n_features:
        return column_bandwidths(value, name, len(value))  # As a fit has reported them.
    bandwidths = column_bandwidths(value, name, data.n_features)
    return None if bandwidths is None else bandwidths[data.sources]


def layer_sizes(hidden_layer_sizes: Any) -> list[int]:
    """Return the `hidden_layer_sizes` parameter, checked."""
    sizes = list(hidden_layer_sizes)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(
            f"hidden_layer_sizes must be positive integers; got {hidden_layer_sizes!r}."
        )
    return sizes
