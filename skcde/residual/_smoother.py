"""Kernel ridge regression with exact leave-one-out predictions."""

from dataclasses import dataclass

import numpy as np

from .._learners import Features, learned_metric
from .._persistence import saved
from .._runtime import row_blocks
from ._rows import n_honest


@dataclass(frozen=True)
class Effort:
    """The centres used to learn the metric, its mixing steps, and the final centres."""

    metric_centres: int
    mixing_steps: int
    centres: int


@saved("KernelRegression")
@dataclass(frozen=True)
class Smoother:
    """A fitted regression; `root` is a square root of its weights' covariance."""

    features: Features
    weights: np.ndarray
    root: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), 2 * len(self.weights))
        return np.concatenate([self.features(X[b]) @ self.weights for b in blocks])

    def with_variance(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's predictions, and their variance over that of the noise."""
        K = self.features(X)
        return K @ self.weights, np.square(K @ self.root).sum(1)


def fit_smoother(
    X: np.ndarray, y: np.ndarray, w: np.ndarray, effort: Effort
) -> tuple[Smoother, np.ndarray, np.ndarray]:
    """Return the fit to all rows, and `with_variance` of each honest one, left out.

    The rows are in random order, with noise proportional to 1 / `w`.
    """
    A, log_ridge = learned_metric(
        X, y[:, None], w, effort.metric_centres, effort.mixing_steps
    )
    features = Features(A, X[: effort.centres].copy())
    m = len(features.centres)
    gram, moment = np.zeros((m, m)), np.zeros(m)
    for block in row_blocks(len(X), 2 * m):
        B = features(X[block]) * w[block, None]
        gram += B.T @ B
        moment += B.T @ (y[block] * w[block])
    squares, axes = features.principal_axes(gram)
    variances = 1 / (squares[:, None] + np.exp(log_ridge + np.arange(-3, 4)))
    weights = (moment @ axes)[:, None] * variances

    n = n_honest(len(y))
    fitted, variance = np.empty((2, n, weights.shape[1]))
    for block in row_blocks(n, 2 * m):
        F = features(X[block]) @ axes
        fitted[block], variance[block] = F @ weights, np.square(F) @ variances
    unexplained = np.maximum(1 - variance * w[:n, None] ** 2, 1e-6)
    residuals = (y[:n, None] - fitted) / unexplained
    best = np.square(residuals * w[:n, None]).sum(0).argmin()
    smoother = Smoother(
        features, axes @ weights[:, best], axes * np.sqrt(variances[:, best])
    )
    return smoother, y[:n] - residuals[:, best], (variance / unexplained)[:, best]
