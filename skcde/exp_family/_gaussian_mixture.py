"""Gaussian mixtures of weighted rows, by expectation maximisation.

Without weights this takes the very steps of scikit-learn's GaussianMixture, from a
k-means++ start. That class has no weights, and warns when it stops early.
"""

from dataclasses import dataclass

import numpy as np

from .._linalg import log_sum_exp

_TOLERANCE, _MAX_ITER = 1e-3, 100


@dataclass(frozen=True)
class MixtureFit:
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, d)
    roots: np.ndarray  # (components, d, d): Cholesky factors of the covariances
    is_diagonal: bool
    counts: np.ndarray  # (components,): the rows that each explains, unweighted

    @property
    def n_parameters(self) -> int:
        k, d = self.means.shape
        return k * (1 + d + (d if self.is_diagonal else d * (d + 1) // 2)) - 1

    def joint_logs(self, Z: np.ndarray) -> np.ndarray:
        """Return each component's weighted log density, (rows, components)."""
        scales = np.diagonal(self.roots, axis1=1, axis2=2)
        white = Z.T - self.means[:, :, None]
        if self.is_diagonal:
            white /= scales[:, :, None]
        else:
            white = np.linalg.inv(self.roots) @ white
        logs = np.log(self.weights) - np.log(np.sqrt(2 * np.pi) * scales).sum(1)
        return (logs[:, None] - np.einsum("kdn,kdn->kn", white, white) / 2).T


def _maximised(
    Z: np.ndarray, responsibilities: np.ndarray, weights: np.ndarray, is_diagonal: bool
) -> MixtureFit:
    """Take the M step, with 1 added to variances; rows are on the last axis."""
    masses = responsibilities * weights
    totals = masses.sum(1) + 10 * np.finfo(float).eps
    shares, identity = masses / totals[:, None], np.eye(Z.shape[1])
    means = shares @ Z
    centred = Z.T - means[:, :, None]
    if is_diagonal:
        variances = np.einsum("kdn,kdn,kn->kd", centred, centred, shares)
        roots = np.sqrt(variances + 1)[:, :, None] * identity
    else:
        covariances = centred * shares[:, None] @ centred.transpose(0, 2, 1)
        ridge = np.maximum(1, 1e-13 * np.trace(covariances, axis1=1, axis2=2))
        roots = np.linalg.cholesky(covariances + ridge[:, None, None] * identity)
    return MixtureFit(
        totals / totals.sum(), means, roots, is_diagonal, responsibilities.sum(1)
    )


def gaussian_mixture(
    Z: np.ndarray, weights: np.ndarray, size: int, is_diagonal: bool, seed: int
) -> MixtureFit:
    """Return a mixture of `Z`, whose unit is the least deviation of a component."""
    from sklearn.cluster import kmeans_plusplus  # k-means proper would start OpenMP.

    starts = kmeans_plusplus(Z, size, sample_weight=weights, random_state=seed)[1]
    responsibilities = (np.arange(len(Z)) == starts[:, None]).astype(float)
    fit, before = _maximised(Z, responsibilities, np.ones(len(Z)), is_diagonal), -np.inf
    for _ in range(_MAX_ITER):
        logs = fit.joint_logs(Z)
        totals = log_sum_exp(logs)
        responsibilities = np.exp(np.maximum(logs.T - totals, -300))
        fit = _maximised(Z, responsibilities, weights, is_diagonal)
        score = np.average(totals, weights=weights)
        if abs(score - before) < _TOLERANCE:
            break
        before = score
    return fit
