"""Slow, obvious versions of what the package computes."""

import numpy as np


def kernel(name, bandwidth, A, B):
    s = (((A[:, None] - B[None]) / bandwidth) ** 2).sum(-1) / 2
    return np.exp(-s) if name == "gaussian" else (1 + s / 2) ** -2


def derivative(function, X, column, step=1e-3):
    """Return a fourth-order central difference along one column of X."""
    h = step * np.eye(X.shape[1])[column]
    near, far = (function(X + k * h) - function(X - k * h) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def fourier_features(bandwidth, period=24.0):
    """Return frequencies and weights whose cosines sum to the Gaussian kernel."""
    axes = []
    for sigma in bandwidth:
        step = 2 * np.pi / period
        omega = step * np.arange(
            -np.ceil(8 / sigma / step), np.ceil(8 / sigma / step) + 1
        )
        axes.append((omega, step * sigma * np.exp(-((omega * sigma) ** 2) / 2)))
    omega = np.stack(np.meshgrid(*(a for a, _ in axes)), -1).reshape(-1, len(axes))
    weights = np.prod(np.meshgrid(*(w for _, w in axes)), axis=0).ravel()
    weights /= np.sqrt(2 * np.pi) ** len(axes)
    # Each pair of opposite frequencies is kept once.
    side = omega @ np.sqrt(np.arange(2, 2 + len(axes)) + np.pi)
    kept = (side > 0) & (weights > 1e-17)
    return omega[kept], 2 * weights[kept]


def explicit_score_matching(Z, columns, bandwidth, alpha):
    """Return f, from a ridge solve on explicit features, for the base N(0, 2^2).

    The loss differentiates in `columns` only, which makes the others conditions.
    """
    omega, weights = fourier_features(bandwidth)

    def features(Z, order=0, column=0):
        phase = Z @ omega.T + order * np.pi / 2
        scale = np.tile(np.sqrt(weights) * omega[:, column] ** order, 2)
        return np.hstack([np.cos(phase), np.sin(phase)]) * scale

    hessian, linear = alpha * np.eye(2 * len(omega)), 0.0
    for j in columns:
        first = features(Z, 1, j)
        hessian += first.T @ first / len(Z)
        linear += (features(Z, 2, j) - first * Z[:, [j]] / 4).mean(0)
    theta = np.linalg.solve(hessian, -linear)
    return lambda points: features(points) @ theta


def stretched_grid(centre, scale, count=4001, reach=9.0):
    """Return points that are dense near `centre` and reach far into both tails."""
    return centre + scale * np.sinh(np.linspace(-reach, reach, count))


def stretched_rule(centre, scale, count, reach=9.0):
    """Return `stretched_grid`, and weights that integrate a smooth density on it.

    They are the trapezoid rule's in u, where y = sinh(u), which converges very fast.
    """
    u, step = np.linspace(-reach, reach, count, retstep=True)
    return stretched_grid(centre, scale, count, reach), scale * np.cosh(u) * step
