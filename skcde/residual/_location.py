"""The location m(x): a stack of a kernel smoother and two forests.

The *pilot* is an offset (the user's regressor, or zero) plus the smoother.
One forest predicts y and the other the pilot's residual.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._data import winsorized
from .._learners import (
    Budget,
    Forest,
    KernelRidge,
    fit_forest,
    fit_kernel_ridge,
    relevant_columns,
)
from .._persistence import saved
from ..distributions import Support
from ._rows import LEAST_ERROR, n_honest

_FIRST_PASS, _NOISE = Budget(100, 15, 300), Budget(60, 0, 100)
_USUAL, _UTMOST = Budget(150, 25, 800), Budget(450, 25, 2000)
_STILL_GAINING = 0.88  # An error under this share of the first pass's asks for more.
_N_DIRECTIONS = 4


class Predictions(NamedTuple):
    """The location learners' predictions for some rows."""

    location: np.ndarray  # (rows,)
    per_tree: np.ndarray  # (2, rows, trees): values of y, from each forest
    variance: np.ndarray  # (rows,): the smoother's, over that of the noise


def differences(y: np.ndarray, centre: np.ndarray, support: Support) -> np.ndarray:
    """Return y - centre, the short way round for angles."""
    return support.wrap(y[..., None], centre[..., None])[..., 0] - centre


