"""The base measures that score matching may start from.

Without weights, the Gaussian mixture's EM takes the very steps of scikit-learn's, from
a k-means++ start. That class has no weights, and warns when it stops early.
"""

from dataclasses import dataclass

import numpy as np

from .._data import median_gap, quantiles, robust_scale, row_labels
from .._linalg import log_sum_exp
from ..base import effective_rows
from ..distributions import BaseMeasure

_EM_TOLERANCE, _EM_STEPS = 1e-3, 100

BASE_MEASURES = {"auto", "gaussian", "student", "mixture"}
_DEGREES = 4.0
_MIXTURE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MIXTURE_ROWS = 2000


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
    for _ in range(_EM_STEPS):
        logs = fit.joint_logs(Z)
        totals = log_sum_exp(logs)
        responsibilities = np.exp(np.maximum(logs.T - totals, -300))
        fit = _maximised(Z, responsibilities, weights, is_diagonal)
        score = np.average(totals, weights=weights)
        if abs(score - before) < _EM_TOLERANCE:
            break
        before = score
    return fit


def gaussian_measure(n_columns: int) -> BaseMeasure:
    return BaseMeasure.single(np.zeros(n_columns), 2 * np.eye(n_columns), np.inf)


def student_measure(Y: np.ndarray, weights: np.ndarray) -> BaseMeasure:
    """Return a Student-t about the bulk of `Y`, and twice as wide."""
    some = slice(None, None, 1 + len(Y) // 20_000)
    root = np.diag(2 * robust_scale(Y[some], weights[some]))
    return BaseMeasure.single(
        quantiles(Y[some], [0.5], weights[some])[0], root, _DEGREES
    )


def mixture_measure(
    Y: np.ndarray, weights: np.ndarray, rng: np.random.RandomState
) -> tuple[BaseMeasure, float]:
    """Return a Gaussian mixture of `Y`, sized by BIC, with a Student-t for the tails.

    Also return the optimism of its in-sample mean log density (Akaike's term).
    A saved model's normaliser starts from this mixture, so with equal weights its
    steps and its use of `rng` must not change.
    """
    tails = student_measure(Y, weights)
    rows = rng.permutation(len(Y))[:_MIXTURE_ROWS]
    rows = rows[np.sort(np.unique(row_labels(Y[rows]), return_index=True)[1])]
    if len(rows) < 2:
        return tails, 0.0
    Y, weights = Y[rows], weights[rows] / weights[rows].mean()
    n, d = effective_rows(weights), Y.shape[1]
    unit = np.maximum(median_gap(Y), 2e-3 * robust_scale(Y))  # The least deviation.
    Z, seed, fits = Y / unit, rng.randint(2**31), []
    # Quadrature meshes follow the axes, so in one or two columns components do too.
    for is_diagonal in [True] if d <= 2 else [True, False]:
        scores: list[float] = []
        for size in (k for k in _MIXTURE_SIZES if k == 1 or 10 * k <= n):
            fit = gaussian_mixture(Z, weights, size, is_diagonal, seed)
            loss = -np.average(log_sum_exp(fit.joint_logs(Z)), weights=weights)
            scores.append(2 * n * loss + fit.n_parameters * np.log(n))
            fits.append((scores[-1], fit))
            if np.argmin(scores) < len(scores) - 2:
                break
    fit = min(fits, key=lambda pair: pair[0])[1]
    kept = (fit.counts >= 5) | (fit.counts == fit.counts.max())
    mixture = BaseMeasure(
        fit.weights[kept] / fit.weights[kept].sum(),
        fit.means[kept] * unit,
        unit[:, None] * fit.roots[kept],
        np.full(kept.sum(), np.inf),
    )
    return mixture.mixed(tails, 0.01 + min(2 / n, 0.5)), fit.n_parameters / n
