"""Batched searches: in sorted rows, for roots, for maxima and for level sets."""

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
    """
    x, last_step = start, np.abs(high - low)
    active = np.ones(x.shape, bool)
    for _ in range(200):
        value, slope = function(x)
        low, high = np.where(value < 0, x, low), np.where(value < 0, high, x)
        active &= (np.abs(value) > 1e-11) & (high - low > 1e-14 * (1 + np.abs(x)))
        if not active.any():
            break
        with np.errstate(all="ignore"):
            newton = x - value / slope
        good = (newton > low) & (newton < high) & (np.abs(newton - x) < last_step * 0.7)
        trial = np.where(good, newton, (low + high) / 2)
        last_step = np.where(good, np.abs(trial - x), high - low)
        x = np.where(active, trial, x)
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


def highest_density_regions(
    knots: np.ndarray, log_pdf: np.ndarray, coverage: float
) -> list[np.ndarray]:
    """Return the intervals (k, 2) a row above the level that holds `coverage`.

    The log density is taken as linear between the sorted `knots` (n, m).
    """
    # The slight tilt decides which part of a flat density is left out.
    position = (knots - knots[:, :1]) / (knots[:, -1:] - knots[:, :1])
    logs = log_pdf - log_pdf.max(1, keepdims=True) - 1e-6 * np.abs(position - 0.5)
    logs = np.maximum(logs, -60.0)
    lower = np.minimum(logs[:, 1:], logs[:, :-1])
    rise = np.maximum(np.abs(np.diff(logs)), 1e-12)
    lower, upper = np.exp(lower), np.exp(lower + rise)
    run = np.diff(knots) / rise
    wanted = coverage * (run * (upper - lower)).sum(1, keepdims=True)
    level = np.full((len(knots), 1), -30.0)
    for halving in range(1, 38):
        kept = upper - np.clip(np.exp(level), lower, upper)
        enough = np.einsum("nm,nm->n", run, kept)[:, None] >= wanted
        level += np.where(enough, 30.0, -30.0) / 2**halving
    return list(map(_positive_intervals, knots, logs - level + 1e-9))


def _positive_intervals(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    above = values >= 0
    at = np.flatnonzero(above[1:] != above[:-1])
    share = values[at] / (values[at] - values[at + 1])
    crossings = knots[at] + share * (knots[at + 1] - knots[at])
    ends = knots[:1][above[:1]], crossings, knots[-1:][above[-1:]]
    return np.concatenate(ends).reshape(-1, 2)
