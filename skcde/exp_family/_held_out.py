"""The held-out likelihood by which score-matching fits are tuned.

The score-matching loss is no guide: it cannot see a mode's weight, nor a density
that explodes where there are no rows. Here the normaliser is estimated on fixed
nodes, with the held-out point itself as one of them. That is the ranking objective
of Ma and Collins (2018): cheap, proper in any dimension, and bounded for a spike.
"""

from dataclasses import dataclass

import numpy as np

from .._linalg import log_sum_exp
from ..distributions import GaussianMixtures, Support
from ._base_measure import BaseMeasure
from ._expansion import Expansion
from ._problem import Problem

_OVERSAMPLING = 16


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
        Y: np.ndarray,
        measure: BaseMeasure,
        support: Support,
        count: int,
        rng: np.random.RandomState,
    ) -> "Nodes":
        """Draw half from `measure` and half near rows, the most isolated among them."""
        d = Y.shape[1]
        folded = measure.folded(support)
        some = rng.permutation(len(Y))[:20_000]
        lonely = some[np.argsort(folded.logpdf(Y[some]))[:8]]
        rows = np.concatenate([some[:128], lonely, Y.argmin(0), Y.argmax(0)])
        spread = np.linalg.norm(measure.roots, axis=2).max(0)
        scales = np.array([0.1, 0.1, 0.3, 1.0]).repeat(len(rows))[:, None] * spread
        means = np.tile(Y[rows], (4, 1))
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

    def log_weights_at(self, Y: np.ndarray) -> np.ndarray:
        """Return the log weights that `Y` would have as nodes."""
        logs = np.logaddexp(self.near_rows.logpdf(Y[None])[0], self.measure.logpdf(Y))
        return -logs - np.log(len(self.points) / 2)


class HeldOut:
    """Rows to score fits on."""

    def __init__(self, rows: Problem, nodes: Nodes) -> None:
        self.rows, self.nodes = rows, nodes.points
        self._own_weights = nodes.log_weights_at(rows.Y)
        self._at_rows = [base.logpdf(rows.Y) for base in rows.bases]
        self._at_nodes = [
            b.logpdf(nodes.points) + nodes.log_weights for b in rows.bases
        ]

    def weights(self, centres: Problem) -> np.ndarray | None:
        """Return the kernel of x between these rows and a solver's centres."""
        return centres.x_kernel(self.rows.X, centres.X) if centres.X.shape[1] else None

    def log_densities(
        self, f: Expansion, base: int, weights: np.ndarray | None
    ) -> np.ndarray:
        if weights is None:
            own, others = f.values(self.rows.Y), f.values(self.nodes)
        else:
            own = np.einsum("nm,nm->n", weights, f.terms(self.rows.Y))
            others = weights @ f.terms(self.nodes).T
        own += self._at_rows[base]
        others += self._at_nodes[base]
        return own - np.logaddexp(log_sum_exp(others), own + self._own_weights)
