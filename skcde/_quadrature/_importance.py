"""Importance sampling on fixed quasi-random points."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import gammaln, ndtri
from scipy.stats import chi2, qmc

from .._linalg import log_sum_exp

_DEGREES = 6.0


@cache
def sobol(n_points: int, n_columns: int) -> np.ndarray:
    return qmc.Sobol(n_columns, rng=0).random(n_points).clip(1e-12, 1 - 1e-12)


def normalised(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - log_sum_exp(logs)[..., None])


def effective_size(weights: np.ndarray) -> np.ndarray:
    return 1 / np.square(weights).sum(-1)


def _shape(points: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and a root of the covariance, flattening too few weights."""
    d, weights = points.shape[1], normalised(logs)
    for _ in range(60):
        if effective_size(weights) >= 4 * d:
            break
        logs = logs * 0.7
        weights = normalised(logs)
    mean = weights @ points
    covariance = (points - mean).T * weights @ (points - mean)
    return mean, np.linalg.cholesky(covariance + 1e-12 * np.eye(d))


def _student_draws(mean: np.ndarray, root: np.ndarray, count: int) -> np.ndarray:
    u = sobol(count, len(mean) + 1)
    radii = np.sqrt(_DEGREES / chi2.ppf(u[:, :1], _DEGREES))
    return mean + radii * ndtri(u[:, 1:]) @ root.T


def _student_logs(points: np.ndarray, mean: np.ndarray, root: np.ndarray) -> np.ndarray:
    d = len(mean)
    squares = np.square((points - mean) @ np.linalg.inv(root).T).sum(1)
    constant = gammaln((_DEGREES + d) / 2) - gammaln(_DEGREES / 2)
    constant -= d / 2 * np.log(_DEGREES * np.pi) + np.log(np.diag(root)).sum()
    return constant - (_DEGREES + d) / 2 * np.log1p(squares / _DEGREES)


def adapted_student(
    points: np.ndarray, log_weights: np.ndarray, count: int
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return draws from a Student-t fitted to weighted points, and its log density."""
    shape = _shape(points, log_weights)
    return _student_draws(*shape, count), lambda Y: _student_logs(Y, *shape)
