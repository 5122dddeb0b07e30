"""The base measure of the energy models: a smooth fit to all tasks' y together."""

from dataclasses import dataclass

import numpy as np

from .._data import rounded
from .._nn import folded_log_likelihood, softmax_and_log_sum
from .._persistence import saved
from ..distributions import BaseMeasure, Support
from ._encoding import Encoding
from ._episodes import Rows

_OVERLAPS = (0.6, 1.0, 2.0, 4.0)  # a component's width over its basis function's
_TAIL_WIDTHS = np.array([1.5, 6.0])
# The nearer tail holds the chance that a new task lies beyond all the others.
_NEAR_TAIL_SHARES, _FAR_TAIL_SHARE = (0.004, 0.02), 0.001
# EM's budget, and its priors' weights in rows. Tuned on simulated tasks and schools.
_MAX_ROWS, _STEPS_OF_WEIGHTS, _STEPS_OF_SHAPES = 5000, 10, 15
_PRIOR_ROWS_OF_A_WEIGHT, _PRIOR_ROWS_OF_A_SHAPE = 0.5, 10.0
_LEAST_MASS = 1e-9  # A smaller difference of the cdf has too few digits.


def _em_steps(
    rows: Rows, base: BaseMeasure, least: np.ndarray, n_steps: int, *, shapes: bool
) -> tuple[BaseMeasure, float]:
    """Return the measure after EM on values or intervals, and its log-likelihood.

    No weight falls below `least`. With `shapes`, all components but the tails also
    move and stretch, under a prior that holds them to where they began.
    """
    support = base.support
    assert support is not None
    weights, means, scales = base.weights, base.means.T, base.scales.T
    bounds, is_free = (rows.low[..., None], rows.high[..., None]), least == 0
    for step in range(n_steps):
        if shapes or not step:
            logs, d_means, d_scales = folded_log_likelihood(
                *bounds, means[None], scales, support.column_images()
            )
        posterior, totals = softmax_and_log_sum(logs.sum(1) + np.log(weights), 1)
        posterior *= rows.weights[:, None]
        counts = posterior.sum(0)
        if shapes:
            # The sums of the residuals, and of their squares, from the derivatives.
            first = np.einsum("nk,ndk->dk", posterior, d_means) * scales**2
            second = (
                np.einsum("nk,ndk->dk", posterior, d_scales) * scales + counts
            ) * scales**2
            first += _PRIOR_ROWS_OF_A_SHAPE * (base.means.T - means)
            second += _PRIOR_ROWS_OF_A_SHAPE * (
                base.scales.T**2 + (base.means.T - means) ** 2
            )
            shift, square = (
                sums / (counts + _PRIOR_ROWS_OF_A_SHAPE) for sums in (first, second)
            )
            means = means + is_free * shift
            scales = np.where(is_free, np.sqrt((square - shift**2).clip(1e-8)), scales)
        counts += _PRIOR_ROWS_OF_A_WEIGHT * is_free
        weights = np.maximum(counts / counts.sum(), least)
        weights /= weights.sum()
    fitted = BaseMeasure.gaussians(weights, means.T, scales.T, support)
    return fitted, float(rows.weights @ totals)


def fit_marginal(
    rows: Rows, n_tasks: int, encoding: Encoding, support: Support
) -> BaseMeasure:
    """Put a component on each centre of ``encoding``, and two wide ones for the tails.

    Akaike's criterion chooses how much the components overlap.
    """
    rows = rows.take(np.arange(min(len(rows.Y), _MAX_ROWS)))
    centres = np.vstack([encoding.centres, np.tile(np.median(rows.Y, axis=0), (2, 1))])
    k, near_tail = len(encoding.widths), np.clip(0.5 / n_tasks, *_NEAR_TAIL_SHARES)
    least = np.r_[np.zeros(k), near_tail, _FAR_TAIL_SHARE]
    shares = np.r_[np.full(k, 1 / k), least[k:]]
    candidates, criteria = [], []
    for overlap in _OVERLAPS:
        widths = np.r_[overlap * encoding.widths, _TAIL_WIDTHS][:, None]
        widths = np.minimum(widths, rounded(support.length) / 2)  # Wider is flat.
        start = BaseMeasure.gaussians(shares, centres, widths, support)
        base, logs = _em_steps(rows, start, least, _STEPS_OF_WEIGHTS, shapes=False)
        candidates.append(base)
        criteria.append(2 * k * (_OVERLAPS[0] / overlap) ** support.n_columns - logs)
    best = candidates[np.argmin(criteria)]
    return _em_steps(rows, best, least, _STEPS_OF_SHAPES, shapes=True)[0]


@saved("MetaMarginalTable")
@dataclass(frozen=True)
class MarginalTable:
    """The cdf of the base measure, to choose points within steps and intervals."""

    grid: np.ndarray
    cdf: np.ndarray

    @classmethod
    def of(cls, base: BaseMeasure) -> "MarginalTable":
        grid = base.density.knots()
        return cls(grid[0], np.maximum.accumulate(base.density.cdf(grid)[0]))

    def points(
        self,
        Y: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        levels: np.ndarray | float,
    ) -> np.ndarray:
        """Return the quantiles within the bounds, or `Y` where they hold no mass."""
        below, through = (np.interp(end, self.grid, self.cdf) for end in (low, high))
        inner = np.interp(below + levels * (through - below), self.cdf, self.grid)
        return np.where(through - below > _LEAST_MASS, inner.clip(low, high), Y)
