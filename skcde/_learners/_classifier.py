"""Kernel logistic regression under a learned metric, for calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from .._persistence import saved
from ._forest import Forest
from ._nystrom_features import Budget, Noise, NystromFeatures, learned_metric
from ._ridge import inverse_root, principal_axes

_MAX_ROWS, _N_CENTRES, _BUDGET = 40_000, 200, Budget(4000, 60, 15, 0)
_ALPHAS = 4.0 ** np.arange(4, -7, -1)
_MARGIN = 1.0  # Total held-out log-likelihood that a weaker penalty must gain.


@saved("KernelClassifier")
@dataclass(frozen=True)
class KernelClassifier:
    """The softmax of ``features(X) @ W + bias``, perhaps averaged with forests.

    No class falls below its `floor`.
    """

    features: NystromFeatures
    W: np.ndarray  # (centres, classes)
    bias: np.ndarray  # (classes,)
    floor: np.ndarray  # (classes,)
    forests: tuple[Forest, ...] = ()  # Of each class's indicator, but for the last.
    forest_share: float = 0.0

    def logits(self, X: np.ndarray) -> np.ndarray:
        logits = self.features(X) @ self.W + self.bias
        if not self.forests:
            return logits
        trees = class_shares([f.predict_per_tree(X).mean(1) for f in self.forests])
        share = self.forest_share
        return np.log((1 - share) * softmax(logits, 1) + share * trees + 1e-300)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return (1 - self.floor.sum()) * np.exp(log_softmax(logits, 1)) + self.floor

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, classes)."""
        return self.probabilities(self.logits(X))


def class_shares(shares: list[np.ndarray]) -> np.ndarray:
    """Return probabilities (rows, classes) from estimates of all but the last."""
    table = np.column_stack([*shares, 1 - np.sum(shares, axis=0)]).clip(0)
    return table / table.sum(1, keepdims=True)


def softmax_loss(
    W: np.ndarray,
    F: np.ndarray,
    targets: np.ndarray,
    offset: np.ndarray,
    alpha: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the penalised cross-entropy of ``F @ W + offset``, and its slope.

    `targets` (rows, classes) holds each row's weight under its class, and `alpha`
    (features, 1) is each feature's penalty.
    """
    logs = log_softmax(F @ W + offset, axis=1)
    excess = np.exp(logs) * targets.sum(1, keepdims=True) - targets
    return (alpha * W**2).sum() / 2 - (targets * logs).sum(), F.T @ excess + alpha * W


def softmax_weights(
    start: np.ndarray,
    F: np.ndarray,
    targets: np.ndarray,
    offset: np.ndarray,
    alpha: np.ndarray,
) -> np.ndarray:
    """Return the minimiser of `softmax_loss`, by L-BFGS scaled by its curvature."""
    shares = (targets.sum(0) + 0.5) / (targets.sum() + 1)
    unit = (np.outer(targets.sum(1) @ F**2, shares * (1 - shares)) + alpha) ** -0.5

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = softmax_loss(
            free.reshape(unit.shape) * unit, F, targets, offset, alpha
        )
        return value, (slope * unit).ravel()

    options = {"maxiter": 100, "ftol": 1e-6, "gtol": 1e-2}
    best = minimize(
        objective, (start / unit).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return best.x.reshape(unit.shape) * unit


def fit_kernel_classifier(
    X: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
) -> tuple[KernelClassifier, np.ndarray]:
    """Return the classifier that does best on the `folds`, and its held-out logits.

    The rows are in random order, and X and the labels vary. If no penalty gains, it
    gives the classes' shares. A row that no fold holds out gets NaN.
    """
    indicators = np.eye(n_classes)[labels]
    counts = weights @ indicators + 0.5
    prior, floor = np.log(counts / counts.sum()), 0.25 * counts / counts.sum() ** 2
    varying = (indicators - indicators.mean(0))[:, indicators.std(0) > 0]
    A = learned_metric(X, varying, Noise(weights), _BUDGET).A
    features = NystromFeatures(A, X[:_N_CENTRES].copy())
    K = features(X[:_MAX_ROWS])
    axes = principal_axes(K.T @ K, inverse_root(features.norms()), 10 * _ALPHAS[-1])[1]
    targets = indicators * weights[:, None]

    def design(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return features(X[rows][:_MAX_ROWS]) @ axes, targets[rows][:_MAX_ROWS]

    parts = [(design(train), design(held_out)) for train, held_out in folds]
    zero = np.zeros((axes.shape[1], n_classes))

    def held_out_loss(fits: list[np.ndarray]) -> float:
        pairs = zip(fits, parts, strict=True)
        return sum(
            softmax_loss(W, *rows, prior, np.zeros(1))[0] for W, (_, rows) in pairs
        )

    fits = [zero] * len(parts)
    best, best_alpha, best_fits = held_out_loss(fits), None, [zero] * len(parts)
    for alpha in _ALPHAS[:, None]:
        pairs = zip(fits, parts, strict=True)
        fits = [
            softmax_weights(start, *rows, prior, alpha) for start, (rows, _) in pairs
        ]
        loss = held_out_loss(fits)
        if loss < best - _MARGIN:
            best, best_alpha, best_fits = loss, alpha, fits
        elif alpha < 1 and loss > best + _MARGIN:
            break
    W = best_fits[0]
    if best_alpha is not None:
        W = softmax_weights(W, *design(slice(_MAX_ROWS)), prior, best_alpha)
    logits = np.full(indicators.shape, np.nan)
    for own, (_, (F, _)), (_, rows) in zip(best_fits, parts, folds, strict=True):
        logits[rows[:_MAX_ROWS]] = F @ own + prior
    return KernelClassifier(features, axes @ W, prior, floor), logits
