"""Kernel ridge regression on Nystrom features, with out-of-fold predictions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._persistence import saved
from .._runtime import row_blocks
from ._nystrom_features import Metric, NystromFeatures
from ._ridge import fit_ridge, inverse_root

# The penalties tried, over the metric's. Clustered rows may need far larger ones.
_FACTORS, _FACTORS_FOR_GROUPS = np.exp(np.arange(-3, 4)), np.exp(np.arange(-3, 11))


@saved("KernelRegression")
@dataclass(frozen=True)
class KernelRidge:
    """A fitted regression.

    `root` is a square root of the weights' covariance in a regression on the first few
    features, which is enough to tell where rows are sparse.
    """

    features: NystromFeatures
    weights: np.ndarray
    root: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.with_variance(X)[0]

    def with_variance(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictions, and their variance over that of the noise."""
        mean, variance = np.empty((2, len(X)))
        for block in row_blocks(len(X), 16 * len(self.weights)):
            K = self.features(X[block])
            spread = K[:, : len(self.root)] @ self.root
            mean[block], variance[block] = K @ self.weights, np.vecdot(spread, spread)
        return mean, variance


class KernelRidgeFit(NamedTuple):
    """The model, and out-of-fold predictions and variances of the first rows."""

    model: KernelRidge
    out_of_fold: np.ndarray
    variance: np.ndarray


def fit_kernel_ridge(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    metric: Metric,
    n_components: int,
    n_variance_components: int = 0,
    n_out_of_fold: int | None = None,
) -> KernelRidgeFit:
    """Return the fit to rows in random order, of which the first are the centres."""
    features = NystromFeatures(metric.A, X[:n_components].copy())
    norms = features.norms()
    factors = _FACTORS if groups is None else _FACTORS_FOR_GROUPS
    penalties = np.exp(metric.log_ridge) * factors
    fit = fit_ridge(
        features, inverse_root(norms), penalties, X, y, weights, groups, n_out_of_fold
    )
    root, variance = np.empty((0, 0)), np.zeros(len(fit.out_of_fold))
    if n_variance_components:
        first = slice(n_variance_components)
        few = NystromFeatures(metric.A, features.centres[first])
        for rows, gram in fit.grams[::-1]:
            precision = gram[first, first] + fit.penalty * norms[first, first]
            precision[np.diag_indices_from(precision)] *= 1 + 1e-11
            root = inverse_root(precision)
            model = KernelRidge(few, np.zeros(len(root)), root)
            variance[rows] = model.with_variance(X[rows])[1]
        if groups is None:
            variance /= np.maximum(1 - variance * weights[: len(variance)], 1e-6)
    model = KernelRidge(features, fit.coefficients, root)
    return KernelRidgeFit(model, fit.out_of_fold, variance)
