"""Nystrom features of a Gaussian plus linear kernel, under a learned metric.

With u = x A, the kernel is k(x, x') = exp(-|u - u'|^2 / 2) + u . u' + 1. The map A
maximises the marginal likelihood of a Gaussian process on the features (the subset
of regressors, Quinonero-Candela and Rasmussen 2005).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, eigh
from scipy.optimize import minimize

from .._kernels import Kernel
from .._persistence import saved

_JITTER = 1e-6
_LEAST_RIDGE = 1e-11  # Of the Gram matrix's mean diagonal, to keep it definite.
_LOG_RIDGE_BOUNDS = (-12.0, 8.0)
_LOG_STRETCH_BOUNDS = (-7.0, 3.0)
_MAX_ROWS = 4000
_ROWS_A_BANDWIDTH = 8  # With fewer rows a column, all columns share one bandwidth.
_MAX_MIXED_COLUMNS = 30


def _mapped(X: np.ndarray, A: np.ndarray) -> np.ndarray:
    return X * A if A.ndim == 1 else X @ A


def _kernels(U: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the whole kernel matrix of mapped rows, and its Gaussian part."""
    gaussian = Kernel("gaussian", np.ones(U.shape[1]))(U, V)
    whole = U @ V.T
    whole += gaussian
    whole += 1
    return whole, gaussian


@saved("NystromFeatures")
@dataclass(frozen=True)
class NystromFeatures:
    """The kernel between rows and `centres`. `A` is (d,) if diagonal, else (d, d)."""

    A: np.ndarray
    centres: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return _kernels(_mapped(X, self.A), _mapped(self.centres, self.A))[0]

    def principal_axes(self, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of squares (k,) and axes (centres, k) of features' `gram`.

        Along these axes the features are uncorrelated and the RKHS norm is Euclidean.
        """
        norms = self(self.centres)
        norms[np.diag_indices_from(norms)] *= 1 + _JITTER
        squares, axes = eigh(gram, norms)
        kept = squares > 1e-12 * squares[-1]
        return squares[kept], axes[:, kept]


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of a positive definite matrix, and its log determinant."""
    root = cholesky(matrix, check_finite=False)
    inverse = cho_solve((root, False), np.eye(len(root)), check_finite=False)
    return inverse, 2 * np.log(np.diag(root)).sum()


def negative_log_evidence(
    features: NystromFeatures,
    log_ridge: float,
    X: np.ndarray,
    Y: np.ndarray,
    w: np.ndarray,
) -> tuple[float, np.ndarray, float]:
    """Return it for the columns of `Y`, and its gradients in A and in `log_ridge`.

    A row's noise is proportional to 1 / `w`; each column's level is profiled out.
    """
    (n, k), A, ridge = Y.shape, features.A, np.exp(log_ridge)
    U, V, Y = _mapped(X, A), _mapped(features.centres, A), Y * w[:, None]
    B, gaussian = _kernels(U, V)
    B *= w[:, None]
    prior, inner = _kernels(V, V)
    identity, gram = np.eye(len(V)), B.T @ B
    prior = ridge * (prior + _JITTER * identity)
    floor = _LEAST_RIDGE * np.trace(gram) / len(V) * identity
    covariance, log_det = _inverse(gram + prior + floor)
    prior_covariance, prior_log_det = _inverse(prior + floor)
    beta = covariance @ (B.T @ Y)
    residuals = Y - B @ beta
    squares = np.maximum((residuals * Y).sum(0), 1e-12)
    value = n / 2 * np.log(squares).sum() + k / 2 * (log_det - prior_log_det)

    pull = (beta * (n / squares)).T
    by_kernel = (B @ (k * covariance) - residuals @ pull) * w[:, None]
    by_prior = (beta @ pull + k * (covariance - prior_covariance)) / 2
    G, H = by_kernel * gaussian, 2 * ridge * by_prior * inner
    by_U = (G + by_kernel) @ V - G.sum(1)[:, None] * U
    by_V = (G + by_kernel).T @ U + (H + 2 * ridge * by_prior) @ V
    by_V -= (G.sum(0) + H.sum(0))[:, None] * V
    if A.ndim == 1:
        by_A = (X * by_U).sum(0) + (features.centres * by_V).sum(0)
    else:
        by_A = X.T @ by_U + features.centres.T @ by_V
    return value, by_A, (by_prior * prior).sum()


Evidence = Callable[[np.ndarray, float], tuple[float, np.ndarray, float]]


def _descend(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: list[tuple[float, float]],
    steps: int,
) -> tuple[np.ndarray, float]:
    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5}
    result = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return result.x, result.fun