def log_sizes(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Return centred logs of |residuals|, softened near 0, and their typical size."""
    sizes = np.abs(residuals)
    typical = max(np.minimum(sizes, np.quantile(sizes, 0.95)).mean(), LEAST_ERROR)
    logs = np.log(sizes / typical + 0.15)
    return logs - logs.mean(), typical


@saved("TreeInputs")
@dataclass(frozen=True)
class TreeInputs:
    """The relevant `columns`, and `directions` in them along which y varies most."""

    columns: np.ndarray
    directions: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = X[:, self.columns]
        return np.hstack([X, X @ self.directions])


@saved("AngleRegression")
@dataclass(frozen=True)
class AngleRegression:
    """Smoothers of an angle's cosine and sine, so that it may go round with x."""

    cosine: KernelRidge
    sine: KernelRidge
    turn: float  # Radians in a unit of y.

    def with_variance(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (cosine, _), (sine, variance) = (
            s.with_variance(X) for s in (self.cosine, self.sine)
        )
        return np.arctan2(sine, cosine) / self.turn, variance


def _candidates(
    pilot: np.ndarray, per_tree: np.ndarray, support: Support
) -> np.ndarray:
    columns = np.column_stack([pilot, *per_tree.mean(2)])
    return support.wrap(columns[..., None], pilot[:, None, None])[..., 0]


@saved("Location")
@dataclass(frozen=True)
class Location:
    """`stack` weighs the pilot, the forest on y and the corrected pilot."""

    smoother: KernelRidge | AngleRegression | None
    tree_inputs: TreeInputs
    forests: tuple[Forest, Forest]
    stack: np.ndarray
    support: Support

    def __call__(self, X: np.ndarray, offset: np.ndarray) -> Predictions:
        pilot, variance = offset, np.zeros(len(X))
        if self.smoother is not None:
            smooth, variance = self.smoother.with_variance(X)
            pilot = offset + smooth
        inputs = self.tree_inputs(X)
        per_tree = np.stack(
            [forest.predict_per_tree(inputs) for forest in self.forests]
        )
        per_tree[1] += pilot[:, None]
        return Predictions(
            _candidates(pilot, per_tree, self.support) @ self.stack, per_tree, variance
        )


def _student_weights(residuals: np.ndarray) -> np.ndarray:
    """Return the roots of the weights that make least squares a Student-t fit."""
    unit = 3 * max(float(np.median(np.abs(residuals))), LEAST_ERROR)
    return 1 / np.hypot(unit, residuals)


def stacking_weights(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the convex weights of `predictions` (rows, k) with least robust error."""
    errors, k = predictions - y[:, None], predictions.shape[1]
    stack = np.full(k, 1 / k)
    for _ in range(8):
        weighted = errors * _student_weights(errors @ stack)[:, None] / np.sqrt(len(y))
        system = np.vstack([weighted, 1e-4 * np.eye(k), np.ones(k)])
        stack = nnls(system, np.append(np.zeros(len(y) + k), 1.0))[0]
        stack /= stack.sum()
    return stack


def _weighted_smoother(
    X: np.ndarray, y: np.ndarray
) -> tuple[KernelRidge, np.ndarray, np.ndarray]:
    """Return a smoother that trusts noisy regions and outliers less.

    With it come its predictions for all rows, and the first rows' variances.
    """
    n = n_honest(len(y))
    ones = np.ones(n)
    first, left_out, _ = fit_kernel_ridge(X[:n], y[:n], ones, _FIRST_PASS)
    residuals = y - np.append(left_out, first(X)[n:])
    noise = fit_kernel_ridge(X[:n], log_sizes(residuals[:n])[0], ones, _NOISE)[0]
    scale = np.exp(noise(X).clip(-4, 4))
    w = _student_weights(residuals / scale) / scale
    w /= np.sqrt(np.mean(w**2))

    def error(predictions: np.ndarray) -> float:
        return np.abs(y[:n] - predictions) @ w[:n]

    fits = [fit_kernel_ridge(X, y, w, _USUAL, n)]
    if n > _FIRST_PASS.n_components and error(fits[0][1]) < _STILL_GAINING * error(
        left_out
    ):
        fits.append(fit_kernel_ridge(X, y, w, _UTMOST, n))
    smoother, left_out, variance = min(fits, key=lambda fit: error(fit[1]))
    return smoother, np.append(left_out, smoother(X)[n:]), variance


def _pilot_smoother(
    X: np.ndarray, y: np.ndarray, support: Support
) -> tuple[KernelRidge | AngleRegression, np.ndarray, np.ndarray]:
    if not support.periodic[0]:
        return _weighted_smoother(X, winsorized(y))
    turn = 2 * np.pi / support.length[0]
    cosine, cosines, _ = _weighted_smoother(X, np.cos(turn * y))
    sine, sines, variance = _weighted_smoother(X, np.sin(turn * y))
    return (
        AngleRegression(cosine, sine, turn),
        np.arctan2(sines, cosines) / turn,
        variance,
    )


def _tree_inputs(
    X: np.ndarray,
    y: np.ndarray,
    smoother: KernelRidge | AngleRegression | None,
    rng: np.random.RandomState,
) -> TreeInputs:
    columns = np.flatnonzero(relevant_columns(X, y, rng))
    if not isinstance(smoother, KernelRidge) or smoother.features.A.ndim == 1:
        return TreeInputs(columns, np.empty((len(columns), 0)))
    A = smoother.features.A[columns]
    axes = np.linalg.svd(X[: n_honest(len(X)), columns] @ A, full_matrices=False)[2]
    return TreeInputs(columns, A @ axes[:_N_DIRECTIONS].T)


def fit_location(
    X: np.ndarray,
    y: np.ndarray,
    offset: np.ndarray,
    refine: bool,
    support: Support,
    rng: np.random.RandomState,
) -> tuple[Location, Predictions]:
    """Return the location, and its out-of-fold predictions.

    The rows are in random order. `offset` holds out-of-fold predictions; unless they
    are to be refined they are the location, and the trees only describe the spread.
    """
    n = n_honest(len(y))
    smoother, pilot, variance = None, offset, np.zeros(n)
    if refine:
        smoother, smooth, variance = _pilot_smoother(X, y - offset, support)
        pilot = offset + smooth
    y = winsorized(y)
    tree_inputs = _tree_inputs(X, y, smoother, rng)
    inputs, residuals = tree_inputs(X), differences(y, pilot, support)
    direct, direct_per_tree = fit_forest(inputs, y, n, rng)
    # Leaving a row out moves the pilot a little away from it. Beside very narrow modes
    # that shift in the trees would give the row's mode away, unless they are blurred.
    blur = 0.1 * float(np.median(np.abs(residuals)))
    residual_forest, residual_per_tree = fit_forest(
        inputs, residuals, n, rng, columns=0.5, blur=blur
    )
    per_tree = np.stack([direct_per_tree, pilot[:n, None] + residual_per_tree])
    candidates = _candidates(pilot[:n], per_tree, support)
    near = support.wrap(y[:n, None], pilot[:n, None])[:, 0]
    stack = stacking_weights(candidates, near) if refine else np.array([1.0, 0, 0])
    location = Location(
        smoother, tree_inputs, (direct, residual_forest), stack, support
    )
    return location, Predictions(candidates @ stack, per_tree, variance)
