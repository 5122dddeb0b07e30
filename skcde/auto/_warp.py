"""Choose a shifted logarithm of y, or its mirror image, on which errors are regular."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._data import winsorized
from .._learners import leave_one_out_errors
from ..distributions import LogWarp, Support, Units
from ..residual import Responses

# Set by judgement, and checked on the tuning tables that doc/auto.rst describes.
_SHIFTS = (0.03, 0.1, 0.3, 1.0, 3.0)  # From y's extreme to the logarithm's pole.
_MIN_GAIN, _MIN_TOTAL_GAIN = 0.02, 2.0  # Nats per row, and in all.
_MAX_REACH = 4.0  # Of the logarithm, in ranges of y without its outliers.
_MAX_ROWS = 750
_DEGREES = 8.0


def _candidates(y: np.ndarray, bulk: np.ndarray) -> list[LogWarp]:
    """Return logarithms that go on as lines beyond the range of `y`, less outliers."""
    low, high, plain = bulk.min(), bulk.max(), Units(np.zeros(1), np.ones(1))
    warps = [
        LogWarp(
            sign,
            end - sign * shift,
            shift,
            shift + min(reach, _MAX_REACH * (high - low)),
            plain,
        )
        for sign, end, reach in (
            (1.0, low, y.max() - low),
            (-1.0, high, high - y.min()),
        )
        for shift in _SHIFTS
    ]
    logs = [warp.standardise(bulk[:, None]) for warp in warps]
    pairs = zip(warps, logs, strict=True)
    return [warp.with_units(Units(z.mean(0), z.std(0))) for warp, z in pairs]


def best_warp(X: np.ndarray, y: np.ndarray, n_steps: int, seed: int) -> LogWarp | None:
    """Return the warp of likeliest leave-one-out errors, if it beats y's own scale.

    `y` has a bulk of about unit spread, and the rows are in random order.
    """
    bulk = winsorized(y)  # An outlier is no reason for a logarithm.
    if np.ptp(bulk[:_MAX_ROWS]) < 1e-6:
        return None
    warps, X, Y = _candidates(y, bulk), X[:_MAX_ROWS], bulk[:_MAX_ROWS, None]
    scores = ndtri((rankdata(Y) - 0.5) / len(Y))
    targets = np.hstack([Y, *(warp.standardise(Y) for warp in warps)])
    errors = leave_one_out_errors(X, scores, targets, n_steps, seed)
    scales = 1.1 * np.abs(errors).mean(0) + 1e-12
    tails = np.log1p(np.square(errors / scales) / _DEGREES).mean(0)
    logs = -np.log(scales) - (_DEGREES + 1) / 2 * tails
    gains = logs[1:] - logs[0] + [warp.log_slope(Y).mean() for warp in warps]
    is_worthwhile = gains.max() > max(_MIN_GAIN, _MIN_TOTAL_GAIN / len(Y))
    return warps[gains.argmax()] if is_worthwhile else None


def warped_rows(
    warp: LogWarp, rows: Responses, support: Support
) -> tuple[Responses, Support, np.ndarray]:
    """Return the rows and the support on the warped scale, and the log Jacobians."""

    def warped(values: np.ndarray) -> np.ndarray:
        return np.where(
            np.isinf(values), values, warp.standardise(values[:, None])[:, 0]
        )

    slopes = np.where(rows.low == rows.high, warp.log_slope(rows.y[:, None]), 0)
    moved = replace(
        rows, y=warped(rows.y), low=warped(rows.low), high=warped(rows.high)
    )
    return (
        moved,
        replace(support, low=warped(support.low), high=warped(support.high)),
        slopes,
    )
