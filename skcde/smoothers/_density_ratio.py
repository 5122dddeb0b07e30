"""The least-squares fit of p(x, y) / p(x), and its cross-validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data import Folds
from .._kernels import Kernel
from .._linalg import Cholesky, RidgePath
from .._persistence import saved
from .._runtime import row_blocks, sums_over_blocks
from ..base import (
    Background,
    PenaltyPath,
    fold_mean,
    map_folds,
    robust_mean,
    robust_mean_gradient,
    shared_parts,
)
from ..distributions import GaussianMixtures, Support
from ._folded import folded_gaussian

_X_FLOOR = 1e-12  # So that a row far from all centres is not left to the nearest.


@saved("RatioBasis")
@dataclass(frozen=True)
class Basis:
    """The functions k(x, u_l) k(y, v_l)."""

    x_centres: np.ndarray
    y_centres: np.ndarray
    x_bandwidth: np.ndarray
    y_bandwidth: np.ndarray
    support: Support

    def x_kernel(self, X: np.ndarray) -> np.ndarray:
        values = Kernel("gaussian", self.x_bandwidth)(X, self.x_centres)
        values += _X_FLOOR
        return values

    def y_density(self, Y: np.ndarray) -> np.ndarray:
        """Return the kernel of y divided by its integral, (rows, centres)."""
        return folded_gaussian(Y, self.y_centres, self.y_bandwidth, self.support)

    @property
    def integral(self) -> float:
        """That of the kernel of y."""
        return float(np.prod(np.sqrt(2 * np.pi) * self.y_bandwidth))

    @cached_property
    def overlaps(self) -> np.ndarray:
        """The integrals of the products of two kernels of y, (centres, centres)."""
        centres, wider = self.y_centres, np.sqrt(2) * self.y_bandwidth
        return self.integral**2 * folded_gaussian(centres, centres, wider, self.support)

    def sums(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return H and h, as weighted sums over the rows."""
        m, roots = len(self.x_centres), np.sqrt(weights)

        def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            K = self.x_kernel(X[block])
            K *= roots[block, None]
            products = self.y_density(Y[block])
            products *= K
            return K.T @ K, roots[block] @ products

        H, h = sums_over_blocks(of_block, len(X), 2 * m + X.shape[1], m**2)
        H *= self.overlaps
        return H, h * self.integral


def ratio_weights(H: np.ndarray, h: np.ndarray, alpha: float) -> np.ndarray:
    """Return max(0, (H + alpha I)^-1 h)."""
    if alpha > 1e-10 * np.trace(H):
        return _factor(H, alpha).solve(h).clip(0)
    return RidgePath(H).solve(h, alpha).clip(0)


def _factor(H: np.ndarray, alpha: float) -> Cholesky:
    matrix = H.copy()
    matrix.flat[:: len(H) + 1] += alpha
    return Cholesky(matrix)


@saved("RatioModel")
@dataclass(frozen=True)
class RatioModel:
    basis: Basis
    weights: np.ndarray
    background: Background | None = None

    @property
    def floats_per_row(self) -> int:
        return 8 * len(self.weights) + 48

    def densities(self, X: np.ndarray) -> GaussianMixtures:
        basis = self.basis
        kernels = basis.y_centres, basis.y_bandwidth
        if self.background is not None:
            return self.background.added_to(basis.x_kernel(X) * self.weights, *kernels)
        logs = np.log(basis.x_kernel(X)) + np.log(self.weights)
        return GaussianMixtures(logs, *kernels, basis.support)


class RatioValidation:
    """Weighted rows in random order, their folds, and each fold's centres."""

    def __init__(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        weights: np.ndarray,
        folds: Folds,
        n_centres: int,
        background: Background,
    ) -> None:
        self.X, self.Y, self.weights, self.folds = X, Y, weights, folds
        self.background = background
        self.sets, self.means = shared_parts([train for train, _ in folds], weights)
        # The folds' centres are mostly the same rows, whose kernels are found once.
        centres = [np.sort(train)[:n_centres] for train, _ in folds]
        self.pool = np.unique(np.concatenate(centres))
        self.centres = [np.searchsorted(self.pool, rows) for rows in centres]
        held_out = np.concatenate([rows for _, rows in folds])
        self.held_out_weights = weights[held_out]
        self.background_logs = background.logpdf(Y[held_out])


