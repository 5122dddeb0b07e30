"""The scale s(x): log-linear in features that say how large a residual will be."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtr
from scipy.stats import t as student

from .._data import Responses
from .._learners import (
    Budget,
    Forest,
    KernelRidge,
    Noise,
    fit_forest,
    fit_kernel_ridge,
    intraclass_correlation,
    learned_metric,
)
from .._members import TREE_HANDICAP, TreeInputs, log_sizes
from .._persistence import saved
from .._runtime import parallel_map
from ..distributions import Support
from ._base_measure import fit_mixture
from ._ensemble import Summary

# These constants were tuned on the tables of doc/accuracy.rst.
_BUDGET, _N_FEATURES = Budget(2500, 60, 10, 10), 200
_N_PAIRS, _MIN_LEAF, _COLUMN_SHARE = 24, 5, 0.5
_DEGREES = 5.0
_LEVELS, _LEVEL_WIDTH = np.linspace(-2.5, 2.5, 7), 0.8  # Of functions of the location.
_LEAST_SPREAD, _LEAST_DISCORD = 0.05, 0.15  # In typical residuals.
_HEADROOM = 2.0  # How far a new row's log scale may exceed every training row's.
_POWERS, _POWER_HANDICAP = (0.0, 0.5, 1.0), 3.0
# The slopes' priors, as (mean, precision, low, high). A prediction made without a row
# leans away from that row's value. Only a negative slope could exploit this.
_PRIORS = [
    (0.7, 4, 0, 2),  # The kernel regression of the residuals' sizes.
    (0.2, 4, 0, 2),  # Their forest.
    *[(0, 4, 0, 2)] * 2,  # The spreads of the location's trees.
    (0.3, 4, 0, 2),  # The location's variance.
    *[(0, 20, -3, 3)] * len(_LEVELS),
]
_FROM_TREES = [1, 2, 3]
_LEARNER_PRIOR, _INTERCEPT_PRIOR = (0.2, 4, 0, 2), (0, 0, -3, 3)


def _scale_features(
    smooth: np.ndarray,
    forest: np.ndarray,
    location: np.ndarray,
    summary: Summary,
    typical: float,
) -> np.ndarray:
    spreads = np.log(summary.per_tree.std(2, ddof=1) / typical + _LEAST_SPREAD)
    radial = np.exp(-0.5 * np.square((location[:, None] - _LEVELS) / _LEVEL_WIDTH))
    variance = np.log1p(summary.variance)
    return np.column_stack(
        [smooth, forest, spreads, variance, radial, summary.log_scales]
    )


def _discord(location: np.ndarray, summary: Summary, typical: float) -> np.ndarray:
    """Return the log of how far the smooth members are from the location."""
    gaps = np.abs(summary.candidates[:, 3:] - location[:, None])
    return np.log(np.sort(gaps)[:, :3].mean(1) / typical + _LEAST_DISCORD)


def student_loss(rows: Responses, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' negative log-likelihoods under log scales, and their slopes."""
    inverse = np.exp(-logs.clip(-50, 50))
    squares = np.square(rows.y * inverse) / _DEGREES
    values = logs + (_DEGREES + 1) / 2 * np.log1p(squares)
    slopes = 1 - (_DEGREES + 1) * squares / (1 + squares)
    if not rows.are_exact:
        wide = (rows.high - rows.low) * inverse > 1e-4
        ends = np.stack([rows.low, rows.high])[:, wide] * inverse[wide]
        ends = np.where(ends[0] > -ends[1], -ends[::-1], ends).clip(-1e12, 1e12)
        masses = np.maximum(np.diff(stdtr(_DEGREES, ends), axis=0)[0], 1e-300)
        slopes[wide] = np.diff(ends * student.pdf(ends, _DEGREES), axis=0)[0] / masses
        values[wide] = -np.log(masses)
    return values, slopes


