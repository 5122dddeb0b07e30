"""A kernel density estimate of the y's whose x lies within epsilon."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_random_state

from .._kernels import squared_distances
from .._persistence import saved
from .._runtime import block_floats, parallel_map, row_blocks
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
    best_bandwidths,
    column_bandwidths,
    fitted_points,
    is_auto,
    robust_mean,
    target_range,
)
from ..distributions import Densities, GaussianMixtures, InBlocks, Support
from ._folded import folded_gaussian

_TIE = 1 + 1e-7  # Rows this close in distance are in or out of a ball together.
_MAX_TREE_COLUMNS = 7  # With more, a tree is slower than measuring every distance.

_TUNING_ROWS = 1000  # The most rows left out, and the most neighbours of each.
# Narrower kernels have noisier scores, so the best on the grid is more optimistic. This
# is the penalty on the total log-likelihood for each factor of e. Tuned on mcycle.
_NARROWING_PENALTY = 3.0
_MINIMUMS = np.array([4, 6, 10, 16, 25, 40, 64, 100])
# Irrational steps, which no distance on a lattice of features can equal.
_EPSILON_STEPS = np.exp(-np.arange(24) / 5)


def nearest_others(
    X: np.ndarray, rows: np.ndarray, groups: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distances and numbers of the rows nearest to some `rows`.

    A row's own group is at an infinite distance. Ties go to the earlier row.
    """
    groups = np.arange(len(X)) if groups is None else groups
    count, columns = min(count, len(X) - 1), np.asfortranarray(X)

    def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
        squares = np.empty((len(rows[block]), count))
        index = np.empty(squares.shape, np.intp)
        table = squared_distances(X[rows[block]], columns)
        for i, (own, line) in enumerate(zip(rows[block], table, strict=True)):
            line[groups == groups[own]] = np.inf
            limit = np.partition(line, count - 1)[count - 1]
            near = np.flatnonzero(line <= limit)
            index[i] = near[np.argsort(line[near], kind="stable")[:count]]
            squares[i] = line[index[i]]
        return np.sqrt(squares), index

    parts = parallel_map(of_block, row_blocks(len(rows), 8 * len(X)))
    distances, index = map(np.vstack, zip(*parts, strict=True))
    return distances, index


def ball_sizes(
    distances: np.ndarray, epsilons: np.ndarray, minimums: np.ndarray
) -> np.ndarray:
    """Return how many of the sorted `distances` count, (rows, epsilons, minimums)."""
    last = np.minimum(minimums, np.isfinite(distances).sum(1, keepdims=True)) - 1
    least = np.take_along_axis(distances, last, 1) * _TIE
    radii = np.maximum(epsilons[:, None], least[:, None])
    return np.array(
        [d.searchsorted(r, "right") for d, r in zip(distances, radii, strict=True)]
    )


