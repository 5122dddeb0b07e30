"""A linear regression that drops idle columns, with normal errors.

Where that is the truth, every other member pays for its freedom. Each slope has a prior
variance of its own, which the evidence sets (Tipping 2001).
"""

from dataclasses import dataclass

import numpy as np

from .._data import LEAST_ERROR, winsorized
from .._learners import WILD, LinearRidge
from .._persistence import saved
from ._member import Features, Fit, Prediction, Sample, as_mixtures
from ._process import is_learnable

_MAX_COLUMNS, _N_STEPS = 100, 30
# The evidence alone keeps a third of the idle columns. This keeps about one in twenty.
_SPARSITY = 4.0


def sparse_line(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> LinearRidge:
    """Return the posterior mean, for standardised columns and `weights` of mean 1."""
    Z = np.column_stack([X.clip(-WILD, WILD), y])
    centre = weights @ Z / weights.sum()
    squares = (Z - centre).T * weights @ (Z - centre)
    gram, moment, total = squares[:-1, :-1], squares[:-1, -1], squares[-1, -1]
    penalties = np.ones(X.shape[1])
    for _ in range(_N_STEPS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        slopes, used = inverse @ moment, 1 - penalties * inverse.diagonal()
        left = total - slopes @ (2 * moment - gram @ slopes)
        noise = max(left / max(len(y) - 1 - used.sum(), 1), LEAST_ERROR**2)
        penalties = _SPARSITY * noise * used / (np.square(slopes) + 1e-30)
        penalties = penalties.clip(1e-9 * len(y), 1e6 * len(y))
    return LinearRidge(slopes, float(centre[-1] - centre[:-1] @ slopes))


@saved("SparseLineMember")
@dataclass(frozen=True)
class SparseLine:
    line: LinearRidge
    log_scale: float

    def prediction(self, location: np.ndarray) -> Prediction:
        parts = 0 * location[:, None], location[:, None], np.array([self.log_scale])
        return Prediction(
            location[:, None], mixtures=as_mixtures(len(location), *parts)
        )

    def __call__(self, features: Features, earlier: dict) -> Prediction:
        return self.prediction(self.line(features.X))


def fit_sparse_line(sample: Sample, earlier: dict[str, Fit]) -> Fit | None:
    X, rows = sample.features.X, sample.rows
    if not is_learnable(sample) or X.shape[1] > _MAX_COLUMNS or not rows.are_closed:
        return None
    y, fitted = winsorized(rows.y), np.full(len(rows), np.nan)
    for train, test in sample.folds(10):
        fitted[test] = sparse_line(X[train], y[train], rows.weights[train])(X[test])
    known = np.isfinite(fitted)
    variance = np.average(np.square(y - fitted)[known], weights=rows.weights[known])
    log_scale = np.log(variance + LEAST_ERROR**2) / 2
    model = SparseLine(sparse_line(X, y, rows.weights), log_scale)
    return Fit(model, model.prediction(fitted), follows_splits=True)
