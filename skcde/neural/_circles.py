"""Put angles on circles, so that kernels and networks of them are periodic."""

import numpy as np

from ..distributions import Support


def circle_columns(support: Support) -> np.ndarray:
    """Return the column of y that each of the `circle_features` comes from."""
    return np.hstack([np.arange(support.n_columns), np.flatnonzero(support.periodic)])


def circle_features(Y: np.ndarray, support: Support) -> np.ndarray:
    """Return `Y` with each angle as a point on a circle as long as its period.

    The cosine takes the angle's place, and the sines follow the last column.
    """
    angles = support.periodic
    if not angles.any():
        return Y
    radius = support.length[angles] / (2 * np.pi)
    features = np.hstack([Y, radius * np.sin(Y[:, angles] / radius)])
    features[:, np.flatnonzero(angles)] = radius * np.cos(Y[:, angles] / radius)
    return features


def through_circles(grad: np.ndarray, Y: np.ndarray, support: Support) -> np.ndarray:
    """Return the gradient in `Y`, given that in its `circle_features`."""
    angles, d = support.periodic, support.n_columns
    turn = 2 * np.pi * Y[:, angles] / support.length[angles]
    result = grad[:, :d].copy()
    result[:, angles] = grad[:, d:] * np.cos(turn) - result[:, angles] * np.sin(turn)
    return result
