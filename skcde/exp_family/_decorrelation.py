"""Replace columns that others all but determine by their residuals.

Rows of nearly collinear columns lie on a thin slanted ridge. No kernel along the axes
fits it, and score matching then puts the mass at the ridge's ends.
"""

from dataclasses import dataclass

import numpy as np

from .._data import NORMAL_INTERDECILE_RANGE, quantiles, robust_scale, winsorized
from .._persistence import saved
from ._models import JointFamily

# The residual's spread over its column's, below which it takes the column's place.
# Tuned on correlated Gaussians and on the grid.
_MAX_RESIDUAL = 0.15
_MIN_RESIDUAL = 1e-6  # An exact relation is blurred this much, to have a density.
_ROWS_PER_COEFFICIENT, _MAX_ROWS = 3, 5000
_TRIMMINGS, _OUTLIER_SPREADS = 3, 4.0


def _robust_regression(
    A: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return least-squares coefficients without outliers, and the residuals' spread."""
    is_used = (winsorized(A) == A).all(1) & (winsorized(y) == y)
    for _ in range(_TRIMMINGS):
        roots = np.sqrt(weights * is_used)
        coefficients = np.linalg.lstsq(roots[:, None] * A, roots * y, rcond=1e-9)[0]
        residuals = y - A @ coefficients
        low, middle, high = quantiles(residuals, [0.1, 0.5, 0.9], weights)
        spread = (high - low) / NORMAL_INTERDECILE_RANGE
        is_used = np.abs(residuals - middle) <= _OUTLIER_SPREADS * spread + 1e-12
    return coefficients, spread


def decorrelation(
    Y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Z = Y @ matrix + shift, with the triangular matrix and the shift."""
    (n, d), scale = Y.shape, robust_scale(Y, weights)
    Z, matrix, shift = Y.copy(), np.eye(d), np.zeros(d)
    for j in range(1, min(d, n // _ROWS_PER_COEFFICIENT)):
        A = np.column_stack([np.ones(n), Z[:, :j]])[:_MAX_ROWS]
        fit, spread = _robust_regression(A, Y[: len(A), j], weights[: len(A)])
        if spread < _MAX_RESIDUAL * scale[j] and np.abs(fit[1:]).max() > 0.1 * scale[j]:
            unit = max(spread, _MIN_RESIDUAL)
            matrix[:, j] = (matrix[:, j] - matrix[:, :j] @ fit[1:]) / unit
            shift[j] = -(fit[0] + shift[:j] @ fit[1:]) / unit
            Z[:, j] = Y @ matrix[:, j] + shift[j]
            if spread < _MIN_RESIDUAL:
                Z[:, j] += np.random.RandomState(j).normal(size=n)
    return Z, matrix, shift


@saved("Decorrelated")
@dataclass(frozen=True)
class Decorrelated:
    """The density of x, from a `model` of ``x @ matrix + shift``."""

    model: JointFamily
    matrix: np.ndarray
    shift: np.ndarray

    @property
    def log_normaliser(self) -> tuple[float, float]:
        return self.model.log_normaliser

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        log_jacobian = np.log(np.diag(self.matrix)).sum()
        return self.model.logpdf(X @ self.matrix + self.shift) + log_jacobian

    def score(self, X: np.ndarray) -> np.ndarray:
        return self.model.score(X @ self.matrix + self.shift) @ self.matrix.T

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        draws = self.model.sample(n_samples, rng) - self.shift
        return np.linalg.solve(self.matrix.T, draws.T).T
