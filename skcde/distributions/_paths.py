"""One column's part of a path through a chain: fixed values, and their weights."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from .._normal import LOG_ROOT_TWO_PI
from ._densities import Densities, Rule
from ._kind import Kind

#: The factor on fixed points' normal scores, which takes them into the tails.
REACH = 1.5
_TAIL = 1e-15  # No quantile is asked for beyond this.


@cache
def path_uniforms(n_paths: int, n_columns: int) -> np.ndarray:
    """Return evenly spread uniforms (paths, 1 + 2 columns): a spare, then draws'."""
    points = qmc.Sobol(1 + 2 * n_columns, rng=0).random(n_paths)
    return (np.floor(points * n_paths) + 0.5) / n_paths


def widened(levels: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Return levels whose normal scores are `reach` times as large, and weights."""
    z = ndtri(levels)
    weights = reach * np.exp((1 - reach**2) * z * z / 2)
    return ndtr(reach * z).clip(1e-12, 1 - 1e-12), weights


def stratified(law: Densities, levels: np.ndarray, kind: Kind) -> Rule:
    """Return values and weights (rows, k) that reach far into the tails.

    That is where a rare claim is. A step or an atom that comes up more than once gets
    exactly its probability.
    """
    levels, weights = widened(levels, 2.0 if kind.is_discrete else REACH)
    y = law.quantile(levels[None])
    if not kind.is_discrete:
        return y, np.tile(weights / weights.sum(), (len(y), 1))
    counts = (y[:, :, None] == y[:, None]).sum(2)
    exact = np.where(counts > 1, law.pmf(y) / counts, 0.0)
    others = weights * (counts == 1) + 1e-300
    left = (1 - exact.sum(1, keepdims=True)).clip(0)
    return y, exact + left * others / others.sum(1, keepdims=True)


def within(
    law: Densities, low: float, high: float, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles of `law` cut to a half line, and its log mass there."""
    if np.isfinite(low):
        logs = law.logsf(np.full((1, 1), low))
        levels = 1 - np.exp(logs) * (1 - levels)
    elif np.isfinite(high):
        mass = law.cdf(np.full((1, 1), high))
        with np.errstate(divide="ignore"):
            logs, levels = np.log(mass), mass * levels
    else:
        logs = np.zeros((len(law), 1))
    return law.quantile(levels.clip(_TAIL, 1 - _TAIL)).clip(low, high), logs


def at_value(law: Densities, y: float) -> np.ndarray:
    """Return the value, its log density, and the law's median and width, (rows, 4)."""
    lower, median, upper = law.quantile(np.array([[0.25, 0.5, 0.75]])).T
    logs = law.logpdf(np.full((1, 1, 1), y))[:, 0]
    return np.column_stack([np.full(len(law), y), logs, median, upper - lower])


def blurred(table: np.ndarray, blurs: np.ndarray, step: float) -> np.ndarray:
    """Return the logs of `at_value` (rows, blurs), with narrower laws made that wide.

    A column that the earlier ones fix, such as their total, has a peak that no point
    would otherwise hit.
    """
    y, logs, median, width = table.T[..., None]
    scales = np.maximum(blurs, 1e-300)
    peak = -np.log(scales) - LOG_ROOT_TWO_PI
    distances = np.minimum(np.abs(y - median), 1e3 * scales) / scales
    wider = np.logaddexp(peak - np.square(distances) / 2, np.minimum(logs, peak - 5))
    return np.where((np.maximum(width, step) < blurs) & np.isfinite(logs), wider, logs)
