"""Densities taken through an increasing map, from a model's units to the user's."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np

from .._persistence import saved
from .._quadrature import subdivided
from ._densities import Densities, Rule
from ._support import Support

# Far enough that no density is left, near enough that fourth powers are finite.
_FARTHEST = 1e50


@saved("Units")
@dataclass(frozen=True)
class Units:
    """The mean and scale of each column."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray | None = None) -> "Units":
        """Return a table's units. A column that is constant keeps the scale 1."""
        size = np.abs(table).max(0)
        # Dividing by a power of two is exact, and keeps the squares finite.
        power = np.ldexp(0.5, np.frexp(size)[1])
        shrunk = table / power
        flat = constant_columns(table)
        weights = np.ones(len(table)) if weights is None else weights
        shares = weights / weights.sum()
        mean = shares @ shrunk
        scale = np.sqrt(shares @ np.square(shrunk - mean))
        return cls(
            np.where(flat, table[0], mean * power), np.where(flat, 1.0, scale * power)
        )

    @classmethod
    def identity(cls, n_columns: int) -> "Units":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    @property
    def log_jacobian(self) -> float:
        """What to add to a standardised log density."""
        return -float(np.log(self.scale).sum())

    def log_slope(self, values: np.ndarray) -> float:
        return self.log_jacobian

    def take(self, columns: list[int]) -> "Units":
        return Units(self.mean[columns], self.scale[columns])

    def standardise(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            result = (values - self.mean) / self.scale
        return np.clip(result, -_FARTHEST, _FARTHEST, out=result)

    def restore(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.mean


def constant_columns(table: np.ndarray) -> np.ndarray:
    """Return which columns vary by no more than rounding error."""
    low, high = table.min(0) / 2, table.max(0) / 2
    return high - low <= 4 * np.finfo(float).eps * np.abs(high)


class Warp(Protocol):
    """An increasing map of each column of points (..., columns).

    One of several columns can also `take` some of them.
    """

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Return the finite values that a model sees."""

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Return the inverse of `standardise`."""

    def log_slope(self, values: np.ndarray) -> np.ndarray | float:
        """Return the log Jacobian of `standardise`, (...)."""


@saved("LogWarp")
@dataclass(frozen=True)
class LogWarp:
    """The log of one column's distance from a `bound`, and then `units`.

    Nearer than `start` and farther than `stop` the map goes on as a straight line. So
    the density is finite at the bound, and a model's tails are not exponentiated.
    `sign` is 1 for a lower bound and -1 for an upper one.
    """

    sign: float
    bound: float
    start: float
    stop: float
    units: Units

    def with_units(self, units: Units) -> Self:
        return replace(self, units=units)

    def _nearest(self, values: np.ndarray) -> np.ndarray:
        return np.clip(self.sign * (values - self.bound), self.start, self.stop)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        near = self._nearest(values)
        with np.errstate(over="ignore"):
            logs = np.log(near) + self.sign * (values - self.bound) / near - 1
        return self.units.standardise(self.sign * logs)

    def restore(self, values: np.ndarray) -> np.ndarray:
        logs = self.sign * self.units.restore(values)
        near = logs.clip(np.log(self.start), np.log(self.stop))
        return self.bound + self.sign * np.exp(near) * (1 + logs - near)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        return self.units.log_jacobian - np.log(self._nearest(values))[..., 0]


@saved("ScoreWarp")
@dataclass(frozen=True)
class ScoreWarp:
    """A piecewise linear map of one column, from `knots` to their `scores`.

    Beyond the knots it goes on at its mean slope.
    """

    knots: np.ndarray
    scores: np.ndarray

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return _interpolated(values, self.knots, self.scores)

    def restore(self, values: np.ndarray) -> np.ndarray:
        return _interpolated(values, self.scores, self.knots)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        outer = np.ptp(self.scores) / np.ptp(self.knots)
        slopes = np.r_[outer, np.diff(self.scores) / np.diff(self.knots), outer]
        return np.log(slopes)[np.searchsorted(self.knots, values[..., 0])]


def _interpolated(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    beyond = x - x.clip(knots[0], knots[-1])
    with np.errstate(over="ignore"):
        beyond = (beyond * np.ptp(values) / np.ptp(knots)).clip(-1e50, 1e50)
    return np.interp(x, knots, values) + beyond


class Transformed(Densities):
    """The densities of y on `support`, where ``warp.standardise(y)`` has `inner`."""

    def __init__(self, inner: Densities, warp: Warp, support: Support) -> None:
        self.inner, self.warp, self.support = inner, warp, support

    def __len__(self) -> int:
        return len(self.inner)

    def _inward(self, Y: np.ndarray) -> np.ndarray:
        inner = self.inner.support
        Z = self.warp.standardise(np.clip(Y, self.support.low, self.support.high))
        return np.clip(Z, inner.low, inner.high)

    def _outward(self, Z: np.ndarray) -> np.ndarray:
        """Return `Z` in the user's units. What is on a bound stays exactly on it."""
        outer, inner = self.support, self.inner.support
        Y = np.clip(self.warp.restore(Z), outer.low, outer.high)
        for bound, standard in (outer.low, inner.low), (outer.high, inner.high):
            if np.isfinite(standard).any():
                size = np.abs(np.nan_to_num(standard, posinf=0, neginf=0))
                slack = 1e-14 * (1 + size)
                Y = np.where(np.abs(Z - standard) <= slack, bound, Y)
        return Y

    def tabulated(self) -> "Transformed":
        return type(self)(self.inner.tabulated(), self.warp, self.support)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        is_finite = np.isfinite(Y)
        Y = self.support.wrap(np.where(is_finite, Y, 0.0))
        is_possible = self.support.contains(Y) & is_finite.all(-1)
        jacobian = np.where(is_possible, self.warp.log_slope(Y), -np.inf)
        return self.inner.logpdf(self._inward(Y)) + jacobian

    def _at_ends(self, y: np.ndarray, mass: np.ndarray) -> np.ndarray:
        mass = np.where(y <= self.support.low, 0.0, mass.clip(0, 1))
        return np.where(y >= self.support.high, 1.0, mass)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._at_ends(y, self.inner.cdf(self._inward(y)))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, height = self.inner.cdf_and_pdf(self._inward(y))
        slope = np.exp(self.warp.log_slope(y[..., None]))
        is_inside = self.support.contains(y[..., None])
        return self._at_ends(y, mass), height * slope * is_inside

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.minimum(self.inner.log_mass(self._inward(low), self._inward(high)), 0)

    def bounds(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high, guess = map(self._outward, self.inner.bounds(levels))
        return low, high, guess

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self._outward(self.inner.quantile(levels))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self._outward(self.inner.draw(uniforms))

    def knots(self) -> np.ndarray:
        knots = self.inner.knots()
        is_affine = isinstance(self.warp, Units)
        return self._outward(knots if is_affine else subdivided(knots, 2))

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        points, weights = self.inner.quadrature()
        return self._outward(points), weights

    def quick_rule(self) -> Rule | None:
        rule = self.inner.quick_rule()
        return rule and (self.warp.restore(rule[0]), rule[1])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(self.warp, Units):
            return super().moments()
        mean, variance = self.inner.moments()
        with np.errstate(over="ignore"):
            return self._outward(mean), np.square(np.sqrt(variance) * self.warp.scale)

    def deviations(self) -> np.ndarray:
        if not isinstance(self.warp, Units):
            return super().deviations()
        return self.inner.deviations() * self.warp.scale

    def mode(self) -> np.ndarray:
        is_affine = isinstance(self.warp, Units)
        return self._outward(self.inner.mode()) if is_affine else super().mode()

    def correlations(self) -> np.ndarray:
        is_affine = isinstance(self.warp, Units)
        return self.inner.correlations() if is_affine else super().correlations()

    def _finite_inward(self, Y: np.ndarray) -> np.ndarray:
        is_finite = np.isfinite(Y)
        return np.where(is_finite, self._inward(np.where(is_finite, Y, 0.0)), Y)

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        logs = self.inner.log_box(self._finite_inward(low), self._finite_inward(high))
        fixed, warp = np.flatnonzero(low[0] == high[0]).tolist(), cast(Any, self.warp)
        is_possible = self.support.take(fixed).contains(low[:, fixed])
        return logs + np.where(
            is_possible, warp.take(fixed).log_slope(low[:, fixed]), -np.inf
        )

    def conditional(self, kept: list[int], values: np.ndarray) -> "Transformed":
        inner = self.inner.conditional(kept, self._finite_inward(values))
        warp = cast(Any, self.warp).take(kept)
        return Transformed(inner, warp, self.support.take(kept))
