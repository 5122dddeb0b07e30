"""Put angles on circles, so that kernels and networks of them are periodic.

`period` has one entry per column, which is infinite unless the column is an angle.
"""

import numpy as np


def circle_columns(period: np.ndarray) -> np.ndarray:
    """Return the column that each of the `circle_features` comes from."""
    angles = np.flatnonzero(np.isfinite(period))
    return np.r_[np.flatnonzero(np.isinf(period)), angles, angles]


def circle_features(points: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Return `points` (..., columns) with each angle on a circle as long as its period.

    The other columns come first, then the cosines, then the sines.
    """
    is_angle = np.isfinite(period)
    if not is_angle.any():
        return points
    radius = period[is_angle] / (2 * np.pi)
    turn = points[..., is_angle] / radius
    parts = points[..., ~is_angle], radius * np.cos(turn), radius * np.sin(turn)
    return np.concatenate(parts, axis=-1)


def through_circles(
    grad: np.ndarray, points: np.ndarray, period: np.ndarray
) -> np.ndarray:
    """Return the gradient in `points`, given that in their `circle_features`."""
    is_angle, result = np.isfinite(period), np.empty_like(points)
    turn = 2 * np.pi * points[:, is_angle] / period[is_angle]
    d_others, d_cos, d_sin = np.hsplit(grad, [(~is_angle).sum(), len(period)])
    result[:, ~is_angle] = d_others
    result[:, is_angle] = d_sin * np.cos(turn) - d_cos * np.sin(turn)
    return result
