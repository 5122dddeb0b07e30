"""Numbers that describe each of a block's densities, (rows, k), in the user's units."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._quadrature import gauss_rule
from ._densities import Densities


def log_likelihoods(
    densities: Densities, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the log density of exact values, and the log probability of the others."""
    exact = densities.logpdf(low[..., None])
    return np.where(low == high, exact, densities.log_mass(low, high))


def means_and_deviations(densities: Densities) -> np.ndarray:
    """Return both in one pass, unless the squares leave the range of floats."""
    means, variances = densities.moments()
    is_safe = ((variances > 1e-280) & (variances < 1e280)).all()
    return np.hstack([means, np.sqrt(variances) if is_safe else densities.deviations()])


def central_arcs(densities: Densities, levels: np.ndarray) -> np.ndarray:
    """Return quantiles of an angle, counted from opposite its circular mean."""
    support = densities.support
    cut = support.wrap(densities.moments()[0] + support.length / 2)
    y = densities.quantile(((densities.cdf(cut) + levels) % 1).clip(1e-15, 1 - 1e-15))
    y[y[:, 1] < y[:, 0], 1] += support.length[0]
    return y


def skewness(densities: Densities) -> np.ndarray:
    points, weights = densities.quadrature()
    deviations = (
        points[..., 0] - np.einsum("nm,nm->n", weights, points[..., 0])[:, None]
    )
    deviations /= np.abs(deviations).max(1, keepdims=True) + 1e-300
    second, third = ((weights * deviations**k).sum(1, keepdims=True) for k in (2, 3))
    return third / np.maximum(second, 1e-100) ** 1.5


def expectations(densities: Densities, function: Callable[..., Any]) -> np.ndarray:
    points, weights = densities.quadrature()
    values, has_mass = np.zeros(weights.shape), weights > 0
    points = points[has_mass]
    values[has_mass] = function(points[:, 0] if points.shape[1] == 1 else points)
    if np.isnan(values).any():
        point = points[np.isnan(values[has_mass])][0].squeeze()
        raise ValueError(
            f"The function is NaN at y={point}, where there is mass. Declare y's "
            "support, or define the function there."
        )
    return (weights * values).sum(1, keepdims=True)


def tail_means(densities: Densities, level: float) -> np.ndarray:
    """Return q + E max(y - q, 0) / (1 - level), which holds with atoms too."""
    quantile = densities.quantile(np.full((1, 1), level))
    breaks = np.hstack([quantile, np.maximum(densities.knots(), quantile)])
    points, weights = gauss_rule(breaks, 3)
    above = (1 - densities.cdf(points)).clip(0)
    return quantile + (weights * above).sum(1, keepdims=True) / (1 - level)
