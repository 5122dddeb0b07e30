"""The log-likelihood of Gaussians that are folded into a support, and its gradient.

A folded Gaussian's density at y is the sum of the free one's over the *images* of y:
its reflections in the bounds, or its shifts by the period.
"""

import numpy as np

from .._normal import LOG_ROOT_TWO_PI, log_mass_and_slopes

LOG_FLOOR = -30  # Keeps float32 exponentials clear of slow subnormal numbers.


def softmax_and_log_sum(logs: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax along an axis, free of subnormals, and its log normaliser."""
    top = logs.max(axis, keepdims=True)
    shares = np.exp(np.maximum(logs - top, LOG_FLOOR))
    total = shares.sum(axis, keepdims=True)
    return shares / total, (top + np.log(total)).squeeze(axis)


def folded_log_likelihood(
    low: np.ndarray,
    high: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    images: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
    logs = -0.5 * excess - (np.log(scales) + (LOG_ROOT_TWO_PI + 0.5))
    if not is_exact.all():
        where = np.broadcast_to(~is_exact, z.shape)
        a, b = (((signs * y + shifts - means) / scales)[where] for y in (low, high))
        terms = log_mass_and_slopes(np.fmin(a, b), np.fmax(a, b))
        logs[where], z[where], excess[where] = terms
    if len(signs) == 1:
        return logs[0], z[0] / scales, excess[0] / scales
    shares, total = softmax_and_log_sum(logs, 0)
    shares *= shares > 1e-12
    return total, (shares * z).sum(0) / scales, (shares * excess).sum(0) / scales
