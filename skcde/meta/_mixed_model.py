"""A linear mixed model of one column of y, on an additive spline basis F(x).

In task t, y = F(x) (beta + c_t b_t) + c_t e, with e standard normal. The random
effects b_t are independent normals, with one variance for the intercept, for each
column's slope, and for each column's curve. The task's scale c_t is log-normal, and is
summed over a grid. So a context acts in closed form, through a sum over its rows.
Where it fits better, the model is of the normal scores of y instead.

It has few parameters, so it holds where tasks are few or differ little, and it follows
a task beyond the training tasks' range of y.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._data import quantiles, rounded, winsorized
from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import Densities, GaussianMixtures, Support, Transformed
from ._episodes import Tasks, effective_weights, rows_of_tasks
from ._normal_scores import NormalScores

_MAX_COLUMNS, _MAX_KNOTS, _KNOTS_PER_COLUMN, _MIN_KNOTS = 32, 64, 8, 4
_MAX_TASKS, _MAX_ROWS, _ROWS_FOR_KNOTS, _N_UPDATES = 200, 1000, 10_000, 20
_SCORES = np.linspace(-4, 4, 25)  # the grid of log c, in its standard deviations
_LOG_PRIOR = log_softmax(-4 * np.log1p(_SCORES**2 / 7))  # Student's t, of 7 degrees
_LEAST_SCALE_TIMES_ROWS = 2.0  # On few rows, the splines could pass through them all.
_VARIANCE_LIMITS = 1e-6, 1e6
_PRIOR_TASKS = 1.0  # With few tasks, this many typical ones keep a spread from 0.
_TYPICAL_LOG_SPREAD = 0.3
_COST_OF_A_WARP = 60.0  # Nats: about the number of its free parameters.
_REACH = 3.0  # A context's y is clipped this many times the training range beyond it.


@saved("MetaSplineBasis")
@dataclass(frozen=True)
class SplineBasis:
    """1, some `columns` of X, and radial basis functions of single columns."""

    columns: np.ndarray
    knot_columns: np.ndarray
    knots: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "SplineBasis":
        """Favour the columns that are most correlated with y, if there are many."""
        strength = np.abs((y - y.mean()) @ X) / np.maximum(X.std(0), 1e-9)
        columns = np.argsort(-rounded(strength, 8), kind="stable")[:_MAX_COLUMNS]
        n_knots = np.clip(_MAX_KNOTS // len(columns), _MIN_KNOTS, _KNOTS_PER_COLUMN)
        parts = [np.empty((0, 3))]
        for j in columns[: _MAX_KNOTS // n_knots]:
            values = np.unique(X[:, j])
            if len(values) > 2:
                levels = np.linspace(0.02, 0.98, min(n_knots, len(values)))
                knots = quantiles(values, levels.tolist())
                parts.append(np.c_[np.full(len(knots), j), knots, np.gradient(knots)])
        of_knots, knots, widths = np.vstack(parts).T
        return cls(columns, of_knots.astype(int), knots, widths)

    @property
    def blocks(self) -> np.ndarray:
        """Which functions share a variance."""
        curves = np.unique(self.knot_columns, return_inverse=True)[1]
        return np.r_[np.arange(1 + len(self.columns)), 1 + len(self.columns) + curves]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        squares = np.square((X[..., self.knot_columns] - self.knots) / self.widths)
        curves = np.exp(-np.minimum(squares / 2, 50))
        return np.concatenate(
            [np.ones_like(X[..., :1]), X[..., self.columns], curves], -1
        )


class Posterior(NamedTuple):
    """What their contexts say of some tasks."""

    effects: np.ndarray  # (tasks, functions): the mean of c b
    covariance: np.ndarray  # (tasks, functions, functions): of b
    log_weights: np.ndarray  # (tasks, scales)
    log_evidence: np.ndarray  # (tasks,), but for a constant and the volume of b


class Prediction(NamedTuple):
    """A mixture of Gaussians of one mean for each row of some tasks."""

    log_weights: np.ndarray  # (tasks, 1, scales)
    means: np.ndarray  # (tasks, rows, 1)
    scales: np.ndarray  # (tasks, rows, scales)

    def statistics(self) -> np.ndarray:
        """Return the mean and the mean log scale, (tasks, rows, 2), softly bounded."""
        log_scales = np.log(self.scales) @ np.exp(self.log_weights).mT
        return 3 * np.tanh(np.concatenate([self.means, log_scales / 2], axis=2) / 3)


@saved("MetaMixedModel")
@dataclass(frozen=True)
class MixedModel:
    basis: SplineBasis
    beta: np.ndarray
    beta_covariance: np.ndarray
    variances: np.ndarray
    scales: np.ndarray
    log_prior: np.ndarray
    limits: np.ndarray
    warp: NormalScores | None

    def moments(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted Gram matrix of (F(x), y), over the last axis but one."""
        Y = (
            Y.astype(float)
            if self.warp is None
            else self.warp.standardise(Y.astype(float))
        )
        both = np.concatenate([self.basis(X), Y.clip(*self.limits)], -1, dtype=float)
        return both.mT @ (weights[..., None] * both)

    def posterior(self, moments: np.ndarray) -> Posterior:
        gram, n, to_residual = (
            moments[:, :-1, :-1],
            moments[:, 0, :1],
            np.r_[-self.beta, 1],
        )
        sums = moments @ to_residual
        covariance = np.linalg.inv(gram + np.diag(1 / self.variances))
        effects = (covariance @ sums[:, :-1, None])[..., 0]
        misfit = np.maximum(sums @ to_residual - (effects * sums[:, :-1]).sum(1), 0)
        logs = -n * np.log(self.scales) - misfit[:, None] / (2 * self.scales**2)
        evidence = log_sum_exp(logs := logs + self.log_prior)
        return Posterior(effects, covariance, logs - evidence[:, None], evidence)

    def predict(self, moments: np.ndarray, X: np.ndarray) -> Prediction:
        """Return the laws of y at `X` (tasks, rows, features)."""
        F, (effects, covariance, log_weights, _) = (
            self.basis(X),
            self.posterior(moments),
        )
        pulled = F @ covariance
        own = 1 + (pulled * F).sum(2, keepdims=True).clip(0)
        # An error in beta matters as far as the task's own effects do not absorb it.
        left = pulled / self.variances
        shared = ((left @ self.beta_covariance) * left).sum(2, keepdims=True).clip(0)
        scales = np.sqrt(own * self.scales**2 + shared)
        return Prediction(
            log_weights[:, None], F @ (self.beta + effects)[..., None], scales
        )

    def densities(self, prediction: Prediction, support: Support) -> Densities:
        """Return the densities of y for the rows of a prediction's one task."""
        log_weights, means, scales = (a[0] for a in np.broadcast_arrays(*prediction))
        parts = log_weights, means[..., None], scales[..., None]
        if self.warp is None:
            return GaussianMixtures(*parts, support)
        low, high = map(self.warp.standardise, (support.low, support.high))
        inner = GaussianMixtures(*parts, replace(support, low=low, high=high))
        return Transformed(inner, self.warp, support)


