"""The density of rows that are unlike the training rows.

It is a mixture of *options*: the stack's own density, y's marginal, a forest that
ignores what is new, and normal errors about that forest and about the stack's location.
The weights depend on the way in which a row differs, and on how much.
"""

from dataclasses import dataclass

import numpy as np

from .._learners import Forest, Mixtures
from .._persistence import saved
from ._far_folds import CLUSTERS, LEVELS, N_BLIND_TREES
from ._novelty import Distances, Novelty, remoteness

#: Of a kernel estimate, in its values' deviations. Saved models depend on it.
BANDWIDTH = 0.15


@saved("FarOptions")
@dataclass(frozen=True)
class Options:
    """The options other than the stack, as Gaussians.

    `blurs` are the normal errors' deviations at the remoteness `unit`, beside the
    noise. They grow with its root, as a random walk's do, up to `farthest`.
    """

    blurs: np.ndarray
    unit: float
    farthest: float

    def __call__(
        self,
        marginal: np.ndarray,
        noise: float,
        centre: np.ndarray,
        blind: np.ndarray,
        far: np.ndarray,
    ) -> tuple[Mixtures, np.ndarray]:
        """Return the Gaussians at the remoteness `far`, and each one's option."""
        n, n_trees = blind.shape
        growth = np.minimum(far, self.farthest)[:, None] / self.unit
        normal = np.log(noise**2 + self.blurs**2 * growth) / 2
        spread = 0.1 * blind.var(1, keepdims=True) + (BANDWIDTH * self.blurs[-1]) ** 2
        parts: list[tuple] = [
            tuple(marginal),
            (-np.log(n_trees), blind, np.log(spread) / 2),
            (0.0, blind.mean(1, keepdims=True), normal),
            (0.0, centre[:, None], normal),
        ]
        blocks = [np.broadcast_arrays(*part, np.empty((n, 1)))[:3] for part in parts]
        normals = 3 + np.arange(2 * len(self.blurs))
        option = np.r_[[1] * marginal.shape[1], [2] * n_trees, normals]
        return Mixtures(*np.concatenate(blocks, axis=2)), option


@saved("FarWay")
@dataclass(frozen=True)
class Way:
    """For rows that differ in one way: the options' `weights` at some remotenesses."""

    knots: np.ndarray
    weights: np.ndarray  # (knots, options), with the stack first.
    blind: Forest

    def __call__(self, far: np.ndarray) -> np.ndarray:
        at, knots = np.sqrt(far), np.sqrt(self.knots)
        return np.column_stack([np.interp(at, knots, w) for w in self.weights.T])


@saved("Far")
@dataclass(frozen=True)
class Far:
    """`ways` are as in `_far_folds`; None is for a column without folds of its own."""

    novelty: Novelty
    ways: dict[int | None, Way]
    options: Options
    marginal: np.ndarray  # Log weights, means and log scales, (3, components).
    noise: float

    def tried_levels(self, raw: np.ndarray) -> dict[int, np.ndarray]:
        """Return the rows with a new level, by the column that had folds of levels.

        As on those folds, such a row gets the average level's codes.
        """
        j = self.novelty.main_category
        if j is None or LEVELS not in self.ways:
            return {}
        return {
            j: ~(np.isin(raw[:, j], self.novelty.levels[j][1]) | np.isnan(raw[:, j]))
        }

    def _way(self, name: int) -> Way:
        """Return the way of this name, or else the most similar one."""
        names = name, None if name >= 0 else CLUSTERS, *self.ways
        return next(self.ways[each] for each in names if each in self.ways)

    def _greatest(self, distances: Distances) -> np.ndarray:
        """Return the way in which each row differs most."""
        whole, beyond, unseen = map(np.square, distances)
        between = whole - unseen - beyond.sum(1) - self.novelty.reach**2
        return np.column_stack([between, unseen, beyond]).argmax(1) + CLUSTERS

    def __call__(
        self,
        X: np.ndarray,
        raw: np.ndarray,
        U: np.ndarray,
        centre: np.ndarray,
        trust: np.ndarray,
    ) -> tuple[np.ndarray, Mixtures] | None:
        """Return the stack's weight and the other options, unless no row is far.

        `U` is the nearest point of the box, `centre` the stack's location there, and
        `trust` a factor on its weight. No trend has been added yet.
        """
        distances = self.novelty(X, raw)
        far = remoteness(distances, self.novelty.reach)
        if not far.any():
            return None
        names, blind = self._greatest(distances), np.empty((len(X), N_BLIND_TREES))
        weights = np.empty((len(X), 3 + 2 * len(self.options.blurs)))
        for name in np.unique(names).tolist():
            rows, way = names == name, self._way(name)
            weights[rows] = way(far[rows])
            blind[rows] = way.blind.predict_per_tree(U[rows])
        trust = np.where(far > 0, trust, 1)
        centre = trust * centre + (1 - trust) * blind.mean(1)
        weights[:, 2] += (1 - trust) * weights[:, 0]
        mixtures, option = self.options(self.marginal, self.noise, centre, blind, far)
        logs = mixtures.log_weights + np.log(weights[:, option] + 1e-200)
        return trust * weights[:, 0].clip(0, 1), mixtures._replace(log_weights=logs)
