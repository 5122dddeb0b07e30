"""A conformity score that rises with the density, and the sets on which it is high.

The score, *typicality*, is the log of the mass that lies at a lower density than y
does: log(1 - HPD value). That mass rounds to zero in the tails, where a wrong model
puts real rows, so a tiny multiple of the density is added. The score then rises
strictly with the density, and inverting it gives exactly the y's that conform.
"""

from collections.abc import Callable

import numpy as np

from ..distributions import (
    ROW_FLOATS,
    Densities,
    Distribution,
    Profile,
    of_each_row,
    standard_logpdf,
)

_TAIL = 20.0  # Minus the log of that multiple, for a density whose peak is 1.
_OUTWARDS = np.exp2(np.arange(-6.0, 40.0))  # In widths of the tabulated range.


def _typicality(profile: Profile, levels: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        log_mass = np.log(profile.mass_below(levels))
    return np.logaddexp(log_mass, levels - profile.top - _TAIL)


def typicality(Y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """Return the score (rows,) of `Y` (rows, 1); it is -inf outside the support."""
    return of_each_row(
        distribution,
        lambda densities, levels: _typicality(Profile(densities), levels),
        standard_logpdf(Y, distribution),
    )


def _last_outside(
    is_inside: Callable[[np.ndarray], np.ndarray], outer: np.ndarray, inner: np.ndarray
) -> np.ndarray:
    """Return the boundaries between `outer` and `inner`, erring outwards."""
    for _ in range(36):
        middle = (outer + inner) / 2
        inside = is_inside(middle)
        outer, inner = np.where(inside, outer, middle), np.where(inside, middle, inner)
    return outer


def _levels(profile: Profile, threshold: float) -> np.ndarray:
    """Return the log densities (rows,) just below a typicality of `threshold`."""
    highest = profile.top + threshold + _TAIL
    return _last_outside(
        lambda levels: _typicality(profile, levels) >= threshold - 1e-9,
        highest - 4 * _TAIL,
        highest,
    )


def _intervals_above(
    densities: Densities, profile: Profile, levels: np.ndarray
) -> list[np.ndarray]:
    """Return each row's intervals (k, 2) with a log density of `levels` or more."""

    def is_inside(y: np.ndarray) -> np.ndarray:
        return densities.logpdf(y[..., None]) >= levels[:, None]

    low, high = densities.support.low, densities.support.high
    first, last = profile.knots[:, :1], profile.knots[:, -1:]
    left = np.maximum(first - (last - first) * _OUTWARDS[::-1], low)
    right = np.minimum(last + (last - first) * _OUTWARDS, high)
    knots = np.hstack([left, profile.knots, right])
    inside = np.hstack(
        [is_inside(left), profile.logs >= levels[:, None], is_inside(right)]
    )
    crosses = inside[:, 1:] != inside[:, :-1]
    counts = crosses.sum(1)
    at = np.argsort(~crosses, axis=1, kind="stable")[:, : max(counts.max(), 1)]
    leaving = np.take_along_axis(inside, at, 1)
    outer, inner = (np.take_along_axis(knots, at + s, 1) for s in (leaving, ~leaving))
    ends = _last_outside(is_inside, outer, inner)
    return [
        np.concatenate([low[row[:1]], end[:count], high[row[-1:]]]).reshape(-1, 2)
        for row, end, count in zip(inside, ends, counts, strict=True)
    ]


def typical_regions(distribution: Distribution, threshold: float) -> list[np.ndarray]:
    """Return each row's intervals (k, 2) with a `typicality` of `threshold` or more."""
    if np.isneginf(threshold):
        return [distribution.support for _ in range(len(distribution))]
    regions = [np.empty((0, 2))] * len(distribution)
    for rows, densities in distribution._blocks(ROW_FLOATS):
        profile = Profile(densities)
        found = _intervals_above(densities, profile, _levels(profile, threshold))
        for row, intervals in zip(rows, found, strict=True):
            ends = distribution._restored(intervals)
            regions[row] = distribution._support.joined_at_seam(ends)
    return regions
