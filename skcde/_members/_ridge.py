"""A robust linear regression, and the density of its held-out errors."""

from dataclasses import dataclass

import numpy as np

from .._data import Compression, Responses, winsorized
from .._learners import LinearRidge, fit_linear_ridge
from .._persistence import saved
from ._errors import student_weights
from ._intervals import completed, working_response
from ._kernels import kernel_estimate, shifted
from ._member import Features, Fit, Prediction, Sample

_NEWTON_STEPS = 5
_MAX_COLUMNS = 1000


def fit_line(X: np.ndarray, rows: Responses) -> tuple[LinearRidge, np.ndarray]:
    """Return a Student-t linear regression, and its out-of-fold predictions."""
    fitted = np.full(len(rows), np.median(rows.y))
    if X.shape[1] > _MAX_COLUMNS:
        return LinearRidge(np.zeros(X.shape[1]), fitted[0]), fitted
    for step in range(2 if rows.are_exact else _NEWTON_STEPS):
        y, weights = working_response(rows, fitted)
        if step:
            residuals = (y - fitted) * np.sqrt(weights / rows.weights)
            weights = weights * student_weights(residuals, rows)
        else:
            y = winsorized(y)
        line, fitted = fit_linear_ridge(X, y, weights / weights.mean(), rows.groups)
    return line, fitted


@saved("RidgeMember")
@dataclass(frozen=True)
class Ridge:
    """The `line` of y less the offset, and the mixture (3, components) of `errors`.

    Those are about a line of the `unskewed` columns, if that did better.
    """

    line: LinearRidge
    errors: np.ndarray
    unskewed: tuple[Compression, LinearRidge] | None = None

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        location = features.offset + self.line(features.X)
        centre = location
        if self.unskewed is not None:
            evened, line = self.unskewed
            centre = features.offset + line(evened(features.X))
        return Prediction(location[:, None], mixtures=shifted(self.errors, centre))


def fit_ridge(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    (X, _, _, offset), rows, first = sample.features, sample.rows, sample.first
    if not sample.has_features and not offset.any():
        return None
    rest = rows.moved_to(rows.y - offset)
    evened = Compression.of(X, unskew=True, skewed=1.5)
    (line, fitted), (unskewed, other) = fit_line(X, rest), fit_line(evened(X), rest)
    gain = rows.weights @ (np.abs(rest.y - fitted) - np.abs(rest.y - other))
    centre = (offset + (other if gain > 0 else fitted))[first]
    rows = completed(rows[first], centre, sample.rng())
    errors, held_out = kernel_estimate(rows, centre, sample.support, sample.far_tails)
    model = Ridge(line, errors, (evened, unskewed) if gain > 0 else None)
    return Fit(model, Prediction((offset + fitted)[:, None], mixtures=held_out))
