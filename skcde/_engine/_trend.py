"""What happens beyond the range of x, where no learner has seen a row.

The learners are asked about the nearest point of the training box. From there the
location goes on along each column's linear trend, if that is clear, and the spread
grows with what is not known about the slope.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._learners import LinearRidge
from .._persistence import saved

_OUTER_SHARE = 1 / 3  # Of the rows, which give the slope near an end of a column.
# Binning underestimates a curve's variance; multiply by 1.2.
_N_BINS, _BINNED_OUT = 12, 1.2
_CLEAR = 2.0  # Standard errors.
_CLEARLY_WORSE = 1.05  # The ratio of errors from which a line misses something.
# The extrapolation error over one more range of a column, in standard deviations of the
# noise, and of the curves that a line misses.
_NOISE_ERROR, _CURVE_ERROR = 0.5, 3.0


class Beyond(NamedTuple):
    """How rows differ from their nearest points in the box; each array is (rows,)."""

    shift: np.ndarray
    log_stretch: np.ndarray
    distance: np.ndarray  # In ranges of the columns that matter.


@saved("Trend")
@dataclass(frozen=True)
class Trend:
    """Arrays of shape (2, columns), for below the box and above it.

    `drifts` are the slopes' standard deviations, in units of the noise.
    """

    box: np.ndarray
    slopes: np.ndarray
    drifts: np.ndarray
    inverse_ranges: np.ndarray  # (columns,), and zero where a column does not matter.

    def __call__(self, X: np.ndarray) -> Beyond:
        excess = X - X.clip(*self.box)
        sides = (excess > 0).astype(np.intp), np.arange(X.shape[1])
        drift = np.square(excess * self.drifts[sides]).sum(1)
        return Beyond(
            np.vecdot(excess, self.slopes[sides]),
            np.log1p(drift) / 2,
            np.linalg.norm(excess * self.inverse_ranges, axis=1),
        )


def _clear_part(slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return `slopes` shrunk towards zero, which they reach if they are not clear."""
    doubt = _CLEAR**2 * variances
    return slopes * (1 - doubt / np.maximum(np.square(slopes), doubt))


def _binned_variance(x: np.ndarray, residuals: np.ndarray) -> float:
    """Return the variance of `residuals` that bins of `x` explain, beyond chance."""
    bins = np.searchsorted(np.quantile(x, np.arange(1, _N_BINS) / _N_BINS), x)
    counts, sums = np.bincount(bins), np.bincount(bins, residuals - residuals.mean())
    explained = (np.square(sums) / np.maximum(counts, 1)).sum()
    return max(explained - _N_BINS * residuals.var(), 0) / len(x)


def fit_trend(
    X: np.ndarray,
    line: LinearRidge,
    residuals: np.ndarray,
    weights: np.ndarray,
    noise: float,
    columns: np.ndarray,
) -> Trend:
    """Return the trend, from a `line` and its out-of-fold `residuals`.

    `weights` sum to the effective number of rows, `noise` is the size of the best
    learner's errors, and `columns` are those that matter.
    """
    box = np.stack([X.min(0), X.max(0)])
    ranges = np.where(box[1] > box[0], box[1] - box[0], np.inf)
    variance = max(np.average(np.square(residuals), weights=weights), noise**2)

    def slopes_among(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        w = rows * weights[:, None]
        centred = X - (w * X).sum(0) / w.sum(0)
        squares = (w * np.square(centred)).sum(0) + 1e-9
        return residuals @ (w * centred) / squares, variance / squares

    slope_variances = slopes_among(np.ones(X.shape, bool))[1]
    low, high = np.quantile(X, [_OUTER_SHARE, 1 - _OUTER_SHARE], axis=0)
    bends = np.stack([_clear_part(*slopes_among(end)) for end in (low >= X, high <= X)])
    slopes = _clear_part(line.slopes, slope_variances)
    slopes = np.where(slopes * (slopes + bends) > 0, slopes + bends, 0)
    matters = np.isin(np.arange(X.shape[1]), columns)
    curves = max(variance - (_CLEARLY_WORSE * noise) ** 2, 0)
    own = np.zeros(X.shape[1])
    own[columns] = [_binned_variance(X[:, j], residuals) for j in columns]
    curves = np.minimum(
        own + matters * max(curves - _BINNED_OUT * own.sum(), 0), curves
    )
    squared_error = (_NOISE_ERROR * noise) ** 2 + _CURVE_ERROR**2 * curves
    drifts = (
        np.square(bends)
        + squared_error / ranges**2
        + np.isfinite(ranges) * slope_variances
    )
    return Trend(box, slopes, np.sqrt(drifts) / noise, matters / ranges)