class RatioPath(PenaltyPath):
    """The fits to a validation's folds at given bandwidths: X's, then Y's."""

    has_slopes = True

    def __init__(self, validation: RatioValidation, bandwidths: np.ndarray) -> None:
        self.validation = v = validation
        of_x, of_y = np.split(bandwidths, [v.X.shape[1]])
        support = v.background.support
        of_y = np.minimum(of_y, support.length)
        self.basis = basis = Basis(v.X[v.pool], v.Y[v.pool], of_x, of_y, support)
        self._folds, self._size = range(len(v.folds)), len(v.centres[0])
        sums = map_folds(
            lambda a: basis.sums(v.X[a], v.Y[a], v.weights[a]), v.sets, self._size
        )

        def tabulate(fold: int) -> tuple[np.ndarray, ...]:
            kept, rows = v.centres[fold], v.folds[fold][1]
            H, h = (fold_mean(v.means[fold], part) for part in zip(*sums, strict=True))
            K = basis.x_kernel(v.X[rows])
            return (
                H.take(kept, 0).take(kept, 1),
                h[kept],
                K,
                K * basis.y_density(v.Y[rows]),
            )

        self._tables = map_folds(tabulate, self._folds, self._size)

    def _pooled(self, fold: int, values: np.ndarray) -> np.ndarray:
        """Return the values of a fold's centres, with zeros for the pool's others."""
        pooled = np.zeros(len(self.validation.pool))
        pooled[self.validation.centres[fold]] = values
        return pooled

    def _fit(self, fold: int, alpha: float) -> tuple[Cholesky, np.ndarray, np.ndarray]:
        """Return a fold's factor, its weights before clipping, and its densities."""
        H, h, K, joint = self._tables[fold]
        factor = _factor(H, alpha)
        raw = self._pooled(fold, factor.solve(h))
        return factor, raw, np.log(joint @ raw.clip(0) / (K @ raw.clip(0)))

    def _mixed(self, logs: np.ndarray) -> tuple[Background, np.ndarray]:
        v = self.validation
        background = v.background.fitted(logs, v.background_logs, v.held_out_weights)
        return background, background.mixed(logs, v.background_logs)

    def _logs(self, alpha: float) -> np.ndarray:
        logs = map_folds(lambda k: self._fit(k, alpha)[2], self._folds, self._size)
        return np.concatenate(logs)

    def background(self, alpha: float) -> Background:
        """Return the background, with the share that suits this fit."""
        return self._mixed(self._logs(alpha))[0]

    def score(self, alpha: float) -> float:
        logs = self._mixed(self._logs(alpha))[1]
        return float(robust_mean(logs, self.validation.held_out_weights))

    def slopes(self, alpha: float) -> np.ndarray:
        """Return the score's gradient in x's log bandwidths, by the adjoint method."""
        v, basis = self.validation, self.basis
        kernel = Kernel("gaussian", basis.x_bandwidth)
        fits = map_folds(lambda k: self._fit(k, alpha), self._folds, self._size)
        logs = np.concatenate([fit[2] for fit in fits])
        background, mixed = self._mixed(logs)
        by_logs = robust_mean_gradient(mixed, v.held_out_weights)
        by_logs *= (1 - background.share) * np.exp(logs - mixed)
        ends = np.cumsum([len(rows) for _, rows in v.folds])[:-1]
        total, adjoints = np.zeros(v.X.shape[1]), []
        for fold, by_log in enumerate(np.split(by_logs, ends)):
            (factor, raw, _), (_, _, K, joint) = fits[fold], self._tables[fold]
            weights, X = raw.clip(0), v.X[v.folds[fold][1]]
            by_row = joint * (by_log / (joint @ weights))[:, None]
            by_row -= K * (by_log / (K @ weights))[:, None]
            direct = by_row * weights * (1 - _X_FLOOR / K)
            total += kernel.bandwidth_gradient(X, basis.x_centres, direct)
            gradient = (by_row.sum(0) * (raw > 0))[v.centres[fold]]
            adjoints.append(self._pooled(fold, factor.solve(gradient)))
        raws = np.array([raw for _, raw, _ in fits])

        def of_rows(job: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            """Return the gradient of adjoint . (h - H weights), over all the folds."""
            rows, scaled = job[0], job[1][:, None] * adjoints
            pairs = scaled.T @ raws
            K = basis.x_kernel(v.X[rows])
            slopes = basis.y_density(v.Y[rows]) * (basis.integral * scaled.sum(0))
            slopes -= K @ ((pairs + pairs.T) * basis.overlaps)
            slopes *= (K - _X_FLOOR) * v.weights[rows, None]
            return kernel.bandwidth_gradient(v.X[rows], basis.x_centres, slopes)

        jobs = [
            (rows[block], mean)
            for rows, mean in zip(v.sets, v.means.T, strict=True)
            for block in row_blocks(len(rows), 8 * len(v.pool), at_least=len(v.pool))
        ]
        return total + sum(map_folds(of_rows, jobs, self._size))
