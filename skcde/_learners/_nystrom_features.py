"""Kernel ridge regression on Nystrom features, under a learned metric.

With u = x A, the kernel is k(x, x') = exp(-|u - u'|^2 / 2) + u . u' + 1. The map A
maximises the marginal likelihood of a Gaussian process on the features (the subset
of regressors, Quinonero-Candela and Rasmussen 2005).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from .._kernels import Kernel
from .._persistence import saved
from .._runtime import parallel_map, row_blocks
from ._ridge import fit_ridge, inverse_root

_MAX_CORRELATION = 0.99  # Of the noise within a group.
_JITTER = 1e-6
_LEAST_RIDGE = 1e-11  # Of the Gram matrix's mean diagonal, to keep it definite.
_LOG_RIDGE_BOUNDS, _LOG_STRETCH_BOUNDS = (-12.0, 8.0), (-7.0, 3.0)
_BLOCK_ROWS = 500  # A block's kernel matrices stay in the processor's cache.
# The rest are tuned on the manual's tables, for standardised columns.
_ROWS_PER_BANDWIDTH = 8  # With fewer rows per column, all columns share one bandwidth.
# Columns are mixed if they are among the usual number that matter most, or not minor.
_USUAL_MIXED, _MAX_MIXED, _MINOR_STRETCH = 10, 30, 0.25
_MAX_COLUMNS_TO_MIX, _ROWS_PER_ENTRY = 100, 4
_FIRST_STRETCH, _FIRST_LOG_RIDGE = 0.7, -1.0  # The stretch is over sqrt(columns).
_STRETCH_PRECISION, _MIXING_PRECISION = 0.25, 4.0  # The latter is per column.
_POOLING = 1.5  # Penalty, in nats, on a log stretch's distance from their mean.
_WHITENING_FLOOR = 0.02
_RIDGE_PACE = 5.0  # The log ridge moves this much faster than the mixing, to keep up.

# The penalties tried, over the metric's. Clustered rows may need far larger ones.
_FACTORS, _FACTORS_FOR_GROUPS = np.exp(np.arange(-3, 4)), np.exp(np.arange(-3, 11))


def intraclass_correlation(residuals: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the correlation of two residuals of a group, from all such pairs."""
    if groups is None:
        return 0.0
    residuals = residuals - residuals.mean()
    sizes, squares = np.bincount(groups), residuals @ residuals
    n_pairs, products = sizes @ (sizes - 1.0), np.square(np.bincount(groups, residuals))
    if not n_pairs * squares:
        return 0.0
    correlation = (products.sum() - squares) / n_pairs * len(residuals) / squares
    return float(np.clip(correlation, 0, _MAX_CORRELATION))


