"""Parameters that several estimators take."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .._compat import Interval, StrOptions
from ..distributions import Support

AUTO = StrOptions({"auto"})
POSITIVE = Interval(Real, 0, None, closed="neither")
COUNT = Interval(Integral, 1, None, closed="left")
BANDWIDTH = [AUTO, POSITIVE, "array-like"]
SHARED_CONSTRAINTS: dict[str, Any] = {
    "support": ["array-like", None],
    "periodic": ["boolean", "array-like"],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _one_a_column(
    value: Any, name: str, shape: tuple[int, ...], what: str
) -> np.ndarray:
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = None
    if array is None or array.shape not in (shape, shape[1:]):
        raise ValueError(
            f"{name} must be {what}, or one for each of the {shape[0]} column(s); "
            f"got {value!r}."
        )
    return np.broadcast_to(array, shape).copy()


def column_bandwidths(value: Any, name: str, n_columns: int) -> np.ndarray | None:
    """Return a bandwidth parameter as (columns,), or None if it is "auto"."""
    if is_auto(value):
        return None
    bandwidths = _one_a_column(value, name, (n_columns,), "a number")
    if not ((bandwidths >= 1e-12) & (bandwidths <= 1e12)).all():
        raise ValueError(
            f"{name} must be positive, from 1e-12 to 1e12 standard deviations; "
            f"got {value!r}."
        )
    return bandwidths


def layer_sizes(hidden_layer_sizes: Any) -> list[int]:
    """Return the `hidden_layer_sizes` parameter, checked."""
    sizes = list(hidden_layer_sizes)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(
            f"hidden_layer_sizes must be positive integers; got {hidden_layer_sizes!r}."
        )
    return sizes


def parsed_support(support: Any, periodic: Any, Y: np.ndarray) -> Support:
    """Return the `support` and `periodic` parameters, checked against `Y`."""
    d = Y.shape[1]
    is_angle = _one_a_column(periodic, "periodic", (d,), "True or False")
    if not np.isin(is_angle, (0, 1)).all():
        raise ValueError(f"periodic must be True or False a column, got {periodic!r}.")
    angles = is_angle.astype(bool)
    if support is None:
        if (np.abs(Y[:, angles]) > 4 * np.pi).any():
            raise ValueError(
                "periodic=True without a support means radians, but y reaches "
                f"{np.abs(Y[:, angles]).max():g}. Give one period as the support, "
                "such as support=(-180, 180) or support=(0, 24)."
            )
        high = np.where(angles, np.pi, np.inf)
        return Support(-high, high, angles)
    low, high = _one_a_column(support, "support", (d, 2), "a pair (low, high)").T
    if not (low < high).all():
        raise ValueError(
            f"support must have low < high, with inf for no bound; got {support!r}."
        )
    if np.isinf(high - low)[angles].any():
        raise ValueError(f"A periodic column needs a finite support, got {support!r}.")
    result = Support(low, high, angles)
    outside = np.flatnonzero(~result.contains(Y))
    if len(outside):
        shown = Y[outside[:5]] if d > 1 else Y[outside[:5], 0]
        raise ValueError(
            f"{len(outside)} value(s) of y lie outside support={support!r}, such as "
            f"{shown.tolist()} in row(s) {outside[:5].tolist()}."
        )
    return result
