"""Let the likelihood set how the weights of p(y | x)'s modes change with x.

Score matching sees only slopes in y, so nothing across an empty gap. A second, coarse
term g(x, y) = h(x) . ramps(y) is added to f. The ramps are smooth steps between y's
quantiles, and h is a kernel regression, fitted by penalised likelihood with f fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._data import Folds, quantiles, winsorized
from .._learners import (
    Budget,
    Metric,
    Noise,
    NystromFeatures,
    inverse_root,
    learned_metric,
)
from .._persistence import saved
from .._quadrature import Landmarks
from ..base import Dataset, effective_rows, robust_mean
from ..distributions import Support
from ._stacked_base import CHANCE_GAIN

_N_RAMPS, _N_HARMONICS, _N_CENTRES = 16, 4, 150
_PENALTIES = 10.0 ** np.arange(0.5, -4.5, -0.7)  # On the total log-likelihood.
_LEAST_JOINT_GAP = 0.8  # Steeper ramps would need too fine a mesh in several columns.
_TOLERANCE = 2e-3  # The share of its gain so far that a step must add.
_METRIC_BUDGET = Budget(1000, 60, 15, 15)


@saved("Ramps")
@dataclass(frozen=True)
class Ramps:
    """Functions of one of y's `columns` each: a step, or for an angle a sine."""

    columns: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    heights: np.ndarray
    is_periodic: np.ndarray

    @classmethod
    def of(
        cls, Y: np.ndarray, weights: np.ndarray, support: Support, count: int
    ) -> "Ramps":
        """A wide ramp is high, so that a gap between modes is cheap to cross."""
        parts, least_gap = [], _LEAST_JOINT_GAP * (Y.shape[1] > 1)
        for j, y in enumerate(Y.T):
            if support.periodic[j]:
                orders = np.arange(1, _N_HARMONICS + 1).repeat(2)
                widths = support.length[j] / (2 * np.pi * orders)
                centres = widths * np.pi / 2 * (np.arange(len(orders)) % 2)
                heights = 1 / orders
            else:
                knots = np.unique(
                    quantiles(y, np.linspace(0.005, 0.995, count + 1).tolist(), weights)
                )
                centres, gaps = knots[1:] / 2 + knots[:-1] / 2, np.diff(knots)
                widths = np.maximum(gaps, max(np.median(gaps) / 4, least_gap)) / 2
                heights = np.sqrt(gaps / gaps.sum() + 1 / len(gaps))
            parts.append(
                np.broadcast_arrays(j, centres, widths, heights, support.periodic[j])
            )
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __call__(self, Y: np.ndarray) -> np.ndarray:
        U = (Y[:, self.columns] - self.centres) / self.widths
        return self.heights * np.sin(U, out=np.tanh(U), where=self.is_periodic)

    def landmarks(self) -> Landmarks:
        """Return where the steps of a single column are."""
        if self.columns.any() or self.is_periodic.any():
            return []
        pairs = zip(self.centres[:, None, None], 2 * self.widths[:, None], strict=True)
        return list(pairs)


@saved("ModeWeights")
@dataclass(frozen=True)
class ModeWeights:
    """g(x, y) = features(x) @ coefficients @ ramps(y)."""

    features: NystromFeatures
    coefficients: np.ndarray
    ramps: Ramps

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.features(X) @ self.coefficients


def feature_metric(data: Dataset, Y: np.ndarray) -> Metric:
    """Return the length scales and directions that best explain y and its steps."""
    steps = Ramps.of(Y, data.weights, data.support, 4)(Y)
    targets = np.hstack([winsorized(Y)[:, ~data.support.periodic], steps]).round(5)
    noise = Noise(
        data.weights.round(5), data.groups, 0.0 if data.groups is None else 0.5
    )
    metric = learned_metric(data.X.round(5), targets, noise, _METRIC_BUDGET)
    return metric._replace(stretches=2 ** (np.round(4 * np.log2(metric.stretches)) / 4))


