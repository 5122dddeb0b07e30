"""A kernel density estimate of the y's whose x lies within epsilon."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._persistence import saved
from .._runtime import parallel_map, row_blocks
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
from ._folded import folded_gaussian
from ._neighbors import NeighborModel, ball_sizes, nearest_others

_TUNING_ROWS = 1000  # The most rows left out, and the most neighbours of each.
# Narrower kernels have noisier scores, so the best on the grid is more optimistic. This
# is the penalty on the total log-likelihood for each factor of e. Tuned on mcycle.
_NARROWING_PENALTY = 3.0
_MINIMUMS = np.array([4, 6, 10, 16, 25, 40, 64, 100])
# Irrational steps, which no distance on a lattice of features can equal.
_EPSILON_STEPS = np.exp(-np.arange(24) / 5)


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
