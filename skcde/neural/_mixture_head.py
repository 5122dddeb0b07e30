"""Read a network's outputs as a Gaussian mixture, and differentiate its likelihood.

The outputs are (rows, 1 + 2 * columns, components): the logits of the weights, each
column's means, and each column's log scales.
"""

import numpy as np

from .._data import median_gap, quantiles
from .._nn import folded_log_likelihood, softmax_and_log_sum

_LOG_SCALE_LIMIT = 15.0
_LEAST_FLOOR, _GREATEST_FLOOR = 1e-4, 0.25  # of a scale, in the units of y's bulk
_FLOOR_TIMES_ROWS = 4.0  # Fewer rows need wider components. Tuned on simulations.
_INITIAL_LOG_SCALE = -0.5


def scale_floor(Y: np.ndarray) -> np.ndarray:
    """Return each column's least scale, which keeps components off single values."""
    floor = np.maximum(0.5 * median_gap(Y), _FLOOR_TIMES_ROWS / len(Y))
    return floor.clip(_LEAST_FLOOR, _GREATEST_FLOOR).astype(Y.dtype)


def initial_outputs(
    Y: np.ndarray, weights: np.ndarray, n_components: int
) -> np.ndarray:
    """Return one row of outputs that spreads equal components over the quantiles."""
    levels = (np.arange(n_components) + 0.5) / n_components
    means = quantiles(Y, levels.tolist(), weights).T
    log_scales = np.full(means.shape, _INITIAL_LOG_SCALE)
    return np.vstack([np.zeros(n_components), means, log_scales])


def mixture_parameters(
    outputs: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return logits (rows, components), means and scales (rows, columns, components).

    `floor` broadcasts to (rows, columns).
    """
    d = outputs.shape[1] // 2
    log_scales = np.clip(outputs[:, 1 + d :], -_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
    return outputs[:, 0], outputs[:, 1 : 1 + d], floor[..., None] + np.exp(log_scales)


def mixture_likelihood(
    outputs: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    floor: np.ndarray,
    images: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log-likelihood, and its gradient in the outputs.

    `low` and `high` are the bounds of y, (rows, columns), and equal if it is exact.
    """
    logits, means, scales = mixture_parameters(outputs, floor)
    logs, d_means, d_scales = folded_log_likelihood(
        low[..., None], high[..., None], means, scales, images
    )
    prior, log_total = softmax_and_log_sum(logits, 1)
    posterior, log_joint = softmax_and_log_sum(logits + logs.sum(1), 1)
    parts = [
        (posterior - prior)[:, None],
        posterior[:, None] * d_means,
        posterior[:, None] * d_scales * (scales - floor[..., None]),
    ]
    return log_joint - log_total, np.concatenate(parts, axis=1)