class Rows(NamedTuple):
    """Rows, and the probability that f gives to each node for them."""

    features: np.ndarray  # (rows, functions), whitened.
    ramps: np.ndarray  # (rows, ramps)
    weights: np.ndarray
    log_shares: np.ndarray  # (rows, nodes), in single precision for speed.

    def _tilted(self, h: np.ndarray, at_nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the nodes' masses under f + g, their totals, and the logs of Z."""
        logs = h.astype(np.float32) @ at_nodes.T
        logs += self.log_shares
        logs -= (top := logs.max(1, keepdims=True))
        masses = np.exp(logs.clip(-40, out=logs), out=logs)
        totals = masses.sum(1, keepdims=True)
        return masses, totals, (np.log(totals) + top)[:, 0]

    def gains(self, beta: np.ndarray, at_nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the rise in each row's log density, and its gradient in h(x)."""
        h = self.features @ beta
        masses, totals, logs = self._tilted(h, at_nodes)
        return np.vecdot(h, self.ramps) - logs, self.ramps - masses @ at_nodes / totals

    def covariance(self, beta: np.ndarray, at_nodes: np.ndarray) -> np.ndarray:
        """Return the rows' mean covariance of the ramps under f + g."""
        masses, totals, _ = self._tilted(self.features @ beta, at_nodes)
        masses = masses.astype(float) / totals
        shares = self.weights / self.weights.sum()
        means = masses @ at_nodes
        return at_nodes.T * (shares @ masses) @ at_nodes - means.T * shares @ means


def _fitted(
    rows: Rows, at_nodes: np.ndarray, penalty: float, start: np.ndarray
) -> np.ndarray:
    # The Hessian is about the Kronecker product of the features' Gram matrix, which is
    # nearly diagonal, and the ramps' covariance given x. This evens it out.
    variances, axes = np.linalg.eigh(rows.covariance(start, at_nodes))
    squares = rows.weights @ np.square(rows.features)
    scales = (np.outer(squares, variances.clip(0)) + penalty) ** -0.5

    def coefficients(z: np.ndarray) -> np.ndarray:
        return start + scales * z.reshape(start.shape) @ axes.T

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        beta = coefficients(z)
        gains, slopes = rows.gains(beta, at_nodes)
        slope = penalty * beta - rows.features.T * rows.weights @ slopes
        loss = penalty / 2 * np.square(beta).sum() - rows.weights @ gains
        return loss, (slope @ axes * scales).ravel()

    options, zero = {"maxiter": 40, "ftol": _TOLERANCE}, np.zeros(start.size)
    result = minimize(objective, zero, jac=True, method="L-BFGS-B", options=options)
    return coefficients(result.x)


def fit_mode_weights(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    support: Support,
    metric: np.ndarray,
    nodes: np.ndarray,
    folds: Folds,
    log_shares: Callable[[int | None, np.ndarray], np.ndarray],
) -> tuple[ModeWeights | None, float]:
    """Return g and its held-out gain, or None if that is no more than chance.

    `log_shares` gives some rows' log probabilities of the `nodes`, under a fold's f
    or under the final one. Each f has arbitrary weights, and so needs its own g.
    """
    ramps = Ramps.of(Y, weights, support, _N_RAMPS)
    features = NystromFeatures(metric, X[:_N_CENTRES].copy())
    root, used = inverse_root(features.norms()), np.unique(np.hstack(folds[0]))
    root = root @ np.linalg.svd(features(X[used]) @ root, full_matrices=False)[2].T
    at_nodes = ramps(nodes).astype(np.float32)
    zero = np.zeros((root.shape[1], len(ramps.centres)))

    def rows_of(fold: int | None, rows: np.ndarray) -> Rows:
        return Rows(
            features(X[rows]) @ root,
            ramps(Y[rows]),
            weights[rows],
            log_shares(fold, rows).astype(np.float32),
        )

    sides = [(rows_of(k, a), rows_of(k, b)) for k, (a, b) in enumerate(folds)]
    held = np.hstack([test.weights for _, test in sides])
    betas, gains = [zero] * len(folds), []
    for penalty in _PENALTIES:
        betas = [
            _fitted(a, at_nodes, penalty, beta)
            for (a, _), beta in zip(sides, betas, strict=True)
        ]
        each = [
            b.gains(beta, at_nodes)[0]
            for (_, b), beta in zip(sides, betas, strict=True)
        ]
        gains.append(float(robust_mean(np.hstack(each), held)))
        if len(gains) > 1 and gains[-1] < gains[-2] + 1e-3:
            break
    if max(gains) < CHANCE_GAIN / effective_rows(held):
        return None, 0.0
    rows, beta = rows_of(None, used), zero
    for penalty in _PENALTIES[: np.argmax(gains) + 1]:
        beta = _fitted(rows, at_nodes, penalty, beta)
    return ModeWeights(features, root @ beta, ramps), max(gains)
