"""The tilt of a base measure, by penalised maximum likelihood.

    log p(z | x) = log q0(z) + w(x) . basis(z) - log Z(x)
    w(x) = features(x) W + sum_k a_k tree_tilt_k(x),    a >= 0

The penalty is (alpha |W|^2 + |a|^2) / 2, on the summed log-likelihood. The problem is
convex. Unlike score matching, it sees how much mass lies on each side of a gap.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from .._learners import NystromFeatures, learned_metric
from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import Densities, Support
from ._base_measure import fit_base_measure
from ._basis import Basis

_N_CENTRES = 300
_METRIC_TERMS = 4  # The metric is learned by regressing this many smoothest terms.
_ALPHAS = 4.0 ** np.arange(4, -5, -1)
_MARGIN = 1.0  # Held-out nats, in all, by which a weaker penalty must win.


class Weights(NamedTuple):
    W: np.ndarray
    a: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Rows' uncorrelated `features`, `tree_tilts`, and the `terms` at their z."""

    basis: Basis
    features: np.ndarray
    tree_tilts: np.ndarray
    terms: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Problem":
        parts = self.features[rows], self.tree_tilts[:, rows], self.terms[rows]
        return Problem(self.basis, *parts)

    def _tilts(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Return w . basis at the targets, and the log of every cell's tilted mass."""
        w = self.features @ weights.W + np.tensordot(weights.a, self.tree_tilts, 1)
        logs = w @ self.basis.on_cells.T
        logs += np.log(self.basis.masses)
        return np.einsum("nk,nk->n", w, self.terms), logs

    def gains(self, weights: Weights) -> np.ndarray:
        """Return each row's log p - log q0."""
        at_targets, logs = self._tilts(weights)
        return at_targets - log_sum_exp(logs)

    def loss(self, weights: Weights, alpha: float) -> tuple[float, Weights]:
        """Return the penalised negative log-likelihood and its gradient."""
        (W, a), (at_targets, logs) = weights, self._tilts(weights)
        top = logs.max(1, keepdims=True)
        logs -= top
        masses = np.exp(logs, out=logs)
        totals = masses.sum(1, keepdims=True)
        excess = masses @ self.basis.on_cells / totals - self.terms
        value = (np.log(totals) + top).sum() - at_targets.sum()
        by_W = self.features.T @ excess + alpha * W
        by_a = np.tensordot(self.tree_tilts, excess, 2) + a
        return value + (alpha * np.square(W).sum() + a @ a) / 2, Weights(by_W, by_a)

    def solved(self, alpha: float, start: Weights) -> Weights:
        """Return the best weights, by L-BFGS scaled by the Hessian's diagonal at 0."""
        variances = self.basis.masses @ np.square(self.basis.on_cells)
        by_W = np.outer(np.square(self.features).sum(0), variances) + alpha
        by_a = np.square(self.tree_tilts).sum(1) @ variances + 1
        unit, k = np.append(by_a, by_W) ** -0.5, len(by_a)

        def unpacked(free: np.ndarray) -> Weights:
            values = free * unit
            return Weights(values[k:].reshape(by_W.shape), values[:k])

        def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(unpacked(free), alpha)
            return value, np.append(gradient.a, gradient.W) * unit

        # Votes cast without a row lean away from its target, which only a negative
        # weight could exploit.
        result = minimize(
            objective,
            np.append(start.a, start.W) / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.where(np.arange(len(unit)) < k, 0, -np.inf), np.inf),
            options={"maxiter": 40, "ftol": 1e-4, "gtol": 1e-2},
        )
        return unpacked(result.x)


def tuned_weights(
    problem: Problem, folds: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[Weights, np.ndarray]:
    """Return the weights at the alpha that the folds choose, and its held-out gains.

    The weights are zero if no alpha gains.
    """
    shape = problem.features.shape[1], problem.terms.shape[1]
    zero = Weights(np.zeros(shape), np.zeros(len(problem.tree_tilts)))
    parts = [(problem[train], problem[held_out]) for train, held_out in folds]
    fits = [zero] * len(parts)
    best_alpha, best_fit, best = None, zero, np.zeros(sum(len(h) for _, h in folds))
    for alpha in _ALPHAS:
        fits = [p[0].solved(alpha, fit) for p, fit in zip(parts, fits, strict=True)]
        gains = np.hstack([p[1].gains(fit) for p, fit in zip(parts, fits, strict=True)])
        if gains.sum() > best.sum() + _MARGIN:
            best_alpha, best_fit, best = alpha, fits[0], gains
        elif alpha < 10 and gains.mean() < best.mean() - 0.002:
            break
    return zero if best_alpha is None else problem.solved(best_alpha, best_fit), best


@saved("Tilt")
@dataclass(frozen=True)
class Tilt:
    """A fitted density of z offset x. `shift` centres the vote tilts."""

    basis: Basis
    features: NystromFeatures
    W: np.ndarray
    a: np.ndarray
    shift: np.ndarray

    def densities(self, X: np.ndarray, per_tree: np.ndarray) -> Densities:
        from_trees = np.tensordot(self.a, self.basis.tree_tilts(per_tree), 1)
        return self.basis.family.members(
            self.features(X) @ self.W + from_trees - self.shift
        )


def fit_tilt(
    X: np.ndarray,
    z: np.ndarray,
    per_tree: np.ndarray,
    support: Support,
    folds: list[tuple[np.ndarray, np.ndarray]],
    rng: np.random.RandomState,
) -> tuple[Tilt, np.ndarray]:
    """Return the density of `z`, and its log at the folds' held-out rows in turn.

    The rows are in random order; `per_tree` (forests, rows, trees) is out-of-fold.
    """
    basis = Basis.over(fit_base_measure(z, support, rng))
    Z = support.fold(z[:, None])
    terms = basis(Z)
    if X.any():
        A = learned_metric(X, terms[:, :_METRIC_TERMS], np.ones(len(z)), 80, 15)[0]
        features = NystromFeatures(A, X[:_N_CENTRES].copy())
    else:
        features = NystromFeatures(np.ones(X.shape[1]), X[:1].copy())
    K = features(X)
    squares, axes = features.principal_axes(K.T @ K)
    axes = axes[:, squares > 1e-3 * _ALPHAS[-1]]
    tree_tilts = basis.tree_tilts(per_tree)
    centre = tree_tilts.mean(1)
    problem = Problem(basis, K @ axes, tree_tilts - centre[:, None], terms)
    (W, a), gains = tuned_weights(problem, folds)
    held_out = np.hstack([rows for _, rows in folds])
    return Tilt(basis, features, axes @ W, a, a @ centre), gains + basis.base(
        Z[held_out]
    )