@dataclass(frozen=True)
class Noise:
    """Variances 1 / `weights`, with this `correlation` within `groups`."""

    weights: np.ndarray
    groups: np.ndarray | None = None
    correlation: float = 0.0

    def __getitem__(self, rows: slice) -> "Noise":
        groups = None if self.groups is None else self.groups[rows]
        return Noise(self.weights[rows], groups, self.correlation)

    @cached_property
    def _members(self) -> tuple[csr_array, np.ndarray]:
        """Each group's rows, and how much of their sum decorrelating takes away."""
        assert self.groups is not None
        _, labels, sizes = np.unique(self.groups, False, True, True)
        members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        odds = self.correlation / (1 - self.correlation)
        return members, (1 - (1 + sizes * odds) ** -0.5) / sizes

    def _decorrelated(self, M: np.ndarray) -> np.ndarray:
        if not self.correlation:
            return M
        members, shares = self._members
        return M - members.T @ (shares[:, None] * (members @ M))

    def whiten(self, M: np.ndarray) -> np.ndarray:
        """Return W M for `M` (rows, k), where W makes the noise white."""
        return self._decorrelated(M * np.sqrt(self.weights)[:, None])

    def whiten_transposed(self, M: np.ndarray) -> np.ndarray:
        """Return W' M, which carries a gradient back through `whiten`."""
        return self._decorrelated(M) * np.sqrt(self.weights)[:, None]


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

    @cached_property
    def _mapped_centres(self) -> np.ndarray:
        return _mapped(self.centres, self.A)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return _kernels(_mapped(X, self.A), self._mapped_centres)[0]

    def norms(self) -> np.ndarray:
        """Return the matrix that gives the features' coefficients their RKHS norm."""
        norms = self(self.centres)
        norms[np.diag_indices_from(norms)] *= 1 + _JITTER
        return norms


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of a positive definite matrix, and its log determinant."""
    root = inverse_root(matrix)
    return root @ root.T, -2 * np.log(np.diag(root)).sum()


class Evidence:
    """The negative log marginal likelihood of `Y` (rows, k), whose levels are free."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, noise: Noise, centres: np.ndarray
    ) -> None:
        n_blocks = 1 if noise.correlation else -(-len(X) // _BLOCK_ROWS)
        step = -(-len(X) // n_blocks)
        self.centres, self.shape = centres, Y.shape
        self.blocks = [
            (X[rows], noise[rows].whiten(Y[rows]), noise[rows])
            for rows in (slice(at, at + step) for at in range(0, len(X), step))
        ]

    def __call__(
        self, A: np.ndarray, log_ridge: float
    ) -> tuple[float, np.ndarray, float]:
        """Return the value, and its gradients in `A` and in `log_ridge`."""
        (n, k), V, ridge = self.shape, _mapped(self.centres, A), np.exp(log_ridge)

        def through_map(X: np.ndarray, by_U: np.ndarray) -> np.ndarray:
            return (X * by_U).sum(0) if A.ndim == 1 else X.T @ by_U

        def forward(block: tuple[np.ndarray, np.ndarray, Noise]) -> tuple:
            X, Y, noise = block
            U = _mapped(X, A)
            whole, gaussian = _kernels(U, V)
            B = noise.whiten(whole)
            return (*block, U, B, gaussian), B.T @ B, B.T @ Y, np.square(Y).sum(0)

        kept, *sums = zip(*parallel_map(forward, self.blocks), strict=True)
        gram, moment, total = (np.add.reduce(parts) for parts in sums)
        prior, inner = _kernels(V, V)
        identity = np.eye(len(V))
        prior = ridge * (prior + _JITTER * identity)
        floor = _LEAST_RIDGE * np.trace(gram) / len(V) * identity
        covariance, log_det = _inverse(gram + prior + floor)
        prior_covariance, prior_log_det = _inverse(prior + floor)
        beta = covariance @ moment
        beta += covariance @ (moment - (gram + prior + floor) @ beta)
        squares = np.maximum(total - (beta * moment).sum(0), 1e-12)
        value = n / 2 * np.log(squares).sum() + k / 2 * (log_det - prior_log_det)
        scaled_beta = (beta * (n / squares)).T
        curvature = k * covariance + beta @ scaled_beta

        def backward(block: tuple) -> tuple[np.ndarray, np.ndarray]:
            X, Y, noise, U, B, G = block
            by_kernel = B @ curvature
            by_kernel -= np.dot(Y, scaled_beta)
            by_kernel = noise.whiten_transposed(by_kernel)
            G *= by_kernel
            by_kernel += G
            by_U = by_kernel @ V - G.sum(1)[:, None] * U
            return through_map(X, by_U), by_kernel.T @ U - G.sum(0)[:, None] * V

        by_A, by_V = map(np.add.reduce, zip(*parallel_map(backward, kept), strict=True))
        by_prior = (curvature - k * prior_covariance) / 2
        H = 2 * ridge * by_prior * inner
        by_V += (H + 2 * ridge * by_prior) @ V - H.sum(0)[:, None] * V
        return value, by_A + through_map(self.centres, by_V), (by_prior * prior).sum()


class Metric(NamedTuple):
    """The map `A`, the ridge that goes with it, and the best diagonal map."""

    A: np.ndarray
    log_ridge: float
    stretches: np.ndarray


class Budget(NamedTuple):
    """The work spent on a metric. With no `mixing_steps`, it is diagonal."""

    n_rows: int
    n_centres: int
    stretch_steps: int
    mixing_steps: int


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


def _stretched(evidence: Evidence, start: Metric, steps: int) -> Metric:
    """Return a diagonal metric, whose entries are one over the bandwidths."""
    n, d = evidence.shape[0], len(start.stretches)
    n_free = d if n >= _ROWS_PER_BANDWIDTH * d else 1

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        a = np.exp(logs[:-1]) * np.ones(d)
        value, by_a, by_ridge = evidence(a, logs[-1])
        by_logs = ((by_a + _STRETCH_PRECISION * a) * a).reshape(n_free, -1).sum(1)
        gaps = logs[:-1] - logs[:-1].mean()
        sizes = np.hypot(1, gaps)
        value += _STRETCH_PRECISION / 2 * a @ a + _POOLING * sizes.sum()
        by_logs += _POOLING * (gaps / sizes - np.mean(gaps / sizes))
        return value / n, np.append(by_logs, by_ridge) / n

    first = np.log(start.stretches).reshape(n_free, -1).mean(1)
    bounds = [_LOG_STRETCH_BOUNDS] * n_free + [_LOG_RIDGE_BOUNDS]
    logs, _ = _descend(objective, np.append(first, start.log_ridge), bounds, steps)
    a = np.exp(logs[:-1]) * np.ones(d)
    return Metric(a, logs[-1], a)


def _mixed(evidence: Evidence, X: np.ndarray, diagonal: Metric, steps: int) -> Metric:
    """Return a full metric near `diagonal`, or that if too little is gained.

    Only the columns that matter most are mixed. Steps are taken in whitened columns, so
    that a small difference between correlated ones is found as easily as a column.
    """
    n, stretches = len(X), diagonal.stretches
    d = max((stretches > _MINOR_STRETCH * stretches.max()).sum(), _USUAL_MIXED)
    d = min(d, len(stretches), _MAX_MIXED, int(np.sqrt(n / _ROWS_PER_ENTRY)))
    if d < 2:
        return diagonal
    columns = np.sort(np.argsort(-stretches, kind="stable")[:d])
    a, block = stretches[columns], np.ix_(columns, columns)
    variances, axes = np.linalg.eigh(np.cov(X[:, columns].T))
    whiten = axes / np.sqrt(variances + _WHITENING_FLOOR) @ axes.T
    penalty, values = _MIXING_PRECISION * d, []

    def matrix(free: np.ndarray) -> np.ndarray:
        A = np.diag(stretches)
        A[block] += whiten @ (free[:-1].reshape(d, d) * a)
        return A

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_A, by_ridge = evidence(matrix(free), _RIDGE_PACE * free[-1])
        change = free[:-1]
        by_change = (whiten @ by_A[block] * a).ravel() + penalty * change
        values.append(value + penalty / 2 * change @ change)
        return values[-1] / n, np.append(by_change, _RIDGE_PACE * by_ridge) / n

    low, high = _LOG_RIDGE_BOUNDS
    bounds = [(-5.0, 5.0)] * d**2 + [(low / _RIDGE_PACE, high / _RIDGE_PACE)]
    start = np.append(np.zeros(d**2), diagonal.log_ridge / _RIDGE_PACE)
    free, value = _descend(objective, start, bounds, steps)
    if values[0] - n * value < d + d**2 / 4:  # What fitting noise would gain.
        return diagonal
    return Metric(matrix(free), _RIDGE_PACE * free[-1], stretches)


def learned_metric(
    X: np.ndarray,
    Y: np.ndarray,
    noise: Noise,
    budget: Budget,
    start: Metric | None = None,
) -> Metric:
    """Return the metric that explains `Y` (rows, k) best; rows are in random order."""
    first = slice(budget.n_rows)
    d, centres = X.shape[1], X[: budget.n_centres]
    evidence = Evidence(X[first], Y[first], noise[first], centres)
    even = np.full(d, _FIRST_STRETCH / np.sqrt(d))
    start = start or Metric(even, _FIRST_LOG_RIDGE, even)
    metric = _stretched(evidence, start, budget.stretch_steps)
    if (
        budget.mixing_steps
        and _ROWS_PER_BANDWIDTH * d <= len(X)
        and d <= _MAX_COLUMNS_TO_MIX
    ):
        return _mixed(evidence, X[first], metric, budget.mixing_steps)
    return metric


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
