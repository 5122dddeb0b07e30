"""A kernel ridge regression under a learned metric, robust to uneven noise."""

from dataclasses import dataclass, replace

import numpy as np

from .._data import Responses, n_out_of_fold, winsorized
from .._learners import (
    Budget,
    KernelRidge,
    KernelRidgeFit,
    Metric,
    Noise,
    fit_kernel_ridge,
    intraclass_correlation,
    learned_metric,
)
from .._persistence import saved
from ..distributions import Support
from ._errors import log_sizes, student_weights
from ._intervals import working_response
from ._member import Features, Fit, Prediction, Sample

# Tuned on the tables of doc/accuracy.rst: the work on each metric, and the number of
# features of the regression that follows it.
_FIRST_PASS = Budget(2000, 100, 12, 8), 200
_NOISE = Budget(1000, 40, 8, 0), 60
_USUAL = Budget(4000, 150, 6, 20), 500
_UTMOST = Budget(4000, 400, 4, 20), 1500
_VARIANCE_FEATURES = 200
_STILL_GAINING = 0.88  # An error under this share of the first pass's asks for more.
_MAX_LOG_NOISE = 4.0


@saved("AngleRegression")
@dataclass(frozen=True)
class AngleRegression:
    """Regressions of an angle's cosine and sine, so that it may go round with x."""

    cosine: KernelRidge
    sine: KernelRidge
    turn: float  # Radians in a unit of y.

    def with_variance(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sine, variance = self.sine.with_variance(X)
        return np.arctan2(sine, self.cosine(X)) / self.turn, variance


def smoother_of(X: np.ndarray, rows: Responses, start: np.ndarray) -> KernelRidgeFit:
    """Return a regression that trusts noisy regions and outliers less.

    `start` holds rough out-of-fold predictions.
    """
    n, groups = n_out_of_fold(len(rows)), rows.groups

    def regression(
        y: np.ndarray,
        noise: Noise,
        work: tuple[Budget, int],
        metric: Metric | None = None,
        n_variance: int = 0,
    ) -> tuple[KernelRidgeFit, Metric]:
        noise = replace(noise, weights=noise.weights / noise.weights.mean())
        metric = learned_metric(X, y[:, None], noise, work[0], metric)
        fit = fit_kernel_ridge(
            X, y, noise.weights, groups, metric, work[1], n_variance, n
        )
        fitted = np.append(fit.out_of_fold, fit.model(X[n:]))
        return fit._replace(out_of_fold=fitted), metric

    def targets(fitted: np.ndarray) -> tuple[np.ndarray, Noise]:
        y, weights = working_response(rows, fitted)
        y = winsorized(y)
        return y, Noise(weights, groups, intraclass_correlation(y - fitted, groups))

    first, metric = regression(*targets(start), _FIRST_PASS)
    y, noise = targets(first.out_of_fold)
    residuals = (y - first.out_of_fold) * np.sqrt(noise.weights / rows.weights)
    weights = noise.weights
    if rows.are_closed:
        sizes = regression(log_sizes(residuals)[0], noise, _NOISE)[0].model(X)
        scale = np.exp(sizes.clip(-_MAX_LOG_NOISE, _MAX_LOG_NOISE))
        residuals, weights = residuals / scale, weights / scale**2
    noise = replace(noise, weights=weights * student_weights(residuals, rows))

    def error(fit: KernelRidgeFit) -> float:
        return np.abs(y - fit.out_of_fold)[:n] @ np.sqrt(noise.weights[:n])

    fit, metric = regression(y, noise, _USUAL, metric, _VARIANCE_FEATURES)
    has_enough_rows = n > 2 * _UTMOST[0].n_centres + 200
    if has_enough_rows and error(fit) < _STILL_GAINING * error(first):
        larger, _ = regression(y, noise, _UTMOST, metric, _VARIANCE_FEATURES)
        fit = min(fit, larger, key=error)
    return fit


def _regression(
    X: np.ndarray, rows: Responses, start: np.ndarray, support: Support
) -> tuple[KernelRidge | AngleRegression, np.ndarray, np.ndarray]:
    """Return what `smoother_of` does, also for an angle."""
    if not support.periodic[0]:
        return smoother_of(X, rows, start)
    turn = 2 * np.pi / support.length[0]
    cosine, sine = (
        smoother_of(X, replace(rows, y=y, low=y, high=y), np.zeros(len(y)))
        for y in (np.cos(turn * rows.y), np.sin(turn * rows.y))
    )
    angles = np.arctan2(sine.out_of_fold, cosine.out_of_fold) / turn
    return AngleRegression(cosine.model, sine.model, turn), angles, sine.variance


@saved("KernelRidgeMember")
@dataclass(frozen=True)
class Smoother:
    """A `regression` of y less the offset."""

    regression: KernelRidge | AngleRegression

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        mean, variance = self.regression.with_variance(features.U)
        return Prediction((features.offset + mean)[:, None], variance=variance)


def fit_smoother(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    if "ridge" not in earlier:
        return None
    (_, U, _, offset), rows = sample.features, sample.rows
    start = earlier["ridge"].held_out.location - offset
    rest = rows.moved_to(rows.y - offset)
    model, fitted, variance = _regression(U, rest, start, sample.support)
    held_out = Prediction((offset + fitted)[:, None], variance=variance)
    return Fit(Smoother(model), held_out)