def student_slopes(
    features: np.ndarray, rows: Responses, priors: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the slopes and intercept of the log scale, and the penalised loss."""
    total, centre = rows.weights.sum(), features.mean(0)
    design = np.column_stack([features - centre, np.ones(len(rows))])
    mean, precision, *bounds = np.vstack([priors, _INTERCEPT_PRIOR]).T

    def objective(free: np.ndarray) -> tuple[float, np.ndarray]:
        values, slopes = student_loss(rows, design @ free)
        value = rows.weights @ values + precision @ np.square(free - mean) / 2
        gradient = rows.weights * slopes @ design + precision * (free - mean)
        return value / total, gradient / total

    result = minimize(
        objective,
        mean,
        jac=True,
        method="L-BFGS-B",
        bounds=np.transpose(bounds),
        options={"ftol": 1e-6},
    )
    slopes = result.x[:-1]
    return np.append(slopes, result.x[-1] - centre @ slopes), total * result.fun


def _best_power(rows: Responses, logs: np.ndarray) -> float:
    """Return the power of the scale, whose `logs` are centred, that suits best.

    A needless scale costs a Student-t little, but blurs narrow modes. So the powers are
    judged under mixtures, with a handicap for the slopes that were fitted.
    """

    def merit(power: float) -> float:
        z = rows.y * np.exp(-power * logs)
        points = Responses(z, z, z, rows.weights)
        return fit_mixture(points, Support.unbounded(1)).merit - _POWER_HANDICAP * power

    return _POWERS[np.argmax(parallel_map(merit, _POWERS))] if rows.are_exact else 1.0


@saved("Scale")
@dataclass(frozen=True)
class Scale:
    """The log of s(x) / `typical` is linear in the scale features, within `limits`.

    Beyond the range of x it takes the power `growth` of the trend's stretch.
    """

    smoother: KernelRidge
    tree_inputs: TreeInputs
    forest: Forest
    typical: float
    slopes: np.ndarray
    intercept: float
    limits: tuple[float, float]
    growth: float = 1.0
    widening: float = 1.0
    discord_slope: float = 0.0

    def __call__(
        self,
        X: np.ndarray,
        location: np.ndarray,
        summary: Summary,
    ) -> np.ndarray:
        forest = self.forest.predict_per_tree(self.tree_inputs(X)).mean(1)
        features = _scale_features(
            self.smoother(X), forest, location, summary, self.typical
        )
        logs = features @ self.slopes + self.intercept
        if self.discord_slope:
            logs += self.discord_slope * _discord(location, summary, self.typical)
        logs = logs.clip(*self.limits) + self.growth * summary.log_stretch
        return self.widening * self.typical * np.exp(logs)


def fit_scale(
    X: np.ndarray,
    location: np.ndarray,
    summary: Summary,
    residuals: Responses,
    tree_inputs: TreeInputs,
    rng: np.random.RandomState,
) -> tuple[Scale, np.ndarray]:
    """Return the scale of out-of-fold `residuals`, and its value without each."""
    target, typical = log_sizes(residuals.y)
    weights, groups = residuals.weights / residuals.weights.mean(), residuals.groups
    noise = Noise(weights, groups, intraclass_correlation(target, groups))
    metric = learned_metric(X, target[:, None], noise, _BUDGET)
    smoother, smooth, _ = fit_kernel_ridge(
        X, target, weights, groups, metric, _N_FEATURES
    )
    forest, per_tree = fit_forest(
        tree_inputs(X),
        target,
        weights,
        groups,
        rng,
        n_pairs=_N_PAIRS,
        min_leaf=_MIN_LEAF,
        column_share=_COLUMN_SHARE,
    )
    known = np.ma.masked_invalid(summary.log_scales)
    log_scales = np.where(known.mask, known.mean(0).filled(0), known.data)
    features = _scale_features(
        smooth,
        per_tree.mean(1),
        location,
        summary._replace(log_scales=log_scales),
        typical,
    )
    features = np.column_stack([features, _discord(location, summary, typical)])
    priors = np.array([*_PRIORS, *[_LEARNER_PRIOR] * (log_scales.shape[1] + 1)])
    without_trees = priors.copy()
    without_trees[_FROM_TREES] = 0
    rows = residuals.moved_to(residuals.y / typical, typical)
    (free, loss), smooth_fit = (
        student_slopes(features, rows, p) for p in (priors, without_trees)
    )
    if smooth_fit[1] < loss + TREE_HANDICAP:
        free = smooth_fit[0]
    slopes, intercept = free[:-1], free[-1]

    logs = features @ slopes + intercept
    middle = np.average(logs, weights=weights)
    power = _best_power(rows, logs - middle)
    slopes, intercept = power * slopes, middle + power * (intercept - middle)
    logs = features @ slopes + intercept
    limits = logs.min(), logs.max() + _HEADROOM
    scale = Scale(
        smoother,
        tree_inputs,
        forest,
        typical,
        slopes[:-1],
        intercept,
        limits,
        discord_slope=slopes[-1],
    )
    return scale, typical * np.exp(logs)
