"""Gauss-Legendre rules between each row's own break points, and quasi-random points."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.stats import qmc

from .._linalg import log_sum_exp

_MAX_DOUBLINGS = 16  # Of the panels that lead away from the end of an interval.
_unit_rule = cache(leggauss)


def padded(rows: list[np.ndarray]) -> np.ndarray:
    """Return vectors of several lengths as a matrix, repeating their last entries."""
    matrix = np.empty((len(rows), max(map(len, rows))))
    for out, row in zip(matrix, rows, strict=True):
        out[: len(row)], out[len(row) :] = row, row[-1]
    return matrix


def distinct_sorted(points: np.ndarray) -> np.ndarray:
    """Return each row's distinct points in order, padded with its largest."""
    points = np.sort(points, axis=1)
    is_new = np.diff(points, prepend=-np.inf) > 0
    kept = np.sort(np.where(is_new, points, points[:, -1:]), axis=1)
    return kept[:, : is_new.sum(1).max()]


def subdivided(knots: np.ndarray, factor: int) -> np.ndarray:
    """Return sorted `knots` (rows, m) with each gap cut into `factor` parts."""
    steps = np.diff(knots)[..., None] * np.arange(factor) / factor
    points = (knots[:, :-1, None] + steps).reshape(len(knots), -1)
    return np.hstack([points, knots[:, -1:]])


def gauss_rule(breaks: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights, each (..., panels * order), between sorted `breaks`."""
    nodes, weights = _unit_rule(order)
    half, shape = np.diff(breaks / 2)[..., None], (*breaks.shape[:-1], -1)
    points = breaks[..., :-1, None] + half * (1 + nodes)
    return points.reshape(shape), (half * weights).reshape(shape)


def log_integrals(
    function: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return the log of the integral of exp(function) from `low` to `high` (rows, k).

    `function` maps (rows, m) points and has no peak inside: it is a tail, or a valley.
    Panels start from both ends, as wide as its slope there allows, and double.
    """
    n, half = len(low), (high - low)[..., None] / 2
    ends, inward = np.stack([low, high], -1), np.array([1.0, -1.0])

    def at(points: np.ndarray) -> np.ndarray:
        return function(points.reshape(n, -1)).reshape(points.shape)

    reach = np.minimum(0.02 * (1 + np.abs(ends)), half)
    fall = np.abs(at(ends + inward * 1e-3 * reach) - at(ends))
    unit = reach / np.maximum(1e3 * fall, 1.0)
    needed = np.log2((half / np.maximum(unit, 1e-300)).clip(1, 2**_MAX_DOUBLINGS).max())
    growth = np.append(0, np.exp2(np.arange(np.ceil(needed) + 1)))
    offsets, weights = gauss_rule(
        np.minimum(unit[..., None] * growth, half[..., None]), 6
    )
    logs = at(ends[..., None] + inward[:, None] * offsets) + np.log(weights + 1e-300)
    return log_sum_exp(logs.reshape(*low.shape, -1))


@cache
def sobol(n_points: int, n_columns: int) -> np.ndarray:
    """Return fixed quasi-random points inside the unit cube."""
    return qmc.Sobol(n_columns, rng=0).random(n_points).clip(1e-12, 1 - 1e-12)


def more_uniforms(uniforms: np.ndarray, count: int) -> np.ndarray:
    """Return `count` on the last axis: these, and then others hashed from the first.

    The hash is SplitMix64 (Steele et al. 2014).
    """
    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = uniforms[..., :1].copy().view(np.uint64) + steps
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    others = ((bits >> np.uint64(12)) + 0.5) / 2**52
    return np.concatenate([uniforms, others], axis=-1)[..., :count]


def effective_size(weights: np.ndarray) -> np.ndarray:
    """Return the number of points that normalised `weights` (..., m) are worth."""
    return 1 / np.square(weights).sum(-1)
