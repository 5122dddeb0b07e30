"""The held-out likelihood by which score-matching fits are tuned.

The score-matching loss is no guide: it cannot see a mode's weight, nor a density
that explodes where there are no rows. Here the normaliser is estimated on fixed
nodes, with the held-out point itself as one of them. That is the ranking objective
of Ma and Collins (2018): cheap, proper in any dimension, and bounded for a spike.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._linalg import log_sum_exp
from ..distributions import BaseMeasure, GaussianMixtures
from ._problem import Expansion, Problem

_OVERSAMPLING = 16
_DISTANCES = np.array([0.03, 0.06, 0.1])  # In standard deviations.
_TO_NATS = 50  # Makes shares at such distances vary about as log densities do.
_MAX_SCORING_NODES = 4096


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
        means = np.vstack([np.tile(Y[rows], (4, 1)), 0 * far])
        scales = np.vstack([near, far])
        near_rows = GaussianMixtures(np.zeros((1, len(means))), means, scales, support)
        half = count * (_OVERSAMPLING if d == 1 else 1) // 2
        draws = near_rows.draw(rng.random((1, half, 2 * d)))[0]
        points = np.vstack([draws, support.fold(measure.sample(half, rng))])
        if d == 1:  # Evenly spaced quantiles beat random points by far.
            ranks = np.linspace(0, 2 * half - 1, count + 1).astype(int)
            edges = np.sort(points[:, 0])[ranks]
            points = (edges[1:] + edges[:-1])[:, None] / 2
            return cls(near_rows, folded, points, np.log(np.diff(edges) + 1e-300))
        unweighted = cls(near_rows, folded, points, np.empty(0))
        return cls(near_rows, folded, points, unweighted.log_weights_at(points))

    def thinned(self) -> "Nodes":
        """Return no more nodes than scoring needs."""
        step = -(-len(self.points) // _MAX_SCORING_NODES)
        kept = slice(None, None, step)
        log_weights = self.log_weights[kept] + np.log(step)
        return replace(self, points=self.points[kept], log_weights=log_weights)

    def log_weights_at(self, Y: np.ndarray) -> np.ndarray:
        """Return the log weights that `Y` would have as nodes."""
        logs = np.logaddexp(self.near_rows.logpdf(Y[None])[0], self.measure.logpdf(Y))
        return -logs - np.log(len(self.points) / 2)


class ValidationScorer(Protocol):
    """Held-out `rows`, and where a fit must be evaluated to score them."""

    rows: Problem
    points: np.ndarray  # (rows * k, columns): k points for each row
    nodes: np.ndarray  # (nodes, columns), shared by the rows

    def scores(self, at_points: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
        """Return one score per row, from f. `at_nodes` is overwritten."""

    def base_scores(self) -> np.ndarray:
        """Return the scores of q0 alone."""


def scores_of(
    scorer: ValidationScorer, f: Expansion, x_values: np.ndarray | None
) -> np.ndarray:
    """Return the scores of f, whose centres have these `x_values` at the rows."""
    if x_values is None:
        return scorer.scores(f.values(scorer.points), f.values(scorer.nodes))
    own = np.einsum("nm,nm->n", x_values, f.terms(scorer.points))
    return scorer.scores(own, x_values @ f.terms(scorer.nodes).T)


class HeldOut:
    """Rows that are scored by their log density, each against all the nodes."""

    def __init__(self, rows: Problem, nodes: Nodes) -> None:
        self.rows, self.points, self.nodes = rows, rows.Y, nodes.points
        self._own_weights = nodes.log_weights_at(rows.Y)
        self._at_rows = rows.base.logpdf(rows.Y)
        self._at_nodes = rows.base.logpdf(nodes.points) + nodes.log_weights

    def scores(self, at_points: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
        own = at_points + self._at_rows
        at_nodes += self._at_nodes
        return own - np.logaddexp(log_sum_exp(at_nodes), own + self._own_weights)

    def base_scores(self) -> np.ndarray:
        return self.scores(np.zeros(len(self.rows)), np.zeros(len(self.nodes)))

    def gradients(
        self, at_points: np.ndarray, at_nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores, and their gradients in f at the points and the nodes."""
        scores = self.scores(at_points, at_nodes)
        log_totals = at_points + self._at_rows - scores
        shares = np.exp(np.maximum(at_nodes - log_totals[:, None], -200))
        return scores, shares.sum(1), -shares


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
        # A row and its two rivals are exchangeable draws about a hidden anchor.
        noise = rng.normal(size=(n, len(_DISTANCES), 3, d))
        offsets = (noise[:, :, 1:] - noise[:, :, :1]) * _DISTANCES[:, None, None]
        offsets = offsets.reshape(n, -1, d) * scale
        # The row itself, its rivals, and their mirror images, which cancel noise.
        offsets = np.hstack([np.zeros((n, 1, d)), offsets, -offsets])
        self.rows, self.nodes = rows, rows.Y[:1]
        self.points = (rows.Y[:, None] + offsets).reshape(-1, d)
        self._at_points = rows.base.logpdf(self.points)

    def scores(self, at_points: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
        logs = (at_points + self._at_points).reshape(len(self.rows), -1)
        margins = logs[:, 1:] - logs[:, :1]
        rivals = np.logaddexp(margins[:, ::2], margins[:, 1::2])
        return -_TO_NATS * np.logaddexp(0, rivals).mean(1)

    def base_scores(self) -> np.ndarray:
        return self.scores(np.zeros(len(self.points)), np.zeros(1))
