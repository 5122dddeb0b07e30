"""Read a network's outputs as a Gaussian mixture, and differentiate its likelihood.

The outputs are (rows, 1 + 2 * columns, components): the logits of the weights, each
column's means, and each column's log scales.
"""

import numpy as np

from .._data import median_gap
from .._linalg import log_sum_exp
from ..distributions import Support

_LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
_LOG_SCALE_LIMIT = 15.0


def scale_floor(Y: np.ndarray) -> np.ndarray:
    """Return each column's least scale, which keeps components off single values."""
    return np.clip(0.5 * median_gap(Y), 1e-4, 0.25).astype(Y.dtype)


def initial_outputs(Y: np.ndarray, n_components: int) -> np.ndarray:
    """Return one row of outputs that spreads equal components over the quantiles."""
    means = np.quantile(Y, (np.arange(n_components) + 0.5) / n_components, axis=0).T
    return np.vstack([np.zeros(n_components), means, np.full(means.shape, -0.5)])


def mixture_parameters(
    outputs: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return logits (rows, components), means and scales (rows, columns, components).

    `floor` broadcasts to (rows, columns).
    """
    d = outputs.shape[1] // 2
    log_scales = np.clip(outputs[:, 1 + d :], -_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT)
    return outputs[:, 0], outputs[:, 1 : 1 + d], floor[..., None] + np.exp(log_scales)


def target_images(Y: np.ndarray, support: Support) -> np.ndarray:
    """Return the nearest images (images, rows, columns) of `Y`, for a folded mixture.

    A column with fewer images than another is padded with points that are too far
    away to count.
    """
    columns = []
    for j, y in enumerate(Y.T):
        signs, shifts = support.column(j).images(1e-9)
        columns.append(signs * y + shifts)
    images = np.full((max(map(len, columns)), *Y.shape), 1e9)
    for j, column in enumerate(columns):
        images[: len(column), :, j] = column
    return images


def _shares(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax over the last axis, free of subnormals, and its log sum."""
    total = log_sum_exp(logs)
    return np.exp(np.maximum(logs - total[..., None], -30)), total


def mixture_likelihood(
    outputs: np.ndarray, images: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log density, and its gradient in the outputs."""
    logits, means, scales = mixture_parameters(outputs, floor)
    z = (images[..., None] - means) / scales
    squares = np.square(z)
    if len(images) == 1:
        z, squares, logs = z[0], squares[0], -0.5 * squares[0]
    else:
        shares, logs = _shares(np.moveaxis(-0.5 * squares, 0, -1))
        shares = np.moveaxis(shares * (shares > 1e-12), -1, 0)
        z, squares = (shares * z).sum(0), (shares * squares).sum(0)
    weights, log_total = _shares(logits)
    posterior, log_joint = _shares(logits + (logs - np.log(scales)).sum(1))
    pull = posterior[:, None] / scales
    parts = [
        (posterior - weights)[:, None],
        pull * z,
        pull * (squares - 1) * (scales - floor[..., None]),
    ]
    constant = means.shape[1] * _LOG_ROOT_TWO_PI
    return log_joint - log_total - constant, np.concatenate(parts, axis=1)