def _stretches(evidence: Evidence, n: int, d: int) -> tuple[np.ndarray, float]:
    """Return a diagonal A, whose entries are one over the bandwidths, and the ridge."""
    n_free = d if n >= _ROWS_A_BANDWIDTH * d else 1

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        a = np.exp(logs[:-1]) * np.ones(d)
        value, by_a, by_ridge = evidence(a, logs[-1])
        by_logs = ((by_a + a / 4) * a).reshape(n_free, -1).sum(1)
        return (value + a @ a / 8) / n, np.append(by_logs, by_ridge) / n

    start = np.append(np.full(n_free, np.log(0.7 / np.sqrt(d))), -1.0)
    bounds = [_LOG_STRETCH_BOUNDS] * n_free + [_LOG_RIDGE_BOUNDS]
    logs, _ = _descend(objective, start, bounds, 15)
    return np.exp(logs[:-1]) * np.ones(d), logs[-1]


def _mixed(
    evidence: Evidence, X: np.ndarray, a: np.ndarray, log_ridge: float, steps: int
) -> tuple[np.ndarray, float]:
    """Return a full A near the diagonal `a`, or `a` if too little is gained.

    Steps are taken in whitened columns, so that a small difference between correlated
    columns is found as easily as a column. The ridge moves in steps of 5 to keep up.
    """
    n, d = X.shape
    variances, axes = np.linalg.eigh(np.cov(X.T))
    whiten, penalty = axes / np.sqrt(variances + 0.02) @ axes.T, 4.0 * d

    def matrix(free: np.ndarray) -> np.ndarray:
        return np.diag(a) + whiten @ (free[:-1].reshape(d, d) * a)

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_A, by_ridge = evidence(matrix(free), 5 * free[-1])
        change = free[:-1]
        gradient = np.append(
            (whiten @ by_A * a).ravel() + penalty * change, 5 * by_ridge
        )
        return (value + penalty / 2 * change @ change) / n, gradient / n

    low, high = _LOG_RIDGE_BOUNDS
    bounds = [(-5.0, 5.0)] * d**2 + [(low / 5, high / 5)]
    start = np.append(np.zeros(d**2), log_ridge / 5)
    free, value = _descend(objective, start, bounds, steps)
    gain = evidence(a, log_ridge)[0] - n * value
    return (matrix(free), 5 * free[-1]) if gain > d + d**2 / 4 else (a, log_ridge)


def learned_metric(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    n_centres: int,
    max_iter: int,
) -> tuple[np.ndarray, float]:
    """Return the map A and the log ridge that explain `Y` (rows, k) best.

    The rows must be in random order. With no `max_iter`, A is diagonal.
    """
    X, Y, weights = X[:_MAX_ROWS], Y[:_MAX_ROWS], weights[:_MAX_ROWS]
    n, d = X.shape

    def evidence(A: np.ndarray, log_ridge: float) -> tuple[float, np.ndarray, float]:
        features = NystromFeatures(A, X[:n_centres])
        return negative_log_evidence(features, log_ridge, X, Y, weights)

    a, log_ridge = _stretches(evidence, n, d)
    if max_iter and 1 < d <= _MAX_MIXED_COLUMNS and n >= 4 * d**2:
        return _mixed(evidence, X, a, log_ridge, max_iter)
    return a, log_ridge
