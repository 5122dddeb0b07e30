"""Robust measures of errors, and the convex weights of several predictions."""

import numpy as np
from scipy.optimize import nnls

from .._data import LEAST_ERROR, Responses

#: The nats, summed over the rows, that trees must gain to be used. They vary abruptly
#: with x, so on few rows a chance gain would put streaks in the density.
TREE_HANDICAP = 3.0
_STUDENT_UNIT = 3.0  # Median errors, at which a row's weight has halved.
_SOFTENING = 0.15  # Of a typical error; keeps the log of a tiny one in bounds.
_N_REWEIGHTINGS = 8


def log_sizes(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Return centred logs of |residuals|, softened near 0, and their typical size."""
    sizes = np.abs(residuals)
    typical = max(np.minimum(sizes, np.quantile(sizes, 0.95)).mean(), LEAST_ERROR)
    logs = np.log(sizes / typical + _SOFTENING)
    return logs - logs.mean(), typical


def _unit(residuals: np.ndarray) -> float:
    return _STUDENT_UNIT * max(float(np.median(np.abs(residuals))), LEAST_ERROR)


def student_weights(residuals: np.ndarray, rows: Responses | None = None) -> np.ndarray:
    """Return the weights that make least squares a Student-t fit.

    Open-ended `rows` all get a typical weight: only their surprises tell the slope.
    """
    weights = 1 / (_unit(residuals) ** 2 + np.square(residuals))
    if rows is None or rows.are_closed:
        return weights
    return np.where(np.isinf(rows.high - rows.low), np.median(weights), weights)


def convex_weights(
    errors: np.ndarray, weights: np.ndarray, ridge: float = 0.0
) -> np.ndarray:
    """Return the convex weights of `errors` (rows, k) with the least robust sum.

    `ridge`, a share of that sum, evens out the weights of learners that do as well.
    """
    n, k = errors.shape
    stack = np.eye(k)[(weights @ np.abs(errors)).argmin()]
    for _ in range(_N_REWEIGHTINGS):
        roots = np.sqrt(student_weights(errors @ stack) * weights / weights.sum())
        penalty = 1e-4 + np.sqrt(ridge) * np.linalg.norm(errors @ stack * roots)
        system = np.vstack([errors * roots[:, None], penalty * np.eye(k), np.ones(k)])
        stack = nnls(system, np.append(np.zeros(n + k), 1.0))[0]
        stack /= stack.sum()
    return stack


def sparing_weights(
    errors: np.ndarray, weights: np.ndarray, is_smooth: np.ndarray
) -> np.ndarray:
    """Return the weights of all predictions, or of the smooth ones if as good."""
    whole, smooth = convex_weights(errors, weights), np.zeros(len(is_smooth))
    smooth[is_smooth] = convex_weights(errors[:, is_smooth], weights)
    squares = np.square(errors @ np.column_stack([smooth, whole]))
    sizes = weights * student_weights(np.sqrt(squares.mean(1))) @ squares + 1e-300
    gain = weights.sum() / 2 * np.log(sizes[0] / sizes[1])
    return whole if gain > TREE_HANDICAP else smooth
