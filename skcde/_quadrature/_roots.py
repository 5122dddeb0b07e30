"""Batched searches: in sorted rows, for roots and for maxima."""

from collections.abc import Callable

import numpy as np


def count_below(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many entries of each sorted row (n, m) are below `values` (n, k)."""
    size = rows.shape[1]
    count = np.zeros(np.broadcast_shapes((len(rows), 1), values.shape), np.intp)
    for bit in reversed(range(size.bit_length())):
        trial = np.minimum(count + (1 << bit), size)
        count = np.where(np.take_along_axis(rows, trial - 1, 1) < values, trial, count)
    return count


def chosen_indices(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return the draws (n, k) that `uniforms` make from rows of `weights` (n, m)."""
    totals = np.cumsum(weights, axis=1)
    return count_below(totals, (1 - uniforms) * totals[:, -1:])


def increasing_root(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    low: np.ndarray,
    high: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Return the zeros of `function`, which gives a relative error and its slope.

    Newton steps, with bisection wherever one would leave the bracket or is slow.
    `function` gets NaN where the zero has been found.
    """
    x, last_step = start, np.abs(high - low)
    active = np.ones(x.shape, bool)
    for _ in range(200):
        value, slope = function(np.where(active, x, np.nan))
        is_low, error = value < 0, np.abs(value)
        low, high = np.where(is_low, x, low), np.where(is_low, high, x)
        active &= (error > 1e-11) & (high - low > 1e-15 * np.abs(x))
        with np.errstate(all="ignore"):
            newton = x - value / slope
        step = np.abs(newton - x)
        good = (newton > low) & (newton < high) & (step < last_step * 0.7)
        x = np.where(active, np.where(good, newton, (low + high) / 2), x)
        last_step = np.where(good, step, high - low)
        active &= ~good | (error > 1e-7)  # A Newton step squares so small an error.
        if not active.any():
            break
    return x


def local_maximum(
    function: Callable[[np.ndarray], np.ndarray], start: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Climb from `start` (n, d) by compass search; `function` maps (n, k, d)."""
    d = start.shape[1]
    moves = np.vstack([np.zeros(d), np.eye(d), -np.eye(d)])
    rows, x = np.arange(len(start)), start
    for _ in range(30 * d + 10):
        trials = x[:, None] + step[:, None] * moves
        best = function(trials).argmax(1)
        x = trials[rows, best]
        step = np.where(best[:, None] == 0, step / 2, step)
    return x
