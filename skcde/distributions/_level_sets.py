"""Highest-density regions, HPD values and conformity scores of a block of rows.

The conformity score is the log of the mass at a density no higher than y's: log(1 - HPD
value). That mass rounds to zero in the tails, where a wrong model puts real rows, so a
tiny multiple of the density is added. The score then rises strictly with the density,
and inverting it gives exactly the y's that conform.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._quadrature import padded
from .._runtime import jit

if TYPE_CHECKING:
    from ._densities import Densities

_FLOOR = 60.0  # Nats below the peak, at which a density is taken as zero.
_KNOTS = 600
_TAIL = 20.0  # Minus the log of that multiple, for a density whose peak is 1.
_OUTWARDS = np.exp2(np.arange(-6.0, 40.0))  # In widths of the tabulated range.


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
    """The mass below each level, for `logs` that are linear between `knots`."""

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


def _respaced(knots: np.ndarray) -> np.ndarray:
    """Return one row's knots made up to twice as dense if few, or thinned if many."""
    knots = np.unique(knots)
    step = np.clip(len(knots) / _KNOTS, 0.5, 4.0)
    ranks = np.arange(len(knots))
    return np.interp(np.arange(0, ranks[-1] + step, step), ranks, knots)


def _around_peak(knots: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Return more knots (rows, k) about each row's highest, where a line fits worst."""
    peak = np.take_along_axis(knots, logs.argmax(1)[:, None], 1)
    gaps = np.abs(knots - peak)
    step = np.where(gaps > 1e-13 * np.abs(peak), gaps, np.inf).min(1, keepdims=True)
    more = peak + step * np.linspace(-2, 2, 32)
    return more.clip(knots[:, :1], knots[:, -1:])


class LevelSets:
    """Those of continuous densities of one column. Arguments are of shape (rows,)."""

    def __init__(self, densities: "Densities") -> None:
        self.densities = densities

    def _logs(self, y: np.ndarray) -> np.ndarray:
        return self.densities.logpdf(y[..., None])

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted knots (rows, m), and the log density at them."""
        knots = padded([_respaced(row) for row in self.densities.knots()])
        logs = self._logs(knots)
        more = _around_peak(knots, logs)
        knots, logs = np.hstack([knots, more]), np.hstack([logs, self._logs(more)])
        order = np.argsort(knots, axis=1)
        return np.take_along_axis(knots, order, 1), np.take_along_axis(logs, order, 1)

    @cached_property
    def _table(self) -> LevelSetTable:
        return LevelSetTable(*self._profile)

    @cached_property
    def _top(self) -> np.ndarray:
        return self._profile[1].max(1)

    def _mass_up_to(self, levels: np.ndarray) -> np.ndarray:
        return self._table.mass_below(levels)

    def _scores(self, levels: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            log_mass = np.log(self._mass_up_to(levels))
        return np.logaddexp(log_mass, levels - self._top - _TAIL)

    def mass_below(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mass of values less likely than `y`, and of those no likelier."""
        mass = self._mass_up_to(self._logs(y[:, None])[:, 0])
        return mass, mass

    def conformity(self, y: np.ndarray) -> np.ndarray:
        """Return the score of `y`, which is -inf outside the support."""
        return self._scores(self._logs(y[:, None])[:, 0])

    def conforming(self, thresholds: np.ndarray) -> Intervals:
        """Return the values whose score is `thresholds` or more."""
        highest = self._top + thresholds + _TAIL
        levels = last_outside(
            lambda levels: self._scores(levels) >= thresholds - 1e-9,
            highest - 4 * _TAIL,
            highest,
        )[:, None]
        support, (knots, logs) = self.densities.support, self._profile
        first, last = knots[:, :1], knots[:, -1:]
        inside = logs >= levels
        is_open = np.hstack([first > support.low, last < support.high])
        if (inside[:, [0, -1]] & is_open).any():  # The region goes beyond the knots.
            left = np.maximum(first - (last - first) * _OUTWARDS[::-1], support.low)
            right = np.minimum(last + (last - first) * _OUTWARDS, support.high)
            knots = np.hstack([left, knots, right])
            outer = (self._logs(y) >= levels for y in (left, right))
            inside = np.hstack([next(outer), inside, next(outer)])

        def crossings(row: np.ndarray, at: np.ndarray) -> np.ndarray:
            place = np.arange(len(row)) - np.searchsorted(row, row)
            leaving = inside[row, at]
            outer, inner = np.tile(first, (2, 1, place.max() + 1))
            outer[row, place] = knots[row, at + leaving]
            inner[row, place] = knots[row, at + ~leaving]
            ends = last_outside(lambda y: self._logs(y) >= levels, outer, inner)
            return ends[row, place]

        return intervals_where(inside, knots, crossings)

    def highest(self, coverage: np.ndarray) -> Intervals:
        """Return the smallest sets that hold `coverage`."""
        table = self.densities.tabulated()
        knots = table.knots()
        return highest_density_regions(knots, table.logpdf(knots[..., None]), coverage)
