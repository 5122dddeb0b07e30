"""A kernel density estimate of the y's whose x lies within epsilon."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_random_state

from .._data import row_labels
from .._persistence import saved
from ..base import (
    AUTO,
    BANDWIDTH,
    COUNT,
    POSITIVE,
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    SearchRange,
    best_bandwidths,
    column_bandwidths,
    is_auto,
    robust_mean,
    target_range,
)
from ..distributions import GaussianMixtures, Support

_TIE = 1 + 1e-7  # Rows this close in distance are in or out of a ball together.
_TUNING_ROWS, _TUNING_NEIGHBORS = 1000, 1000


@saved("NeighborModel")
@dataclass(frozen=True)
class NeighborModel:
    X: np.ndarray
    Y: np.ndarray
    epsilon: float
    min_neighbors: int
    bandwidth: np.ndarray
    support: Support

    @cached_property
    def tree(self) -> BallTree:
        return BallTree(self.X, leaf_size=10)

    @cached_property
    def nearest_tree(self) -> KDTree:
        """Slower than `tree` for a radius, but quicker for a number of neighbours."""
        return KDTree(self.X)

    @cached_property
    def floats_per_row(self) -> int:
        some = self.X[:: 1 + len(self.X) // 50]
        return 4 * (1 + self.Y.shape[1]) * max(map(len, self.neighbors(some)))

    def neighbors(self, X: np.ndarray) -> np.ndarray:
        """Return an array of training row numbers for each row."""
        balls = self.tree.query_radius(X, self.epsilon)
        few = np.fromiter(map(len, balls), int) < self.min_neighbors
        if few.any():
            radii = self.nearest_tree.query(X[few], self.min_neighbors)[0][:, -1]
            balls[few] = self.tree.query_radius(X[few], radii * _TIE)
        return balls

    def densities(self, X: np.ndarray) -> GaussianMixtures:
        balls = self.neighbors(X)
        sizes = np.fromiter(map(len, balls), int)
        used = np.arange(sizes.max()) < sizes[:, None]
        means = np.empty((*used.shape, self.Y.shape[1]))
        means[:] = self.Y[[ball[0] for ball in balls], None]
        means[used] = self.Y[np.concatenate(balls)]
        logs = np.where(used, 0.0, -np.inf)
        return GaussianMixtures(logs, means, self.bandwidth, self.support)


def folded_gaussian(
    A: np.ndarray, B: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    """Return the density at `A` of N(B, scale^2) folded into the support.

    `A` and `B` broadcast against each other, with the columns last.
    """
    A, B, density = support.fold(A), support.fold(B), np.ones(())
    for j, width in enumerate(scale):
        signs, shifts = support.column(j).images(8 * width)
        total = np.zeros(())
        for sign, shift in zip(signs[:, 0], shifts[:, 0], strict=True):
            squares = np.square((A[..., j] - (sign * B[..., j] + shift)) / width)
            total = total + np.exp(np.maximum(-0.5 * squares, -300.0 / len(scale)))
        density = density * total / (width * np.sqrt(2 * np.pi))
    return density


def other_neighbors(X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distances and numbers of the nearest others to some `rows`."""
    distances, index = KDTree(X).query(X[rows], min(len(X), _TUNING_NEIGHBORS))
    order = np.argsort(index == rows[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(index, order, 1)


def ball_sizes(
    distances: np.ndarray, epsilons: np.ndarray, minimums: np.ndarray
) -> np.ndarray:
    """Return how many of the sorted `distances` count, (rows, epsilons, minimums)."""
    last = np.minimum(minimums, distances.shape[1]) - 1
    radii = np.maximum(epsilons[:, None], distances[:, None, last] * _TIE)
    return np.array(
        [d.searchsorted(r, "right") for d, r in zip(distances, radii, strict=True)]
    )


@saved("EpsilonKDE")
class EpsilonKDE(ConditionalDensityEstimator):
    """A Gaussian kernel density estimate of the y's whose x lies within epsilon.

    A ball with fewer than `min_neighbors` training rows grows until it has that many,
    so no neighbourhood is empty and the log density is always finite. What is left at
    "auto" is chosen by leave-one-out likelihood.

    Parameters
    ----------
    epsilon : float or "auto", default="auto"
        The radius of the ball, in Euclidean distance on standardised features. Under
        "auto", far outliers do not count towards a feature's standard deviation.
    bandwidth : float, array-like of shape (columns,) or "auto", default="auto"
        The kernel's sigma on standardised y.
    min_neighbors : int or "auto", default="auto"
        The fewest rows in a ball. "auto" is tuned together with an "auto" `epsilon`,
        and is 1 beside a given one.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto" or None, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto" or None, default=None
        Values of y with a probability of their own, such as exact zeros.
    random_state : int, RandomState or None, default=None
        Draws the rows to leave out, when there are over 1,000.
    verbose : bool, default=False
        Whether to show the progress of tuning.

    Attributes
    ----------
    epsilon_ : float
    bandwidth_ : ndarray of shape (columns,)
    min_neighbors_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import EpsilonKDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (200, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(0, 0.3, 200)
    >>> EpsilonKDE().fit(X, y).predict([[0.2], [1.0]]).round()
    array([0., 1.])
    """

    _parameter_constraints = {
        "epsilon": [AUTO, POSITIVE],
        "bandwidth": BANDWIDTH,
        "min_neighbors": [AUTO, COUNT],
    }

    def __init__(
        self,
        *,
        epsilon: float | str = "auto",
        bandwidth: Any = "auto",
        min_neighbors: int | str = "auto",
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.epsilon = epsilon
        self.bandwidth = bandwidth
        self.min_neighbors = min_neighbors
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(is_auto(self.epsilon), is_auto(self.bandwidth))

    def _fit(self, data: Dataset) -> NeighborModel:
        X, Y, support = data.X, data.points(), data.support
        bandwidth = column_bandwidths(self.bandwidth, "bandwidth", Y.shape[1])
        minimums = np.array([1 if is_auto(self.min_neighbors) else self.min_neighbors])
        if bandwidth is None or is_auto(self.epsilon):
            chosen = self._tuned(X, Y, support, bandwidth, minimums)
        else:
            chosen = float(self.epsilon), int(minimums[0]), bandwidth
        self.epsilon_, minimum, self.bandwidth_ = chosen
        self.min_neighbors_ = min(minimum, len(X))
        return NeighborModel(
            X, Y, self.epsilon_, self.min_neighbors_, self.bandwidth_, support
        )

    def _tuned(
        self,
        X: np.ndarray,
        Y: np.ndarray,
        support: Support,
        bandwidth: np.ndarray | None,
        minimums: np.ndarray,
    ) -> tuple[float, int, np.ndarray]:
        distinct = np.unique(row_labels(np.hstack([X, Y])), return_index=True)[1]
        X, Y = X[distinct], Y[distinct]
        rng = check_random_state(self.random_state)
        rows = np.sort(rng.permutation(len(X))[:_TUNING_ROWS])
        distances, index = other_neighbors(X, rows)
        if is_auto(self.epsilon):
            # Irrational steps, which no distance on a lattice of features can equal.
            typical = np.median(distances, axis=0)  # The last may be an outlier's.
            top = 1.01 * min(typical[-1], 3 * np.quantile(typical, 0.9)) + 1e-3
            epsilons = top * np.exp(-np.arange(24) / 5)
            if is_auto(self.min_neighbors):
                minimums = np.array([4, 6, 10, 16, 25, 40, 64, 100])
        else:
            epsilons = np.array([self.epsilon], float)
        sizes = ball_sizes(distances, epsilons, minimums).reshape(len(rows), -1)

        def scores(bandwidth: np.ndarray) -> np.ndarray:
            scale = np.minimum(bandwidth, support.length)
            totals = folded_gaussian(Y[rows, None], Y[index], scale, support).cumsum(1)
            return robust_mean(
                np.log(np.take_along_axis(totals, sizes - 1, 1) / sizes).T
            )

        axis = (
            target_range(Y, 0.3, support)
            if bandwidth is None
            else SearchRange.fixed(bandwidth)
        )
        bandwidth = best_bandwidths(lambda b: scores(b).max(), [axis], self.verbose)
        i, j = divmod(int(scores(bandwidth).round(8).argmax()), len(minimums))
        return float(epsilons[i]), int(minimums[j]), bandwidth
