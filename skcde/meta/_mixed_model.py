"""A linear mixed model of one column of y, on an additive spline basis F(x).

In task t, y = F(x) (beta + b_t) + c_t e, with e standard normal. The random effects b_t
are independent normals, with one variance for the intercept, for each column's slope,
and for each column's curve, whose shapes are learned. The task's scale c_t is
heavy-tailed, and is summed over a grid. The curves grow with it, and the line may. So a
context acts in closed form, through a sum over its rows. Where it fits better, the
model is of the normal scores of y instead.

It has few parameters, so it holds where tasks are few or differ little.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from .._data import quantiles, rounded, winsorized
from .._learners import LinearRidge, fit_linear_ridge
from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import (
    BaseMeasure,
    Densities,
    GaussianMixtures,
    Support,
    Transformed,
)
from ._episodes import CHANCE_GAIN, MIN_TASKS

_MAX_COLUMNS, _MAX_KNOTS, _KNOTS_PER_COLUMN, _MIN_KNOTS = 32, 64, 8, 4
_SCORES = np.linspace(-3.5, 3.5, 57)  # At the knots of `NormalScores`.
_LEAST_GAP = 1e-7  # Between those knots.
_NEGLIGIBLE = -40.0  # The log weight of a scale that is lost in rounding.
_LEAST_CORRELATION = 1e-4  # Of x within a task, for the contextual effect.


@saved("MetaSplineBasis")
@dataclass(frozen=True)
class SplineBasis:
    """1, some `columns` of X, and mixtures of single columns' radial functions."""

    columns: np.ndarray
    knot_columns: np.ndarray
    knots: np.ndarray
    widths: np.ndarray
    mixing: np.ndarray | None = None  # (knots, knots), within each column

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
    def linear(self) -> slice:
        """The places of the intercept and the slopes."""
        return slice(1 + len(self.columns))

    @property
    def blocks(self) -> np.ndarray:
        """Which functions share a variance."""
        curves = np.unique(self.knot_columns, return_inverse=True)[1]
        return np.r_[np.arange(1 + len(self.columns)), 1 + len(self.columns) + curves]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        squares = np.square((X[..., self.knot_columns] - self.knots) / self.widths)
        curves = np.exp(-np.minimum(squares / 2, 50))
        curves = curves if self.mixing is None else curves @ self.mixing
        return np.concatenate(
            [np.ones_like(X[..., :1]), X[..., self.columns], curves], -1
        )