@saved("NeighborModel")
@dataclass(frozen=True)
class NeighborModel:
    X: np.ndarray
    Y: np.ndarray
    epsilon: float
    min_neighbors: int
    bandwidth: np.ndarray
    support: Support
    weights: np.ndarray | None = None
    background: Background | None = None

    @cached_property
    def tree(self) -> BallTree:
        return BallTree(self.X, leaf_size=10)

    @cached_property
    def nearest_tree(self) -> KDTree:
        """Slower than `tree` for a radius, but quicker for a number of neighbours."""
        return KDTree(self.X)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.asfortranarray(self.X)

    @cached_property
    def floats_per_row(self) -> int:
        some = self.X[:: 1 + len(self.X) // 50]
        return self._floats(max(map(len, self.neighbors(some))))

    def _floats(self, ball_sizes: Any) -> Any:
        return 4 * (1 + self.Y.shape[1]) * (ball_sizes + 8)

    def _balls_by_tree(self, X: np.ndarray) -> list[np.ndarray]:
        balls = self.tree.query_radius(X, self.epsilon)
        few = np.fromiter(map(len, balls), int) < self.min_neighbors
        if few.any():
            radii = self.nearest_tree.query(X[few], self.min_neighbors)[0][:, -1]
            balls[few] = self.tree.query_radius(X[few], radii * _TIE)
        return list(balls)

    def _balls_by_distances(self, X: np.ndarray) -> list[np.ndarray]:
        balls, k = [], self.min_neighbors
        for squares in squared_distances(X, self._columns):
            ball = np.flatnonzero(squares <= self.epsilon**2)
            if len(ball) < k:
                limit = np.partition(squares, k - 1)[k - 1] * _TIE**2
                ball = np.flatnonzero(squares <= limit)
            balls.append(ball)
        return balls

    def neighbors(self, X: np.ndarray) -> list[np.ndarray]:
        """Return an array of training row numbers for each row."""
        if X.shape[1] <= _MAX_TREE_COLUMNS:
            return self._balls_by_tree(X)
        blocks = row_blocks(len(X), 4 * len(self.X))
        parts = parallel_map(lambda block: self._balls_by_distances(X[block]), blocks)
        return [ball for part in parts for ball in part]

    def densities(self, X: np.ndarray) -> Densities:
        """Return the rows' mixtures, built lazily if some ball is unusually large."""
        balls: list[np.ndarray] = []
        sizes = np.zeros(len(X), int)
        for block in row_blocks(len(X), len(self.X) / 2):  # A ball may hold every row.
            some = self.neighbors(X[block])
            sizes[block] = list(map(len, some))
            if self._floats(sizes.max()) * len(X) <= 2 * block_floats():
                balls += some
        if len(balls) == len(X):
            return self._mixtures(balls)
        return InBlocks(
            lambda rows: self._mixtures(self.neighbors(X[rows])),
            self._floats(sizes),
            self.support,
        )

    def _mixtures(self, balls: list[np.ndarray]) -> GaussianMixtures:
        sizes, index = np.fromiter(map(len, balls), int), np.concatenate(balls)
        used = np.arange(sizes.max()) < sizes[:, None]
        means = np.empty((*used.shape, self.Y.shape[1]))
        means[:] = self.Y[[ball[0] for ball in balls], None]
        means[used] = self.Y[index]
        weights = np.zeros(used.shape)
        weights[used] = 1.0 if self.weights is None else self.weights[index]
        if self.background is not None:
            return self.background.added_to(weights, means, self.bandwidth)
        with np.errstate(divide="ignore"):
            logs = np.log(weights)
        return GaussianMixtures(logs, means, self.bandwidth, self.support)


def candidate_epsilons(distances: np.ndarray) -> np.ndarray:
    """Return the radii to try, given each row's sorted distances to its neighbours."""
    typical = np.median(distances, axis=0)
    typical = typical[np.isfinite(typical)]  # The last may be an outlier's.
    top = min(typical[-1], 3 * np.quantile(typical, 0.9))
    return (1.01 * top + 1e-3) * _EPSILON_STEPS


class LeaveOneOut:
    """Scores of some rows, from balls of several sizes among their neighbours.

    `neighbors` is (rows, k), nearest first, and `sizes` is (rows, settings).
    """

    def __init__(
        self,
        Y: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        neighbors: np.ndarray,
        sizes: np.ndarray,
        background: Background,
    ) -> None:
        self.Y, self.row_weights, self.background = Y[rows], weights[rows], background
        self.centres = Y[neighbors]
        self.weights = weights[neighbors]
        self.last = sizes - 1
        self.totals = np.take_along_axis(self.weights.cumsum(1), self.last, 1)
        self.background_logs = background.logpdf(self.Y)

    def best(self, bandwidth: np.ndarray) -> tuple[float, int, Background]:
        """Return the best setting's score and position, and its background."""
        support = self.background.support
        scale = np.minimum(bandwidth, support.length)

        def of_rows(block: slice) -> np.ndarray:
            terms = folded_gaussian(self.Y[block], self.centres[block], scale, support)
            terms *= self.weights[block]
            sums = np.take_along_axis(terms.cumsum(1), self.last[block], 1)
            return np.log(sums / self.totals[block])

        blocks = row_blocks(len(self.Y), 16 * self.centres[0].size)
        logs, own = np.vstack(parallel_map(of_rows, blocks)).T, self.background_logs

        def scores(background: Background) -> np.ndarray:
            return robust_mean(background.mixed(logs, own), self.row_weights).round(8)

        at = scores(self.background).argmax()
        background = self.background.fitted(logs[at], own, self.row_weights)
        final = scores(background)
        return float(final.max()), int(final.argmax()), background

    def score(self, bandwidth: np.ndarray) -> float:
        """Return the best setting's score, less a narrow bandwidth's optimism."""
        optimism = -_NARROWING_PENALTY * np.log(bandwidth).sum() / len(self.Y)
        return self.best(bandwidth)[0] - optimism


@saved("EpsilonKDE")
class EpsilonKDE(ConditionalDensityEstimator):
    """A Gaussian kernel density estimate of the y's whose x lies within epsilon.

    A ball with fewer than `min_neighbors` training rows grows until it has that many,
    so no neighbourhood is empty and the log density is always finite. What is left at
    "auto" is chosen by leave-one-out likelihood, which leaves out a row's whole group.

    If `epsilon` or `bandwidth` is left at "auto", a broad density takes a small share,
    so that a y far from all its neighbours is unlikely and not all but impossible.

    Parameters
    ----------
    epsilon : float or "auto", default="auto"
        The radius of the ball, in Euclidean distance on standardised features. Under
        "auto", skewed features are evened out and far outliers are drawn in.
    bandwidth : float, array-like of shape (columns,) or "auto", default="auto"
        The kernel's sigma on standardised y.
    min_neighbors : int or "auto", default="auto"
        The fewest rows in a ball. "auto" is tuned together with an "auto" `epsilon`,
        and is 1 beside a given one.
    support : (low, high), a list of such pairs, or None, default=None
        The bounds of y; either may be infinite.
    periodic : bool or list of bool, default=False
        Whether y is an angle. The period is `support`, or else (-pi, pi).
    resolution : float, "auto", None or list of them, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto", None or list of them, default=None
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
        return Needs(
            unskewed_features=is_auto(self.epsilon),
            warped_target=is_auto(self.bandwidth),
        )

    def _fit(self, data: Dataset) -> NeighborModel:
        X, weights, groups, support = data.X, data.weights, data.groups, data.support
        Y = fitted_points(data, is_searching=is_auto(self.bandwidth))
        bandwidth = column_bandwidths(self.bandwidth, "bandwidth", Y.shape[1])
        minimum = 1 if is_auto(self.min_neighbors) else int(self.min_neighbors)
        epsilon, background = self.epsilon, None
        if bandwidth is None or is_auto(epsilon):
            rng = check_random_state(self.random_state)
            rows = np.sort(rng.permutation(len(X))[:_TUNING_ROWS])
            distances, neighbors = nearest_others(X, rows, groups, _TUNING_ROWS)
            epsilons, minimums = np.array([epsilon]), np.array([minimum])
            if is_auto(epsilon):
                epsilons = candidate_epsilons(distances)
                minimums = _MINIMUMS if is_auto(self.min_neighbors) else minimums
            sizes = ball_sizes(distances, epsilons, minimums).reshape(len(rows), -1)
            background = Background.of(Y, weights, support)
            scorer = LeaveOneOut(Y, weights, rows, neighbors, sizes, background)
            if bandwidth is None:
                ranges = [target_range(Y, FIRST_BANDWIDTH, support)]
                bandwidth = best_bandwidths(scorer.score, ranges, self.verbose)
            _, at, background = scorer.best(bandwidth)
            i, j = divmod(at, len(minimums))
            epsilon, minimum = epsilons[i], int(minimums[j])
        self.epsilon_, self.bandwidth_ = float(epsilon), bandwidth
        self.min_neighbors_ = min(minimum, len(X))
        ball = self.epsilon_, self.min_neighbors_
        return NeighborModel(X, Y, *ball, bandwidth, support, weights, background)