def is_tame(Y: np.ndarray) -> np.ndarray:
    """Return False for a context's wild rows, one of which would set its scale."""
    clipped = winsorized(Y)
    return ((clipped == Y) | (np.ptp(clipped) == 0))[:, 0]


def _block_ratio(top: np.ndarray, bottom: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    ratio = np.bincount(blocks, top) / np.maximum(np.bincount(blocks, bottom), 1e-12)
    return ratio.clip(*_VARIANCE_LIMITS)[blocks]


def _updated(
    model: MixedModel, ridge: np.ndarray, moments: np.ndarray, weights: np.ndarray
) -> tuple[MixedModel, np.ndarray]:
    """Take a fixed-point step (Schall 1991). `ridge` is the prior variance of beta."""
    effects, covariance, log_weights, _ = model.posterior(moments)
    posterior, blocks = np.exp(log_weights), model.basis.blocks
    precisions = weights * (posterior @ model.scales**-2)

    # The normal equations of generalised least squares.
    normal = np.einsum("t,tij->ij", precisions, covariance @ moments[:, :-1])
    normal /= model.variances[:, None]
    inverse = np.linalg.inv(normal[:, :-1] + np.diag(1 / ridge))
    beta = inverse @ normal[:, -1]
    ridge = _block_ratio(beta**2, 1 - np.diag(inverse) / ridge, blocks)
    ridge[0] = 1.0

    learnt = 1 - np.diagonal(covariance, axis1=1, axis2=2) / model.variances
    variances = _block_ratio(precisions @ effects**2, weights @ learnt, blocks)

    shares, logs = weights @ posterior, np.log(model.scales)
    centre = shares @ logs / shares.sum()
    squares = shares @ (logs - centre) ** 2 + _PRIOR_TASKS * _TYPICAL_LOG_SPREAD**2
    grid_variance = np.exp(model.log_prior) @ _SCORES**2
    spread = np.sqrt(squares / (shares.sum() + _PRIOR_TASKS) / grid_variance)
    least = _LEAST_SCALE_TIMES_ROWS / moments[:, 0, 0].sum()
    scales = np.maximum(np.exp(centre + spread * _SCORES), least)
    return replace(
        model, beta=beta, beta_covariance=inverse, variances=variances, scales=scales
    ), ridge


def fit_mixed_model(
    tasks: Tasks, warp: NormalScores | None
) -> tuple[MixedModel, float]:
    """Return the model of y through `warp`, and its log marginal likelihood."""
    X, Y = (part.astype(float) for part in tasks.rows[:2])
    Y, n = winsorized(Y), _ROWS_FOR_KNOTS
    Z = Y if warp is None else warp.standardise(Y)
    basis = SplineBasis.of(X[:n], Z[:n, 0])
    limits = np.r_[Z.min(), Z.max()] + _REACH * np.ptp(Z) * np.r_[-1, 1]
    variances, ridge = np.where(basis.blocks == 0, 1.0, 0.1), np.ones(len(basis.blocks))
    model = MixedModel(
        basis,
        0 * ridge,
        np.diag(ridge),
        variances,
        np.exp(_SCORES) / 2,
        _LOG_PRIOR,
        limits,
        warp,
    )
    slopes = np.zeros(len(Y)) if warp is None else warp.log_slope(Y)
    sums = []
    for rows in (each[:_MAX_ROWS] for each in rows_of_tasks(tasks.task)[:_MAX_TASKS]):
        own = tasks.rows.weights[rows].astype(float)
        counts = effective_weights(own)
        sums.append(
            (model.moments(X[rows], Y[rows], counts), own.mean(), counts @ slopes[rows])
        )
    moments, weights, jacobians = map(np.array, zip(*sums, strict=True))
    weights = effective_weights(weights)
    for _ in range(_N_UPDATES):
        model, ridge = _updated(model, ridge, moments, weights)
    last = model.posterior(moments)
    volumes = np.linalg.slogdet(last.covariance)[1] - np.log(model.variances).sum()
    return model, float(weights @ (last.log_evidence + volumes / 2 + jacobians))


def best_mixed_model(tasks: Tasks, warp: NormalScores) -> MixedModel:
    """Return the model of y or that of its normal scores, by Akaike's criterion."""
    plain, plain_evidence = fit_mixed_model(tasks, None)
    warped, evidence = fit_mixed_model(tasks, warp)
    return warped if evidence > plain_evidence + _COST_OF_A_WARP else plain
