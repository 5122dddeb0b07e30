"""Normal errors of values that are known only to lie in intervals."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr, ndtri_exp

from .._data import Responses
from .._normal import lower_tail, truncated_normal

_LEAST_INFORMATION = 0.01  # An interval's Fisher information, over an exact value's.
_MAX_STEPS, _ROWS_PER_STEP = 64, 4  # For each step to be a class of its own.


def normal_scale(rows: Responses, location: np.ndarray) -> float:
    """Return the likeliest standard deviation of the rows about `location`.

    It is at least that of rounding to a typical interval, since less cannot be seen.
    """
    low, high = rows.low - location, rows.high - location
    widths = (high - low)[np.isfinite(high - low)]
    least = max(np.median(widths) / np.sqrt(12) if len(widths) else 0, 1e-3)

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        logs = truncated_normal(low / scale, high / scale).log_mass
        # The floor keeps a wild value from setting the scale.
        return -rows.weights @ (logs.clip(-12) - log_scale * (low == high))

    most = 4 * max(least, float(np.quantile(np.abs(rows.y - location), 0.9)))
    bounds, options = np.log([least, most]), {"xatol": 0.02}
    return np.exp(minimize_scalar(loss, bounds=bounds, options=options).x)


def working_response(
    rows: Responses, location: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the targets and weights of a Newton step on the intervals' likelihood.

    Least squares on them moves `location` towards its maximum likelihood value.
    """
    if rows.are_exact:
        return rows.y, rows.weights
    scale = normal_scale(rows, location)
    _, mean, variance = truncated_normal(
        (rows.low - location) / scale, (rows.high - location) / scale
    )
    information = np.maximum(1 - variance, _LEAST_INFORMATION)
    return location + scale * mean / information, rows.weights * information


def expected_values(rows: Responses, location: np.ndarray) -> np.ndarray:
    """Return the mean of each row's normal within its interval."""
    scale = normal_scale(rows, location)
    ends = (rows.low - location) / scale, (rows.high - location) / scale
    return location + scale * truncated_normal(*ends).mean


def imputed(
    rows: Responses,
    location: np.ndarray,
    scale: np.ndarray | float,
    rng: np.random.RandomState,
) -> Responses:
    """Return the rows with each y drawn from the normal's part in its interval."""
    if rows.are_exact:
        return rows
    signs, a, b = lower_tail(
        (rows.low - location) / scale, (rows.high - location) / scale
    )
    share = rng.uniform(1e-9, 1 - 1e-9, len(rows))
    logs = np.logaddexp(log_ndtr(a) + np.log1p(-share), log_ndtr(b) + np.log(share))
    y = location + scale * signs * ndtri_exp(logs)
    return replace(rows, y=y.clip(rows.low, rows.high))


def completed(
    rows: Responses, location: np.ndarray, rng: np.random.RandomState
) -> Responses:
    """Return the rows with a value drawn for each that is open at an end."""
    if rows.are_closed:
        return rows
    return imputed(rows, location, normal_scale(rows, location), rng)


def few_steps(rows: Responses) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each row's step and the steps' edges (2, steps), if y takes only a few."""
    lows, first, labels = np.unique(rows.low, return_index=True, return_inverse=True)
    if not 1 < len(lows) <= min(_MAX_STEPS, len(rows) / _ROWS_PER_STEP):
        return None
    highs = rows.high[first]
    are_steps = (highs[labels] == rows.high).all() and rows.are_closed
    are_apart = (lows < highs).all() and (highs[:-1] <= lows[1:] + 1e-5).all()
    return (labels, np.array([lows, highs])) if are_steps and are_apart else None


def step_components(edges: np.ndarray) -> np.ndarray:
    """Return the means and log scales (2, steps) of Gaussians inside the steps."""
    return np.array([edges.mean(0), np.log((edges[1] - edges[0]) / 12)])
