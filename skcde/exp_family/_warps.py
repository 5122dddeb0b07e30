"""Changes of variables that bring a table's rows nearer to a Gaussian's.

Columns that others all but determine are replaced by their residuals. Their rows lie on
a thin slanted ridge that no kernel along the axes fits, and score matching would put
the mass at its ends. Skewed columns are warped, all together, so that a product or a
ratio of columns becomes such a ridge too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._data import NORMAL_INTERDECILE_RANGE, quantiles, robust_scale, winsorized
from .._persistence import saved
from ..base import effective_rows

# The residual's spread over its column's, below which it takes the column's place.
# Tuned on correlated Gaussians and on the grid.
_MAX_RESIDUAL = 0.15
_MIN_RESIDUAL = 1e-6  # An exact relation is blurred this much, to have a density.
_ROWS_PER_COEFFICIENT, _MAX_ROWS = 3, 5000
_TRIMMINGS, _OUTLIER_SPREADS = 3, 4.0

_DEGREES = 8.0  # Of the Student-t that a warp aims at.
_WARP_ROWS = 2000
_LOG_WIDTHS = -4.0, 5.0
_MARGIN = 0.5  # Deviations past a warped column's rows, where the warp turns linear.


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

    model: Any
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


@saved("AsinhWarp")
@dataclass(frozen=True)
class Warp:
    """z = (asinh((x - origin) / width) - centre) / scale, and linear beyond `ends`.

    An origin at one end of a column makes it a logarithm, and one in the middle draws
    in both tails. `ends` is (2, columns), and the others are (columns,).
    """

    origin: np.ndarray
    width: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    ends: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        inside = X.clip(*self.ends)
        Z = (np.arcsinh((inside - self.origin) / self.width) - self.centre) / self.scale
        return Z + (X - inside) * self.slopes(X)

    def slopes(self, X: np.ndarray) -> np.ndarray:
        return 1 / (self.scale * np.hypot(X.clip(*self.ends) - self.origin, self.width))

    def bends(self, X: np.ndarray) -> np.ndarray:
        """Return the derivatives of the log slopes."""
        offsets = (X - self.origin) * (X.clip(*self.ends) == X)
        return -offsets / (np.square(offsets) + np.square(self.width))

    def inverse(self, Z: np.ndarray) -> np.ndarray:
        inside = Z.clip(*self(self.ends))
        X = self.origin + self.width * np.sinh(inside * self.scale + self.centre)
        return X + (Z - inside) / self.slopes(X)


@saved("WarpedFamily")
@dataclass(frozen=True)
class Warped:
    """The density of x, from a `model` of ``warp(x)``."""

    model: Any
    warp: Warp

    @property
    def log_normaliser(self) -> tuple[float, float]:
        return self.model.log_normaliser

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        return self.model.logpdf(self.warp(X)) + np.log(self.warp.slopes(X)).sum(1)

    def score(self, X: np.ndarray) -> np.ndarray:
        return self.model.score(self.warp(X)) * self.warp.slopes(X) + self.warp.bends(X)

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        return self.warp.inverse(self.model.sample(n_samples, rng))


def warp_loss(
    parameters: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the loss of the best Student-t of the warped rows, and its gradient.

    `parameters` are the origins, then the log widths. `weights` sum to 1.
    """
    (origin, log_width), d = parameters.reshape(2, -1), Y.shape[1]
    U = (Y - origin) * np.exp(-log_width)
    Z, squares, em_weights = np.arcsinh(U), 1 + U * U, weights
    for _ in range(8):  # EM for the Student-t's mean and scatter.
        offsets = Z - em_weights @ Z / em_weights.sum()
        scatter = offsets.T * (em_weights / em_weights.sum()) @ offsets
        scatter.flat[:: d + 1] *= 1 + 1e-9
        solved = offsets @ np.linalg.inv(scatter)
        distances = np.vecdot(solved, offsets)
        em_weights = weights * (_DEGREES + d) / (_DEGREES + distances)
    losses = (_DEGREES + d) * np.log1p(distances / _DEGREES) + np.log(squares).sum(1)
    loss = (np.linalg.slogdet(scatter)[1] + weights @ losses) / 2 + log_width.sum()
    by_u = (
        em_weights[:, None] * solved / np.sqrt(squares) + weights[:, None] * U / squares
    )
    return loss, np.r_[-by_u.sum(0) * np.exp(-log_width), 1 - (by_u * U).sum(0)]


