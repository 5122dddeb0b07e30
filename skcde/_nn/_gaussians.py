"""The log-likelihood of Gaussians that are folded into a support, and its gradient.

A folded Gaussian's density at y is the sum of the free one's over the *images* of y:
its reflections in the bounds, or its shifts by the period.
"""

import numpy as np
from scipy.special import log_ndtr

_LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
_FLOOR = -30  # Keeps float32 exponentials clear of slow subnormal numbers.
_FARTHEST = 1e4  # Scales. Beyond it, a log probability has too few digits for a slope.
_NARROWEST = 1e-6  # Scales. Bounds that rounding has brought nearer are set this apart.

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


def softmax_and_log_sum(logs: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax along an axis, free of subnormals, and its log normaliser."""
    top = logs.max(axis, keepdims=True)
    shares = np.exp(np.maximum(logs - top, _FLOOR))
    total = shares.sum(axis, keepdims=True)
    return shares / total, (top + np.log(total)).squeeze(axis)


def _interval_terms(a: np.ndarray, b: np.ndarray) -> Terms:
    """Return log P(a < z < b), and there the means of z and of z^2 - 1."""
    sign = np.where(a > -b, -1.0, 1.0)  # The lower tail keeps its digits.
    a, b = np.minimum(sign * a, sign * b), np.maximum(sign * a, sign * b)
    b = b.clip(-_FARTHEST, _FARTHEST)
    a = np.minimum(np.maximum(a, -2 * _FARTHEST), b - _NARROWEST)
    logs = log_ndtr(b)
    logs += np.log(-np.expm1(log_ndtr(a) - logs))
    at_a, at_b = (np.exp(-z * z / 2 - _LOG_ROOT_TWO_PI - logs) for z in (a, b))
    return logs, sign * (at_a - at_b), a * at_a - b * at_b


def folded_log_likelihood(
    low: np.ndarray,
    high: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    images: tuple[np.ndarray, np.ndarray],
) -> Terms:
    """Return the log-likelihoods, and their derivatives by `means` and by `scales`.

    All four arguments broadcast to (..., columns, components), the shape of each
    result. A value has a density where `low` equals `high`, and elsewhere it has the
    probability of lying between them. `images` are `Support.column_images`.
    """
    signs, shifts = (
        part.astype(means.dtype).reshape(len(part), *[1] * (means.ndim - 2), -1, 1)
        for part in images
    )
    is_exact = low == high
    z = (signs * np.where(is_exact, low, 0) + shifts - means) / scales
    excess = np.square(z) - 1
    logs = -0.5 * excess - (np.log(scales) + (_LOG_ROOT_TWO_PI + 0.5))
    if not is_exact.all():
        where = np.broadcast_to(~is_exact, z.shape)
        a, b = (((signs * y + shifts - means) / scales)[where] for y in (low, high))
        terms = _interval_terms(*np.array([np.fmin(a, b), np.fmax(a, b)], float))
        logs[where], z[where], excess[where] = terms
    if len(signs) == 1:
        return logs[0], z[0] / scales, excess[0] / scales
    shares, total = softmax_and_log_sum(logs, 0)
    shares *= shares > 1e-12
    return total, (shares * z).sum(0) / scales, (shares * excess).sum(0) / scales
