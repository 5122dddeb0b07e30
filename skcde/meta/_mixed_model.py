"""A linear mixed model of one column of y, on an additive spline basis F(x).

In task t, y = F(x) (beta + b_t) + c_t e, with e standard normal. The random effects b_t
are independent normals, with one variance for the intercept, for each column's slope,
and for each column's curve, whose shapes are learned. The task's scale c_t is
heavy-tailed, and is summed over a grid. The curves grow with it, and the line may. So a
context acts in closed form, through a sum over its rows. Where it fits better, the
model is of the normal scores of y instead.

It has few parameters, so it holds where tasks are few or differ little, and it follows
a task beyond the training tasks' range of y.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data import winsorized
from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import Densities, GaussianMixtures, Support, Transformed
from ._contextual import ContextualEffect
from ._normal_scores import NormalScores
from ._spline_basis import SplineBasis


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

    def posterior(self, moments: np.ndarray) -> Posterior:
        """Solve at the middle scale, and reach the others by Woodbury's identity."""
        to_residual, line = np.r_[-self.beta, 1], self.basis.linear
        sums = moments @ to_residual
        squares, sums = sums @ to_residual, sums[:, :-1, None]
        covariance = np.linalg.inv(moments[:, :-1, :-1] + np.diag(1 / self.variances))
        roots, precisions = np.sqrt(self.variances[line]), self.line_precisions
        left, axes = np.linalg.eigh(covariance[:, line, line] / np.outer(roots, roots))
        axes = covariance[..., line] / roots @ axes
        volumes = 1 + (precisions - 1) * left.clip(0, 1)[..., None]
        corrections = (precisions - 1) / volumes
        effects = covariance @ sums - axes @ (corrections * (axes.mT @ sums))
        misfit = np.maximum(squares[:, None] - (effects * sums).sum(1), 0)
        logs = self.log_prior + np.log(precisions / volumes).sum(1) / 2
        logs -= moments[:, 0, :1] * np.log(self.scales) + misfit / (2 * self.scales**2)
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
