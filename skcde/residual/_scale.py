"""The scale s(x): log-linear in features that say how large a residual will be."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from .._learners import Budget, Forest, KernelRidge, fit_forest, fit_kernel_ridge
from .._persistence import saved
from ..distributions import Support
from ._base_measure import fit_base_measure
from ._location import Predictions, TreeInputs, log_sizes

_BUDGET = Budget(80, 15, 300)
_DEGREES = 5.0
_LEVELS = np.linspace(-2.5, 2.5, 7)
# The prior of the slopes: of the smoother, the forest, the trees' two spreads and the
# location's variance, and then of radial functions of the location.
_PRIOR_MEAN = np.array([0.7, 0.2, 0.0, 0.0, 0.3] + [0.0] * len(_LEVELS))
_PRIOR_PRECISION = np.array([4.0] * 5 + [20.0] * len(_LEVELS))
# A prediction made without a row leans away from that row's own value. Only a negative
# slope could exploit this, so there is none.
_BOUNDS = [(0.0, 2.0)] * 5 + [(-3.0, 3.0)] * len(_LEVELS)


def _scale_features(
    smooth: np.ndarray, per_tree: np.ndarray, predictions: Predictions, typical: float
) -> np.ndarray:
    spreads = np.log(predictions.per_tree.std(2, ddof=1) / typical + 0.05)
    radial = np.exp(-0.5 * np.square((predictions.location[:, None] - _LEVELS) / 0.8))
    return np.column_stack(
        [smooth, per_tree.mean(1), *spreads, np.log1p(predictions.variance), radial]
    )


def student_slopes(
    features: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the slopes and intercept of the log scale of Student-t `residuals`."""
    centre = features.mean(0)
    design, n = features - centre, len(features)

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        logs, gap = design @ free[:-1] + free[-1], free[:-1] - _PRIOR_MEAN
        squares = np.square(residuals) * np.exp(-2 * logs.clip(-50, 50)) / _DEGREES
        value = (logs + (_DEGREES + 1) / 2 * np.log1p(squares)).sum()
        by_logs = 1 - (_DEGREES + 1) * squares / (1 + squares)
        gradient = np.append(by_logs @ design + _PRIOR_PRECISION * gap, by_logs.sum())
        return (value + _PRIOR_PRECISION @ gap**2 / 2) / n, gradient / n

    start, bounds = np.append(_PRIOR_MEAN, 0.0), [*_BOUNDS, (-3.0, 3.0)]
    free = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return free[:-1], free[-1] - centre @ free[:-1]


def _best_power(
    residuals: np.ndarray, logs: np.ndarray, rng: np.random.RandomState
) -> float:
    """Return the power of the scale, whose `logs` are centred, that suits best.

    A needless scale costs a Student-t little, but blurs narrow modes. So the powers are
    judged under mixtures, with a handicap for the slopes that were fitted.
    """

    def merit(power: float) -> float:
        z = residuals * np.exp(-power * logs)
        base = fit_base_measure(z, Support.unbounded(1), rng)
        return base(z[:, None]).sum() - 3 * len(base.weights) - 3 * power

    return max((0.0, 0.5, 1.0), key=merit)


@saved("Scale")
@dataclass(frozen=True)
class Scale:
    """The log of s(x) / `typical` is linear in the features, within `limits`."""

    smoother: KernelRidge
    tree_inputs: TreeInputs
    forest: Forest
    typical: float
    slopes: np.ndarray
    intercept: float
    limits: tuple[float, float]

    def __call__(self, X: np.ndarray, predictions: Predictions) -> np.ndarray:
        per_tree = self.forest.predict_per_tree(self.tree_inputs(X))
        features = _scale_features(
            self.smoother(X), per_tree, predictions, self.typical
        )
        logs = features @ self.slopes + self.intercept
        return self.typical * np.exp(logs.clip(*self.limits))


def fit_scale(
    X: np.ndarray,
    residuals: np.ndarray,
    predictions: Predictions,
    tree_inputs: TreeInputs,
    rng: np.random.RandomState,
) -> tuple[Scale, np.ndarray]:
    """Return the scale of out-of-fold `residuals`, and its value without each."""
    target, typical = log_sizes(residuals)
    n = len(target)
    smoother, smooth, _ = fit_kernel_ridge(X, target, np.ones(n), _BUDGET)
    forest, per_tree = fit_forest(
        tree_inputs(X),
        target,
        n,
        rng,
        n_trees=60,
        leaf=5,
        columns=0.5,
    )
    features = _scale_features(smooth, per_tree, predictions, typical)
    slopes, intercept = student_slopes(features, residuals / typical)
    logs = features @ slopes + intercept
    power, middle = (
        _best_power(residuals / typical, logs - logs.mean(), rng),
        logs.mean(),
    )
    slopes, intercept = power * slopes, middle + power * (intercept - middle)
    logs = features @ slopes + intercept
    limits = logs.min(), logs.max() + 2
    scale = Scale(smoother, tree_inputs, forest, typical, slopes, intercept, limits)
    return scale, typical * np.exp(logs)