def _marginal_start(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the origin and log width, of a few, that make a column most normal."""
    low, first, middle, third, high = np.quantile(y, [0, 0.25, 0.5, 0.75, 1])
    sizes = max(third - first, 0.05) * np.array([0.1, 0.3, 1, 3])
    origins = np.r_[[middle] * 4, low - sizes, high + sizes, [low] * 4, [high] * 4]
    widths = np.r_[3 * sizes, np.tile(sizes / 3, 4)]
    U = (y[:, None] - origins) / widths
    Z = np.arcsinh(U)
    variances = weights @ np.square(Z - weights @ Z)
    best = np.argmin(np.log(variances * widths**2) + weights @ np.log1p(U * U))
    return origins[best], np.log(widths[best])


def likely_warps(Y: np.ndarray, weights: np.ndarray) -> list[Warp]:
    """Return the warps that AIC prefers to none, from two starts.

    One start suits each column alone. The other is nearly linear, and so keeps sums.
    """
    Y, weights = Y[:_WARP_ROWS].round(6), weights[:_WARP_ROWS]
    d, n, weights = Y.shape[1], effective_rows(weights), weights / weights.sum()
    if (Y.std(0) < 1e-3).any():
        return []
    alone = np.transpose([_marginal_start(y, weights) for y in Y.T]).ravel()
    starts = [alone, np.r_[alone[:d], [3.0] * d]][:d]
    plain = warp_loss(np.r_[np.zeros(d), [20.0] * d], Y, weights)[0]
    bounds, price = [(-100, 100)] * d + [_LOG_WIDTHS] * d, 2 * d / n
    warps, losses = [], [plain]
    for start in starts:
        options = {"maxiter": 200, "ftol": 1e-9, "maxcor": 30}
        found = minimize(
            warp_loss, start, (Y, weights), jac=True, bounds=bounds, options=options
        )
        if found.fun < plain and np.abs(found.fun - np.array(losses)).min() > price:
            origin, width = found.x[:d], np.exp(found.x[d:])
            Z = np.arcsinh((Y - origin) / width)
            margin = _MARGIN * Z.std(0)
            ends = origin + width * np.sinh([Z.min(0) - margin, Z.max(0) + margin])
            warps.append(Warp(origin, width, Z.mean(0), Z.std(0), ends))
            losses.append(found.fun)
    return warps


class Coordinates(NamedTuple):
    """Rows after some `steps`, each a warp or a matrix and a shift."""

    Z: np.ndarray
    log_jacobians: np.ndarray | float = 0.0
    steps: tuple = ()

    def decorrelated(self, weights: np.ndarray) -> "Coordinates":
        Z, matrix, shift = decorrelation(self.Z, weights)
        if (matrix == np.eye(len(matrix))).all():
            return self
        logs = self.log_jacobians + np.log(np.diag(matrix)).sum()
        return Coordinates(Z, logs, (*self.steps, (matrix, shift)))

    def warped(self, warp: Warp) -> "Coordinates":
        logs = self.log_jacobians + np.log(warp.slopes(self.Z)).sum(1)
        return Coordinates(warp(self.Z), logs, (*self.steps, warp))

    def restore(self, model: Any) -> Any:
        """Return the density of the rows as they were, from a `model` of `Z`."""
        for step in reversed(self.steps):
            is_warp = isinstance(step, Warp)
            model = Warped(model, step) if is_warp else Decorrelated(model, *step)
        return model


def rival_coordinates(Y: np.ndarray, weights: np.ndarray) -> list[Coordinates]:
    """Return those that held-out rows are to choose among, the plainest first."""
    given = Coordinates(Y)
    plain = given.decorrelated(weights)
    return [plain] + [
        start.warped(warp).decorrelated(weights)
        for start in ([given, plain] if plain.steps else [given])
        for warp in likely_warps(start.Z, weights)
    ]
