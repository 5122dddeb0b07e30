"""Least-squares conditional density estimation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._kernels import Kernel
from .._linalg import RidgePath
from .._persistence import saved
from .._runtime import check_memory, sums_over_blocks
from ..base import (
    AUTO,
    BANDWIDTH,
    COUNT,
    POSITIVE,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    best_bandwidths,
    column_bandwidths,
    feature_range,
    is_auto,
    robust_mean,
    target_range,
)
from ..distributions import GaussianMixtures, Support

_ALPHAS = np.logspace(1, -7, 17)
_X_FLOOR = 1e-12  # So that a row far from all centres is not left to the nearest.
_Y_FLOOR = 1e-130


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

    def y_density(self, Y: np.ndarray, widening: float = 1.0) -> np.ndarray:
        """Return the kernel of y divided by its integral, (rows, centres)."""
        scale, support = widening * self.y_bandwidth, self.support
        Y, centres = support.fold(Y), support.fold(self.y_centres)
        total = np.full((len(Y), len(centres)), _Y_FLOOR)
        for signs, shifts in zip(*support.images(8 * scale), strict=True):
            total += Kernel("gaussian", scale)(Y, signs * centres + shifts)
        total /= np.prod(np.sqrt(2 * np.pi) * scale)
        return total


def ratio_weights(
    basis: Basis, X: np.ndarray, Y: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Return max(0, (H + alpha I)^-1 h) for each alpha, (centres, alphas)."""
    m = len(basis.x_centres)

    def sums(block: slice) -> tuple[np.ndarray, np.ndarray]:
        K = basis.x_kernel(X[block])
        return K.T @ K, np.einsum("nm,nm->m", K, basis.y_density(Y[block]))

    H, h = sums_over_blocks(sums, len(X), 2 * m, m**2)
    # Two kernels of y integrate to one that is wider by the root of two.
    integral = np.prod(np.sqrt(2 * np.pi) * basis.y_bandwidth)
    H *= integral**2 * basis.y_density(basis.y_centres, np.sqrt(2)) / len(X)
    h *= integral / len(X)
    if len(alphas) == 1 and alphas[0] > 1e-10 * np.trace(H):
        return np.linalg.solve(H + alphas[0] * np.eye(m), h[:, None]).clip(0)
    return RidgePath(H).solve(h, alphas).clip(0)


def path_log_densities(
    basis: Basis, weights: np.ndarray, X: np.ndarray, Y: np.ndarray
) -> np.ndarray:
    """Return log p(y | x), (alphas, rows), for `weights` (centres, alphas)."""
    K = basis.x_kernel(X)
    return np.log((K * basis.y_density(Y)) @ weights / (K @ weights)).T


@saved("RatioModel")
@dataclass(frozen=True)
class RatioModel:
    basis: Basis
    weights: np.ndarray

    @property
    def floats_per_row(self) -> int:
        return 8 * len(self.weights)

    def densities(self, X: np.ndarray) -> GaussianMixtures:
        basis = self.basis
        logs = np.log(basis.x_kernel(X)) + np.log(self.weights)
        return GaussianMixtures(logs, basis.y_centres, basis.y_bandwidth, basis.support)


@saved("LSCDE")
class LSCDE(ConditionalDensityEstimator):
    """Least-squares conditional density estimation (Sugiyama et al. 2010).

    The ratio p(x, y) / p(x) is fitted by ridge regression on Gaussian kernels at
    training rows. Negative weights are set to zero and the result is normalised in
    closed form. Over seven bandwidths from every centre, they all count alike, and the
    density no longer depends on x.

    Parameters
    ----------
    bandwidth : float, array-like of shape (features + columns,) or "auto"
        The kernel's sigma on standardised columns: one number, or one for each column
        of X and then of y. "auto" chooses one a column by held-out likelihood.
    alpha : float or "auto", default="auto"
        The ridge penalty, the paper's lambda.
    n_components : int, default=500
        The most kernel centres, drawn from the training rows.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto" or None, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto" or None, default=None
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
        return Needs(is_auto(self.bandwidth), is_auto(self.bandwidth))

    def _fit(self, data: Dataset) -> RatioModel:
        X, Y, support = data.X, data.points(), data.support
        rng, p = check_random_state(self.random_state), X.shape[1]
        m = min(self.n_components, len(X))
        check_memory(6 * m**2, f"LSCDE with {m} centres", "Use n_components=2000.")
        table = np.hstack([X, Y])
        bandwidth = column_bandwidths(self.bandwidth, "bandwidth", table.shape[1])
        alphas = _ALPHAS if is_auto(self.alpha) else np.array([self.alpha], float)
        order = rng.permutation(len(X))
        folds = data.folds(rng, max(4000, m), max_held_out=1500)

        def basis_at(rows: np.ndarray, bandwidth: np.ndarray) -> Basis:
            of_y = np.minimum(bandwidth[p:], support.length)
            return Basis(X[rows[:m]], Y[rows[:m]], bandwidth[:p], of_y, support)

        def scores(bandwidth: np.ndarray) -> np.ndarray:
            logs = []
            for train, test in folds:
                basis = basis_at(train, bandwidth)
                weights = ratio_weights(basis, X[train], Y[train], alphas)
                logs.append(path_log_densities(basis, weights, X[test], Y[test]))
            return robust_mean(np.hstack(logs))

        if bandwidth is None:
            ranges = [feature_range(X, 0.3), target_range(Y, 0.3, support)]
            bandwidth = best_bandwidths(lambda b: scores(b).max(), ranges, self.verbose)
        self.bandwidth_ = bandwidth
        self.alpha_ = alphas[scores(self.bandwidth_).argmax() if len(alphas) > 1 else 0]
        basis = basis_at(order, self.bandwidth_)
        weights = ratio_weights(basis, X, Y, np.array([self.alpha_]))[:, 0]
        used = weights > 0
        return RatioModel(basis_at(order[:m][used], self.bandwidth_), weights[used])
