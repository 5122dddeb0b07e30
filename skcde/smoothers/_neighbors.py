"""The training rows in a ball about x, and the kernel estimate that they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree

from .._kernels import squared_distances
from .._persistence import saved
from .._runtime import block_floats, parallel_map, row_blocks
from ..base import Background
from ..distributions import Densities, GaussianMixtures, InBlocks, Support

_TIE = 1 + 1e-7  # Rows this close in distance are in or out of a ball together.
_MAX_TREE_COLUMNS = 7  # With more, a tree is slower than measuring every distance.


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
