"""The tilt of a base measure, by penalised maximum likelihood.

    log p(z | x) = log q0(z) + w(x) . basis(z) - log Z(x)
    w(x) = features(x) W + sum_k a_k tree_tilt_k(x),    a >= 0

The penalty is (alpha |W|^2 + |a|^2) / 2, on the summed log-likelihood. Unlike score
matching, it sees how much mass lies on each side of a gap. The likelihood of a step or
of a censored value is the mass of its interval.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data import Folds, Responses
from .._learners import (
    Budget,
    Noise,
    NystromFeatures,
    intraclass_correlation,
    inverse_root,
    learned_metric,
    principal_axes,
)
from .._members import TREE_HANDICAP
from .._persistence import saved
from .._runtime import parallel_map
from ..distributions import Densities, Support
from ._base_measure import fit_base_measure
from ._basis import Basis
from ._descent import minimise
from ._mesh import fitted_edges

# These constants were tuned on the tables of doc/accuracy.rst.
_BUDGET, _N_CENTRES = Budget(2500, 60, 10, 10), 250
_METRIC_TERMS = 4  # The metric is learned by regressing this many smoothest terms.
_ALPHAS = 4.0 ** np.arange(4, -5, -1)
# Held-out nats, in all, by which a weaker penalty must win, and any tilt over none.
# The second is larger because the metric has seen the held-out rows.
_MARGIN, _FIRST_MARGIN = 1.0, 3.0
# Below `_WEAK_ALPHA`, the search ends when it is `_GIVE_UP` nats per row off its best.
_WEAK_ALPHA, _GIVE_UP = 10.0, 0.002
_MAX_STEPS, _TOLERANCE = 40, 1e-4  # The latter in nats per row.
# On so few rows and columns, the trees must beat a tilt without them.
_FEW_ROWS, _FEW_COLUMNS = 3000, 3
_MESH_ROWS = 100
_LEAST_LOG = -40.0  # Keeps single precision clear of subnormal numbers.


class Weights(NamedTuple):
    W: np.ndarray
    a: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Rows' uncorrelated `features`, `tree_tilts`, `weights`, and what is known of z.

    That is the basis at z, (rows, terms), if all `are_exact`. Otherwise it is the
    base measure's share of each cell within a row's interval, (rows, cells).
    """

    are_exact: bool
    on_cells: np.ndarray
    masses: np.ndarray
    features: np.ndarray
    tree_tilts: np.ndarray
    weights: np.ndarray
    targets: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Problem":
        return replace(
            self,
            features=self.features[rows],
            tree_tilts=self.tree_tilts[:, rows],
            weights=self.weights[rows],
            targets=self.targets[rows],
        )

    def gains(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log p - log q0, and its gradient in w(x)."""
        W, a = (part.astype(self.features.dtype) for part in weights)
        w = self.features @ W + np.tensordot(a, self.tree_tilts, 1)
        logs = self.on_cells @ w.T
        top = logs.max(0)
        logs -= top
        tilts = np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs).T
        totals = tilts @ self.masses
        expected = tilts @ (self.masses[:, None] * self.on_cells) / totals[:, None]
        if self.are_exact:
            gains = np.vecdot(w, self.targets) - top - np.log(totals)
            return gains, self.targets - expected
        tilts *= self.targets
        within = tilts.sum(1)
        observed = tilts @ self.on_cells / within[:, None]
        return np.log(within / totals), observed - expected

    def loss(self, weights: Weights, alpha: float) -> tuple[float, Weights]:
        """Return the penalised negative log-likelihood and its gradient."""
        (W, a), (gains, by_w) = weights, self.gains(weights)
        by_w *= self.weights[:, None]
        value = (alpha * np.vdot(W, W) + a @ a) / 2 - gains.astype(float) @ self.weights
        by_a = a - np.tensordot(self.tree_tilts, by_w, 2)
        return value, Weights(alpha * W - self.features.T @ by_w, by_a)

    def solved(self, alpha: float, start: Weights) -> Weights:
        """Return the best weights, by L-BFGS scaled by the Hessian's diagonal at 0."""
        variances = self.masses @ np.square(self.on_cells)
        by_W = np.outer(self.weights @ np.square(self.features), variances) + alpha
        by_a = self.weights @ np.square(self.tree_tilts) @ variances + 1
        unit, k = np.append(by_a, by_W).astype(float) ** -0.5, len(by_a)

        def unpacked(free: np.ndarray) -> Weights:
            values = free * unit
            return Weights(values[k:].reshape(by_W.shape), values[:k])

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(unpacked(free), alpha)
            return value, np.append(gradient.a, gradient.W) * unit

        # Trees grown without a row lean away from its target, which only a negative
        # weight could exploit.
        first = np.append(start.a, start.W) / unit
        tolerance = _TOLERANCE * self.weights.sum()
        return unpacked(minimise(objective, first, k, _MAX_STEPS, tolerance))


class Choice(NamedTuple):
    """A penalty (None for no tilt), a fold's weights, held-out gains and their sum."""

    alpha: float | None
    start: Weights
    gains: np.ndarray
    total: float


def _chosen_alpha(problem: Problem, folds: Folds) -> Choice:
    shape = problem.features.shape[1], problem.on_cells.shape[1]
    zero = Weights(np.zeros(shape), np.zeros(len(problem.tree_tilts)))
    parts = [(problem[train], problem[held_out]) for train, held_out in folds]
    weights = np.hstack([held_out.weights for _, held_out in parts])
    fits, best = [zero] * len(parts), Choice(None, zero, np.zeros(len(weights)), 0.0)
    for alpha in _ALPHAS:
        jobs = [(part[0], alpha, fit) for part, fit in zip(parts, fits, strict=True)]
        fits = parallel_map(lambda job: Problem.solved(*job), jobs)
        gains = np.hstack(
            [p[1].gains(fit)[0] for p, fit in zip(parts, fits, strict=True)]
        )
        total = gains.astype(float) @ weights
        if total > max(best.total + _MARGIN, _FIRST_MARGIN):
            best = Choice(alpha, fits[0], gains, total)
        elif alpha < _WEAK_ALPHA and total < best.total - _GIVE_UP * weights.sum():
            break
    return best


def tuned_weights(
    problem: Problem, folds: Folds, doubt_trees: bool
) -> tuple[Weights, np.ndarray]:
    """Return the weights at the alpha that the folds choose, and its held-out gains.

    The weights are zero if no alpha gains, and doubted trees' unless they gain clearly.
    """
    best = _chosen_alpha(problem, folds)
    if best.start.a.any() and doubt_trees:
        smooth = replace(problem, tree_tilts=0 * problem.tree_tilts)
        rival = _chosen_alpha(smooth, folds)
        if rival.total > best.total - TREE_HANDICAP:
            problem, best = smooth, rival
    if best.alpha is None:
        return best.start, best.gains
    return problem.solved(best.alpha, best.start), best.gains


@saved("Tilt")
@dataclass(frozen=True)
class Tilt:
    """A fitted density of z given x. `shift` centres the tree tilts."""

    basis: Basis
    features: NystromFeatures
    W: np.ndarray
    a: np.ndarray
    shift: np.ndarray

    def _weights(self, X: np.ndarray, per_tree: np.ndarray) -> np.ndarray:
        weights = np.zeros((len(X), len(self.shift))) - self.shift
        if self.W.any():
            weights += self.features(X) @ self.W
        if self.a.any():
            weights += self.basis.mixed_tree_tilts(per_tree, self.a)
        return weights

    def densities(self, X: np.ndarray, per_tree: np.ndarray) -> Densities:
        return self.basis.family.members(self._weights(X, per_tree))

    def quadrature(
        self, X: np.ndarray, per_tree: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes (1, m) that all rows share, and the rows' masses (rows, m)."""
        return self.basis.family.rule(self._weights(X, per_tree))


def _features(
    X: np.ndarray, terms: np.ndarray, rows: Responses
) -> tuple[NystromFeatures, np.ndarray, np.ndarray]:
    """Return features that suit the basis, their principal axes, and values on them."""
    features = NystromFeatures(np.ones(X.shape[1]), X[:1].copy())
    if X.any():
        smoothest = terms[:, :_METRIC_TERMS]
        weights = rows.weights / rows.weights.mean()
        noise = Noise(
            weights, rows.groups, intraclass_correlation(terms[:, 0], rows.groups)
        )
        metric = learned_metric(X, smoothest, noise, _BUDGET)
        features = NystromFeatures(metric.A, X[:_N_CENTRES].copy())
    K = features(X)
    weighted = K * np.sqrt(rows.weights)[:, None]
    prior_root = inverse_root(features.norms())
    axes = principal_axes(weighted.T @ weighted, prior_root, _ALPHAS[-1])[1]
    return features, axes, K @ axes


def fit_tilt(
    X: np.ndarray,
    rows: Responses,
    per_tree: np.ndarray,
    support: Support,
    folds: Folds,
    far_tails: float = 1.0,
) -> tuple[Tilt, np.ndarray]:
    """Return the density of `rows`, and the folds' held-out log-likelihoods in turn.

    The rows are in random order; `per_tree` (rows, forests, trees) is out-of-fold.
    """
    basis = Basis.over(*fit_base_measure(rows, support, far_tails))
    Z = support.fold(rows.y[:, None])
    rows = rows.moved_to(Z[:, 0])
    targets, base_logs = basis(Z), basis.base(Z)
    features, axes, values = _features(X, targets, rows)
    if not rows.are_exact:
        targets, masses = basis.cell_shares(rows)
        base_logs = np.where(rows.low == rows.high, base_logs, np.log(masses))
    tree_tilts = basis.tree_tilts(per_tree)
    centre = rows.weights @ tree_tilts / rows.weights.sum()
    arrays = basis.on_cells, basis.masses, values, tree_tilts - centre[:, None]
    single = [array.astype(np.float32) for array in (*arrays, rows.weights, targets)]
    problem = Problem(rows.are_exact, *single)
    is_small = len(X) <= _FEW_ROWS and X.shape[1] <= _FEW_COLUMNS
    (W, a), gains = tuned_weights(problem, folds, doubt_trees=is_small)
    held_out = np.hstack([held_out for _, held_out in folds])
    some = slice(_MESH_ROWS)
    members = values[some] @ W + np.tensordot(a, problem.tree_tilts[:, some], 1)
    basis = replace(basis, mesh_edges=fitted_edges(basis, members))
    return Tilt(basis, features, axes @ W, a, a @ centre), gains + base_logs[held_out]
