"""Least-squares conditional density estimation: a fit of p(x, y) / p(x)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._data import Folds
from .._kernels import Kernel
from .._linalg import Cholesky, RidgePath
from .._persistence import saved
from .._runtime import check_memory, row_blocks, sums_over_blocks
from ..base import (
    AUTO,
    BANDWIDTH,
    COUNT,
    FIRST_BANDWIDTH,
    POSITIVE,
    Background,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    PenaltyPath,
    SearchRange,
    best_choice,
    column_bandwidths,
    feature_range,
    fitted_points,
    fold_mean,
    is_auto,
    map_folds,
    robust_mean,
    robust_mean_gradient,
    shared_parts,
    target_range,
)
from ..distributions import GaussianMixtures, Support
from ._folded import folded_gaussian

_X_FLOOR = 1e-12  # So that a row far from all centres is not left to the nearest.

_ALPHAS = np.logspace(-7, 1, 17)
_TRAINING_ROWS, _HELD_OUT_ROWS = 4000, 1500  # The most that the search uses.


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


@saved("LSCDE")
class LSCDE(ConditionalDensityEstimator):
    """Least-squares conditional density estimation (Sugiyama et al. 2010).

    The ratio p(x, y) / p(x) is fitted by ridge regression on Gaussian kernels at
    training rows. Negative weights are set to zero and the result is normalised in
    closed form. Over seven bandwidths from every centre, they all count alike, and the
    density no longer depends on x.

    If anything is left at "auto", a broad density takes a small share, so that a y far
    from every centre is unlikely and not all but impossible. With `bandwidth` and
    `alpha` given, the fit is the paper's.

    Parameters
    ----------
    bandwidth : float, array-like of shape (features + columns,) or "auto"
        The kernel's sigma on standardised columns: one number, or one for each column
        of X and then of y. "auto" chooses one per column by held-out likelihood.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's lambda.
    n_components : int, default=500
        The most kernel centres, drawn from the training rows.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Draws the centres and the held-out rows.
    verbose : bool, default=False
        Whether to show the progress of tuning.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (features + columns,)
    alpha_ : float

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import LSCDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (200, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 200)
    >>> LSCDE(random_state=0).fit(X, y).predict([[1.0], [-1.7]]).round()
    array([1., 3.])
    """

    _parameter_constraints = {
        "bandwidth": BANDWIDTH,
        "alpha": [AUTO, POSITIVE],
        "n_components": [COUNT],
    }

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        alpha: float | str = "auto",
        n_components: int = 500,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.alpha = alpha
        self.n_components = n_components
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(
            unskewed_features=is_auto(self.bandwidth),
            warped_target=is_auto(self.bandwidth),
        )

    def _bandwidths(self, data: Dataset) -> np.ndarray | None:
        """Return those of X's encoded columns and then y's, or None for "auto"."""
        value, d = self.bandwidth, data.Y.shape[1]
        if np.ndim(value) == 1 and len(value) == data.n_features + d:
            value = np.append(np.asarray(value)[data.sources], value[-d:])
        return column_bandwidths(value, "bandwidth", data.X.shape[1] + d)

    def _fit(self, data: Dataset) -> RatioModel:
        rng = check_random_state(self.random_state)
        m = min(self.n_components, len(data))
        check_memory(6 * m**2, f"LSCDE with {m} centres", "Use n_components=2000.")
        data, bandwidth = data[rng.permutation(len(data))], self._bandwidths(data)
        X, weights, support, p = data.X, data.weights, data.support, data.X.shape[1]
        Y = fitted_points(data, is_searching=bandwidth is None)
        alpha, background = self.alpha, None
        if bandwidth is None or is_auto(alpha):
            ranges = [
                feature_range(X, FIRST_BANDWIDTH),
                target_range(Y, FIRST_BANDWIDTH, support),
            ]
            if bandwidth is not None:
                ranges = [SearchRange.fixed(bandwidth)]
            alphas = _ALPHAS if is_auto(alpha) else np.array([alpha], float)
            folds = data.folds(rng, max(_TRAINING_ROWS, m), _HELD_OUT_ROWS)
            background = Background.of(Y, weights, support)
            validation = RatioValidation(X, Y, weights, folds, m, background)
            path_at = partial(RatioPath, validation)
            choice = best_choice(path_at, ranges, alphas, self.verbose)
            bandwidth, alpha = choice.bandwidths, alphas[choice.at]
            background = path_at(bandwidth).background(alpha)
        self.bandwidth_, self.alpha_ = bandwidth, float(alpha)
        widths = bandwidth[:p], np.minimum(bandwidth[p:], support.length)
        H, h = Basis(X[:m], Y[:m], *widths, support).sums(X, Y, weights)
        fitted = ratio_weights(H / weights.sum(), h / weights.sum(), self.alpha_)
        used = np.flatnonzero(fitted)
        basis = Basis(X[used], Y[used], *widths, support)
        return RatioModel(basis, fitted[used], background)
