"""Kernel ridge regression with exact leave-one-out predictions."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from .._runtime import row_blocks
from ._nystrom_features import NystromFeatures, learned_metric


@dataclass(frozen=True)
class Budget:
    """The centres used to learn the metric, its mixing steps, and the final centres."""

    n_metric_centres: int
    max_iter: int
    n_components: int


@saved("KernelRegression")
@dataclass(frozen=True)
class KernelRidge:
    """A fitted regression; `root` is a square root of its weights' covariance."""

    features: NystromFeatures
    weights: np.ndarray
    root: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(X), 2 * len(self.weights))
        return np.concatenate([self.features(X[b]) @ self.weights for b in blocks])

    def with_variance(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's predictions, and their variance over that of the noise."""
        K = self.features(X)
        return K @ self.weights, np.square(K @ self.root).sum(1)


def fit_kernel_ridge(
    X: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    budget: Budget,
    n_left_out: int = 40_000,
) -> tuple[KernelRidge, np.ndarray, np.ndarray]:
    """Return the fit, and leave-one-out predictions and variances of the first rows.

    The rows are in random order, with noise proportional to 1 / `w`.
    """
    A, log_ridge = learned_metric(
        X, y[:, None], w, budget.n_metric_centres, budget.max_iter
    )
    features = NystromFeatures(A, X[: budget.n_components].copy())
    m = len(features.centres)
    gram, moment = np.zeros((m, m)), np.zeros(m)
    for block in row_blocks(len(X), 2 * m):
        B = features(X[block]) * w[block, None]
        gram += B.T @ B
        moment += B.T @ (y[block] * w[block])
    squares, axes = features.principal_axes(gram)
    variances = 1 / (squares[:, None] + np.exp(log_ridge + np.arange(-3, 4)))
    weights = (moment @ axes)[:, None] * variances

    n = min(len(y), n_left_out)
    fitted, variance = np.empty((2, n, weights.shape[1]))
    for block in row_blocks(n, 2 * m):
        F = features(X[block]) @ axes
        fitted[block], variance[block] = F @ weights, np.square(F) @ variances
    unexplained = np.maximum(1 - variance * w[:n, None] ** 2, 1e-6)
    residuals = (y[:n, None] - fitted) / unexplained
    best = np.square(residuals * w[:n, None]).sum(0).argmin()
    smoother = KernelRidge(
        features, axes @ weights[:, best], axes * np.sqrt(variances[:, best])
    )
    return smoother, y[:n] - residuals[:, best], (variance / unexplained)[:, best]
