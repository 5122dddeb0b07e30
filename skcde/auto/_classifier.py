"""Probabilities of ordered classes: the steps of a y with few values, or its atoms.

A forest, a Gaussian process on the classes' indicators, and softmax networks each score
the classes. Their scores are pooled on the log scale, by out-of-fold likelihood, which
lets the result be as sharp as their agreement warrants.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._learners import (
    Forest,
    MixtureHead,
    Mixtures,
    NetworkEnsemble,
    ProcessEnsemble,
    fit_forest,
)
from .._persistence import saved
from .._runtime import parallel_map
from ._plan import Plan

# Set by judgement, and checked on simulated tables and red wine's quality.
_N_PAIRS = 100
_SOFTENING = 0.02  # Added to a share before its log is taken.
_PRIOR_PRECISION = 2.0
_MAX_POOLED_ROWS = 20_000


def _vote_scores(per_tree: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """Return log shares of the trees, whose predictions lie between two classes."""
    n, n_trees = per_tree.shape
    below = np.floor(per_tree.clip(0, n_classes - 1 - 1e-9)).astype(int)
    above, cells = (
        (per_tree - below).clip(0, 1),
        below + n_classes * np.arange(n)[:, None],
    )
    counts = np.bincount(cells.ravel(), 1 - above.ravel(), n * n_classes)
    counts += np.bincount(cells.ravel() + 1, above.ravel(), n * n_classes)
    return [np.log(counts.reshape(n, n_classes) / n_trees + _SOFTENING)]


def _process_scores(predictions: np.ndarray) -> list[np.ndarray]:
    shares = predictions[:, :-1]
    return [4 * shares, np.log(shares.clip(0, 1) + _SOFTENING)]


def _network_scores(mixtures: Mixtures, n_classes: int) -> list[np.ndarray]:
    logs = mixtures.log_weights.reshape(len(mixtures.means), -1, n_classes)
    return [np.log(np.exp(logs).sum(1) + _SOFTENING / 10)]


def pooling_loss(
    powers: np.ndarray, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the cross-entropy of `scores` (rows, classes, k) pooled, and its slope."""
    logs, rows = log_softmax(scores @ powers, axis=1), np.arange(len(labels))
    excess = np.exp(logs)
    excess[rows, labels] -= 1
    slope = np.tensordot(excess * weights[:, None], scores, 2)
    return -weights @ logs[rows, labels], slope


def _pooling_powers(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the likeliest powers. Only the last, the prior's, may be negative."""
    k = scores.shape[2]
    start = np.full(k, 1 / k)

    def objective(powers: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = pooling_loss(powers, scores, labels, weights)
        pull = _PRIOR_PRECISION * (powers - start)
        return value + pull @ (powers - start) / 2, slope + pull

    bounds = [(0, None)] * (k - 1) + [(None, None)]
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x


@saved("PooledClassifier")
@dataclass(frozen=True)
class PooledClassifier:
    """`shares` are the classes' own; a part `floor` of every prediction is theirs."""

    forest: Forest
    process: ProcessEnsemble | None
    networks: NetworkEnsemble | None
    shares: np.ndarray
    powers: np.ndarray
    floor: float

    def pooled(self, scores: np.ndarray) -> np.ndarray:
        chances = np.exp(log_softmax(scores @ self.powers, axis=1))
        return (1 - self.floor) * chances + self.floor * self.shares

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, classes)."""
        k = len(self.shares)
        scores = _vote_scores(self.forest.predict_per_tree(X), k)
        if self.process is not None:
            scores += _process_scores(self.process(X))
        if self.networks is not None:
            scores += _network_scores(self.networks(X), k)
        return self.pooled(
            np.stack(np.broadcast_arrays(*scores, np.log(self.shares)), 2)
        )


def fit_classifier(
    plan: Plan, labels: np.ndarray, n_classes: int, seed: int
) -> tuple[PooledClassifier, np.ndarray]:
    """Return it, and each row's out-of-fold log probability, or NaN if it has none."""
    X, weights, n = plan.X, plan.rows.weights, min(len(labels), _MAX_POOLED_ROWS)
    values, classes = labels.astype(float), np.arange(float(n_classes))

    def trees() -> tuple[Any, list[np.ndarray]]:
        rng, groups = np.random.RandomState(seed), plan.rows.groups
        forest, per_tree = fit_forest(
            X, values, weights, groups, rng, n_pairs=_N_PAIRS, n_out_of_fold=n
        )
        return forest, _vote_scores(per_tree, n_classes)

    def process() -> tuple[Any, list[np.ndarray]]:
        if not plan.ranks:
            return None, []
        model, predictions = plan.processes(np.eye(n_classes)[labels], 0, seed)
        return model, _process_scores(predictions[:n])

    def networks() -> tuple[Any, list[np.ndarray]]:
        if not plan.has_networks:
            return None, []
        head = MixtureHead(0, 0.0, classes, np.full(n_classes, 0.05))
        model, folds = plan.networks(values, values, head, seed)
        held_out, mixtures = model.out_of_fold(X[:n], folds)
        scores = np.full((n, n_classes), np.nan)
        scores[held_out] = _network_scores(mixtures, n_classes)[0]
        return model, [scores]

    fits = parallel_map(lambda fit: fit(), [trees, process, networks])
    counts = np.bincount(labels, weights, n_classes) + 0.5
    shares, each = counts / counts.sum(), [s for _, scores in fits for s in scores]
    scores = np.stack(np.broadcast_arrays(*each, np.log(shares)), 2)
    known = np.flatnonzero(np.isfinite(scores).all((1, 2)))
    powers = _pooling_powers(scores[known], labels[known], weights[known])
    forest, processes, softmax = (model for model, _ in fits)
    model = PooledClassifier(forest, processes, softmax, shares, powers, 1 / (n + 1))
    logs = np.full(len(labels), np.nan)
    logs[known] = np.log(
        model.pooled(scores[known])[np.arange(len(known)), labels[known]]
    )
    return model, logs
