"""A robust linear regression, and the density of its held-out errors."""

from dataclasses import dataclass

import numpy as np

from .._data import LEAST_ERROR, Compression, Logarithms, Responses, winsorized
from .._learners import LinearRidge, fit_linear_ridge
from .._persistence import saved
from ._errors import student_weights
from ._intervals import completed, working_response
from ._kernels import kernel_estimate, shifted
from ._member import Features, Fit, Prediction, Sample

_NEWTON_STEPS, _MAX_STEPS = 5, 15
_STILL_GAINING = 0.9  # An error under this share of the last asks for a step more.
_MAX_COLUMNS = 1000
_CLEARLY_LESS = 0.8  # The share of the others' error under which logs are taken.


def fit_line(X: np.ndarray, rows: Responses) -> tuple[LinearRidge, np.ndarray]:
    """Return a Student-t linear regression, and its out-of-fold predictions.

    If most rows lie exactly on a line, the steps go on until they have found it.
    """
    fitted, error = np.full(len(rows), np.median(rows.y)), np.inf
    if X.shape[1] > _MAX_COLUMNS:
        return LinearRidge(np.zeros(X.shape[1]), fitted[0]), fitted
    for step in range(1, _MAX_STEPS):
        y, weights = working_response(rows, fitted)
        if step > 1:
            residuals = (y - fitted) * np.sqrt(weights / rows.weights)
            weights = weights * student_weights(residuals, rows)
        else:
            y = winsorized(y)
        line, fitted = fit_linear_ridge(X, y, weights / weights.mean(), rows.groups)
        before, error = error, np.median(np.abs(rows.y - fitted)) + LEAST_ERROR
        is_early = step < (2 if rows.are_exact else _NEWTON_STEPS)
        if not is_early and error > _STILL_GAINING * before:
            break
    return line, fitted


@saved("RidgeMember")
@dataclass(frozen=True)
class Ridge:
    """The `line` of y less the offset, and the mixture (3, components) of `errors`.

    A line of `warped` columns takes its place, if that did better.
    """

    line: LinearRidge
    errors: np.ndarray
    warped: tuple[Compression | Logarithms, LinearRidge] | None = None

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        X, line = features.X, self.line
        if self.warped is not None:
            X, line = self.warped[0](X), self.warped[1]
        location = features.offset + line(X)
        return Prediction(location[:, None], mixtures=shifted(self.errors, location))


def fit_ridge(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    (X, _, _, offset), rows, first = sample.features, sample.rows, sample.first
    if not sample.has_features and not offset.any():
        return None
    rest = rows.moved_to(rows.y - offset)

    def error(fitted: np.ndarray) -> float:
        return rows.weights @ np.abs(rest.y - fitted)

    (line, fitted), warped = fit_line(X, rest), None
    warps = (
        (Compression.of(X, skewed=1.5), 1.0),
        (sample.logarithms, _CLEARLY_LESS),
    )
    for warp, share in warps:
        if warp is not None:
            other, held_out = fit_line(warp(X), rest)
            if error(held_out) < share * error(fitted):
                warped, fitted = (warp, other), held_out
    location = offset + fitted
    rows = completed(rows[first], location[first], sample.rng())
    errors, mixtures = kernel_estimate(
        rows, location[first], sample.support, sample.far_tails
    )
    return Fit(
        Ridge(line, errors, warped), Prediction(location[:, None], mixtures=mixtures)
    )