@saved("MetaNormalScores")
@dataclass(frozen=True)
class NormalScores:
    """A rational quadratic spline (Gregory and Delbourgo 1982) with straight ends.

    This `Warp` takes the `knots` to the `scores`, making the pooled y standard normal.
    """

    knots: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, base: BaseMeasure) -> "NormalScores":
        knots = base.density.quantile(ndtr(_SCORES)[None])[0]
        is_apart = np.diff(knots, prepend=-np.inf) > _LEAST_GAP
        return cls(knots[is_apart], _SCORES[is_apart])

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each piece's mean slope, and its slopes at both ends over that."""
        secants = np.diff(self.scores) / np.diff(self.knots)
        padded = np.pad(secants, 1, mode="edge")
        slopes = 2 / (1 / padded[:-1] + 1 / padded[1:])
        return secants, slopes[:-1] / secants, slopes[1:] / secants

    def _pieces(self, ends: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each value's piece, its share of it, and what lies beyond the ends.

        Then follow the piece's `_slopes`.
        """
        inner, i = values.clip(ends[0], ends[-1]), np.searchsorted(ends[1:-1], values)
        share = (inner - ends[i]) / np.diff(ends)[i]
        return i, share, values - inner, *(each[i] for each in self._slopes)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        i, t, beyond, mean, a, b = self._pieces(self.knots, values)
        u = t * (t + a * (1 - t)) / (1 + (a + b - 2) * t * (1 - t))
        return self.scores[i] + np.diff(self.scores)[i] * u + mean * beyond

    def restore(self, values: np.ndarray) -> np.ndarray:
        i, u, beyond, mean, a, b = self._pieces(self.scores, values)
        linear = a - u * (a + b - 2)
        t = 2 * u / (linear + np.sqrt((linear**2 + 4 * u * (1 - linear)).clip(0)))
        return self.knots[i] + np.diff(self.knots)[i] * t + beyond / mean

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        _, t, _, mean, a, b = self._pieces(self.knots, values[..., 0])
        top = b * t**2 + 2 * t * (1 - t) + a * (1 - t) ** 2
        return np.log(mean * top) - 2 * np.log1p((a + b - 2) * t * (1 - t))


def _shrunk_means(sums: np.ndarray, centre: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (sums[..., 1:] - sums[..., :1] * centre) / (sums[..., :1] + rows)


@saved("MetaContextualEffect")
@dataclass(frozen=True)
class ContextualEffect:
    """What a task's mean of x says of its level of y (Mundlak 1978).

    It is a `line` in that mean, which is shrunk as if by `prior_rows` at `centre`.
    """

    centre: np.ndarray
    prior_rows: np.ndarray
    box: tuple[np.ndarray, np.ndarray]
    line: LinearRidge

    def __call__(self, sums: np.ndarray) -> np.ndarray:
        """Return the shift of the intercept, given sums of (1, x) over some rows."""
        means = _shrunk_means(sums, self.centre, self.prior_rows)
        return self.line(means.clip(*self.box))


def fit_contextual_effect(
    grams: np.ndarray, levels: np.ndarray, weights: np.ndarray
) -> ContextualEffect | None:
    """Return the regression of the tasks' `levels`, if it predicts new tasks.

    `grams` (tasks, 1 + features, 1 + features) are those of each task's (1, x).
    """
    n, sums = grams[:, 0, :1], grams[:, 0]
    if len(n) < MIN_TASKS or n.max() < 2:
        return None
    means = sums[:, 1:] / n
    squares = np.diagonal(grams, axis1=1, axis2=2)[:, 1:] - n * means**2
    within = squares.sum(0).clip(0) / (n - 1).sum()
    between = means.var(0, ddof=1) - within * np.mean(1 / n)
    centre = means.mean(0)
    rows = within / np.maximum(between, _LEAST_CORRELATION * within + 1e-300)
    X, weights = _shrunk_means(sums, centre, rows), weights / weights.mean()
    line, fitted = fit_linear_ridge(X, levels, weights, None)
    errors = weights @ np.square(levels - fitted)
    if errors >= weights @ np.square(levels) * np.exp(-2 * CHANCE_GAIN / len(n)):
        return None
    return ContextualEffect(centre, rows, (X.min(0), X.max(0)), line)


class Posterior(NamedTuple):
    """What their contexts say of some tasks, at each scale c.

    The covariance of b / c is `covariance` - `axes` diag(`corrections`) `axes`'.
    """

    effects: np.ndarray  # (tasks, functions, scales): the mean of b
    covariance: np.ndarray  # (tasks, functions, functions): at the middle scale
    axes: np.ndarray  # (tasks, functions, linear functions)
    corrections: np.ndarray  # (tasks, linear functions, scales)
    log_weights: np.ndarray  # (tasks, scales)
    log_evidence: np.ndarray  # (tasks,), but for the volume at the middle scale


class Prediction(NamedTuple):
    """A mixture of Gaussians for each row of some tasks."""

    log_weights: np.ndarray  # (tasks, 1, scales)
    means: np.ndarray  # (tasks, rows, scales)
    scales: np.ndarray  # (tasks, rows, scales)

    def statistics(self) -> np.ndarray:
        """Return the mean and the mean log scale, (tasks, rows, 2), softly bounded."""
        weights = np.exp(self.log_weights).mT
        both = [self.means @ weights, np.log(self.scales) @ weights / 2]
        return 3 * np.tanh(np.concatenate(both, axis=2) / 3)


@saved("MetaMixedModel")
@dataclass(frozen=True)
class MixedModel:
    """`variances` are those of b / c at the middle of the `scales`."""

    basis: SplineBasis
    beta: np.ndarray
    beta_covariance: np.ndarray
    variances: np.ndarray
    scales: np.ndarray
    log_prior: np.ndarray
    limits: np.ndarray
    warp: NormalScores | None
    line_grows_with_noise: bool = True
    contextual: ContextualEffect | None = None

    @property
    def line_precisions(self) -> np.ndarray:
        """The prior precision of the line's b / c at each scale, over the middle's."""
        ratios = self.scales / np.median(self.scales)
        return np.ones(len(ratios)) if self.line_grows_with_noise else ratios**2

    def moments(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted Gram matrix of (F(x), y), over the last axis but one."""
        Y = Y.astype(float)
        Y = Y if self.warp is None else self.warp.standardise(Y)
        both = np.concatenate([self.basis(X), Y.clip(*self.limits)], -1, dtype=float)
        return both.mT @ (weights[..., None] * both)

    def residuals(self, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return `Y` (rows, versions), warped, less the mean of all tasks at `X`."""
        Z = Y if self.warp is None else self.warp.standardise(Y)
        return Z - (self.basis(X) @ self.beta)[:, None]

    def log_evidence(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the log likelihood of each of `Y` (rows, versions) as one task's y.

        A term that depends only on `X` and the `weights` is left out.
        """
        F, residuals = self.basis(X), self.residuals(X, Y)
        weighted = weights[:, None] * F
        sums = (weighted.T @ F)[None], residuals.T @ weighted, weights @ residuals**2
        logs = self._posterior(*sums).log_evidence
        if self.warp is None:
            return logs
        return logs + weights @ self.warp.log_slope(Y[..., None])

    def posterior(self, moments: np.ndarray) -> Posterior:
        """Return that of the tasks with these `moments`."""
        to_residual = np.r_[-self.beta, 1]
        sums = moments @ to_residual
        return self._posterior(moments[:, :-1, :-1], sums[:, :-1], sums @ to_residual)

    def _posterior(
        self, grams: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> Posterior:
        """Solve at the middle scale, and reach the others by Woodbury's identity.

        The arguments are F'F, F'r and r'r for residuals r. Tasks may share one F'F.
        """
        line, sums = self.basis.linear, sums[..., None]
        covariance = np.linalg.inv(grams + np.diag(1 / self.variances))
        roots, precisions = np.sqrt(self.variances[line]), self.line_precisions
        left, axes = np.linalg.eigh(covariance[:, line, line] / np.outer(roots, roots))
        axes = covariance[..., line] / roots @ axes
        volumes = 1 + (precisions - 1) * left.clip(0, 1)[..., None]
        corrections = (precisions - 1) / volumes
        effects = covariance @ sums - axes @ (corrections * (axes.mT @ sums))
        misfit = np.maximum(squares[:, None] - (effects * sums).sum(1), 0)
        logs = self.log_prior + np.log(precisions / volumes).sum(1) / 2
        logs = logs - (
            grams[:, 0, :1] * np.log(self.scales) + misfit / (2 * self.scales**2)
        )
        evidence = log_sum_exp(logs)
        logs -= evidence[:, None]
        return Posterior(effects, covariance, axes, corrections, logs, evidence)

    def predict(self, moments: np.ndarray, X: np.ndarray) -> Prediction:
        """Return the laws of y at `X` (tasks, rows, features)."""
        F, posterior, line = self.basis(X), self.posterior(moments), self.basis.linear
        cross = F @ posterior.covariance
        own = (cross * F).sum(2, keepdims=True)
        own = own - np.square(F @ posterior.axes) @ posterior.corrections
        # An error in beta matters as far as the task's own effects do not absorb it.
        left = cross / self.variances
        shared = ((left @ self.beta_covariance) * left).sum(2, keepdims=True)
        scales = np.sqrt((1 + own.clip(0)) * self.scales**2 + shared.clip(0))
        means = F @ (self.beta[:, None] + posterior.effects)
        if self.contextual is not None:
            # The row to be predicted is one more sample of its task's x.
            shifts = self.contextual(moments[:, None, 0, line] + F[..., line])
            means += (left[..., 0] * shifts)[..., None]
        return Prediction(posterior.log_weights[:, None], means, scales)

    def densities(self, prediction: Prediction, support: Support) -> Densities:
        """Return the densities of y for the rows of a prediction's one task."""
        # Only the narrow scales are dropped: the wide ones hold the tails.
        kept = slice(np.argmax(prediction.log_weights > _NEGLIGIBLE), None)
        arrays = np.broadcast_arrays(*prediction)
        log_weights, means, scales = (a[0, :, kept] for a in arrays)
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
