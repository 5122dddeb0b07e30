"""Level sets of one-column densities whose log is taken as linear between knots."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime import jit

_FLOOR = 60.0  # Nats below the peak, at which a density is taken as zero.


class Intervals(NamedTuple):
    """The disjoint intervals of several rows, in order of row and then of position."""

    row: np.ndarray  # (k,)
    ends: np.ndarray  # (k, 2)


@jit
def _fill_levels(
    run: np.ndarray,
    lower: np.ndarray,
    gain: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        level, step, r, a, g = -_FLOOR / 2, _FLOOR / 2, run[row], lower[row], gain[row]
        for _ in range(37):
            height, mass, step = np.exp(level), 0.0, step / 2
            for i in range(len(r)):
                mass += r[i] * min(max(height - a[i], 0.0), g[i])
            level += step if mass <= wanted[row] else -step
        out[row] = level


class LevelSetTable:
    """The mass below each level of densities with `logs` at `knots` (rows, m)."""

    def __init__(self, knots: np.ndarray, logs: np.ndarray) -> None:
        self.top = logs.max(1)
        logs = np.maximum(logs - self.top[:, None], -_FLOOR)
        self._lower = np.exp(np.minimum(logs[:, 1:], logs[:, :-1]))
        rise = np.maximum(np.abs(np.diff(logs)), 1e-12)
        self._gain = self._lower * np.expm1(rise)
        run = np.diff(knots) / (knots[:, -1:] - knots[:, :1]) / rise
        self._run = run / (run * self._gain).sum(1, keepdims=True)

    def mass_below(self, levels: np.ndarray) -> np.ndarray:
        """Return the mass (rows,) where the log density is under `levels` (rows,)."""
        height = np.exp(np.minimum(levels - self.top, 1.0))[:, None]
        gain = np.clip(height - self._lower, 0.0, self._gain)
        return np.minimum(np.einsum("nm,nm->n", self._run, gain), 1.0)

    def levels_over(self, masses: np.ndarray) -> np.ndarray:
        """Return the log densities (rows,) that have `masses` (rows,) below them."""
        out = np.empty(len(masses))
        _fill_levels(self._run, self._lower, self._gain, masses, out)
        return out + self.top


def intervals_where(
    inside: np.ndarray, knots: np.ndarray, crossings: Callable[..., np.ndarray]
) -> Intervals:
    """Return the runs of `knots` (rows, m) that are `inside`.

    ``crossings(row, at)`` gives the boundaries between the knots `at` and `at + 1`.
    """
    m = knots.shape[1]
    row, after = np.nonzero(np.diff(inside, prepend=False, append=False))
    ends, is_inner = knots[row, after.clip(0, m - 1)], (after > 0) & (after < m)
    if is_inner.any():
        ends[is_inner] = crossings(row[is_inner], after[is_inner] - 1)
    return Intervals(row[::2], ends.reshape(-1, 2))


def highest_density_regions(
    knots: np.ndarray, logs: np.ndarray, coverage: np.ndarray
) -> Intervals:
    """Return the intervals above the level that holds each row's `coverage`."""
    # The slight tilt decides which part of a flat density is left out.
    position = (knots - knots[:, :1]) / (knots[:, -1:] - knots[:, :1])
    logs = logs - logs.max(1, keepdims=True) - 1e-6 * np.abs(position - 0.5)
    logs = np.maximum(logs, -_FLOOR)
    excess = logs - LevelSetTable(knots, logs).levels_over(1 - coverage)[:, None] + 1e-9

    def crossings(row: np.ndarray, at: np.ndarray) -> np.ndarray:
        share = excess[row, at] / (excess[row, at] - excess[row, at + 1])
        return knots[row, at] + share * (knots[row, at + 1] - knots[row, at])

    return intervals_where((excess >= 0) & (coverage > 0)[:, None], knots, crossings)


def last_outside(
    is_inside: Callable[[np.ndarray], np.ndarray], outer: np.ndarray, inner: np.ndarray
) -> np.ndarray:
    """Return the boundaries between `outer` and `inner`, erring outwards."""
    for _ in range(36):
        middle = (outer + inner) / 2
        inside = is_inside(middle)
        outer, inner = np.where(inside, outer, middle), np.where(inside, middle, inner)
    return outer
