"""The held-out likelihood by which score-matching fits are tuned.

The score-matching loss is no guide: it cannot see a mode's weight, nor a density
that explodes where there are no rows. Here the normaliser is estimated on fixed
nodes, with the held-out point itself as one of them. That is the ranking objective
of Ma and Collins (2018): cheap, proper in any dimension, and bounded for a spike.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._linalg import log_sum_exp
from ..distributions import GaussianMixtures
from ._base_measure import BaseMeasure
from ._expansion import Expansion
from ._problem import Problem

_OVERSAMPLING = 16
_DISTANCES = np.array([0.03, 0.06, 0.1])  # In standard deviations.
_TO_NATS = 50  # Makes shares at such distances vary about as log densities do.
_MOST_FOR_SCORING = 4096


@dataclass(frozen=True)
class Nodes:
    """Points spread over and around the data, and their weights as a quadrature."""

    near_rows: GaussianMixtures
    measure: BaseMeasure
    points: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def around(
        cls,
        problem: Problem,
        measure: BaseMeasure,
        for_fitting: bool,
        rng: np.random.RandomState,
    ) -> "Nodes":
        """Draw half from `measure` and half near rows, the most isolated among them."""
        Y, support, d = problem.Y, problem.support, problem.Y.shape[1]
        count = 384 if d == 1 else 1024 if problem.X.shape[1] else 4096
        if for_fitting:
            count = 1024 if d == 1 else int(np.clip(16 * len(Y), 1024, 16384))
        folded = measure.folded(support)
        some = rng.permutation(len(Y))[:20_000]
        isolated = some[np.argsort(folded.logpdf(Y[some]))[:8]]
        rows = np.concatenate([some[:128], isolated, Y.argmin(0), Y.argmax(0)])
        spread = np.linalg.norm(measure.roots, axis=2).max(0)
        near = np.array([0.1, 0.1, 0.3, 1.0]).repeat(len(rows))[:, None] * spread
        # A wide kernel can make the density explode far beyond the rows.
        far = np.geomspace(2, 40, len(rows) // 2)[:, None] * np.ones(d)
        means, scales = (
            np.vstack([np.tile(Y[rows], (4, 1)), 0 * far]),
            np.vstack([near, far]),
        )
        near_rows = GaussianMixtures(np.zeros((1, len(means))), means, scales, support)
        half = count * (_OVERSAMPLING if d == 1 else 1) // 2
        draws = near_rows.draw(rng.random((1, half, 2 * d)))[0]
        points = np.vstack([draws, support.fold(measure.sample(half, rng))])
        if d == 1:  # Evenly spaced quantiles beat random points by far.
            edges = np.sort(points[:, 0])[
                np.linspace(0, 2 * half - 1, count + 1).astype(int)
            ]
            points = (edges[1:] + edges[:-1])[:, None] / 2
            return cls(near_rows, folded, points, np.log(np.diff(edges) + 1e-300))
        unweighted = cls(near_rows, folded, points, np.empty(0))
        return cls(near_rows, folded, points, unweighted.log_weights_at(points))

    def thinned(self) -> "Nodes":
        """Return no more nodes than scoring needs."""
        step = -(-len(self.points) // _MOST_FOR_SCORING)
        log_weights = self.log_weights[::step] + np.log(step)
        return replace(self, points=self.points[::step], log_weights=log_weights)

    def log_weights_at(self, Y: np.ndarray) -> np.ndarray:
        """Return the log weights that `Y` would have as nodes."""
        logs = np.logaddexp(self.near_rows.logpdf(Y[None])[0], self.measure.logpdf(Y))
        return -logs - np.log(len(self.points) / 2)


class HeldOut:
    """Rows to score fits on, each against all the nodes."""

    def __init__(self, rows: Problem, nodes: Nodes) -> None:
        self.rows, self.nodes = rows, nodes.points
        self._own_weights = nodes.log_weights_at(rows.Y)
        self._at_rows = rows.base.logpdf(rows.Y)
        self._at_nodes = rows.base.logpdf(nodes.points) + nodes.log_weights

    def __len__(self) -> int:
        return len(self.rows)

    def _normalised(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        return own - np.logaddexp(log_sum_exp(others), own + self._own_weights)

    def base_log_densities(self) -> np.ndarray:
        return self._normalised(self._at_rows, self._at_nodes)

    def scorer(self, centres: Problem) -> Callable[[Expansion], np.ndarray]:
        """Return the map from f on these centres to the rows' log densities."""
        weights = centres.weights(self.rows.X)

        def log_densities(f: Expansion) -> np.ndarray:
            if weights is None:
                own, others = f.values(self.rows.Y), f.values(self.nodes)
            else:
                own = np.einsum("nm,nm->n", weights, f.terms(self.rows.Y))
                others = weights @ f.terms(self.nodes).T
            others += self._at_nodes
            return self._normalised(own + self._at_rows, others)

        return log_densities


class HeldOutNearby:
    """Rows to score fits of p(y) on, each against points close to it.

    This sees the shape of the density and not the weights of its modes, so it suits
    a fit that will be reweighted. It is a bounded relative of the score-matching loss
    (Ceylan and Gutmann 2018).
    """

    def __init__(
        self, rows: Problem, scale: np.ndarray, rng: np.random.RandomState
    ) -> None:
        n, d = rows.Y.shape
        # A row and its rivals are exchangeable draws about a hidden anchor.
        noise = rng.normal(size=(n, len(_DISTANCES), 3, d))
        offsets = (noise - noise[:, :, :1]) * _DISTANCES[:, None, None] * scale
        offsets = np.stack([offsets, -offsets], axis=1)  # Mirrored, to cancel noise.
        self._shape = offsets.shape[:-1]
        self._points = (rows.Y[:, None, None, None] + offsets).reshape(-1, d)
        self._at_points = rows.base.logpdf(self._points)

    def __len__(self) -> int:
        return self._shape[0]

    def _log_shares(self, f: Expansion) -> np.ndarray:
        logs = (f.values(self._points) + self._at_points).reshape(self._shape)
        return _TO_NATS * (logs[..., 0] - log_sum_exp(logs)).mean((1, 2))

    def scorer(self, centres: Problem) -> Callable[[Expansion], np.ndarray]:
        return self._log_shares
