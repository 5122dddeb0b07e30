"""A y that is recorded in steps: counts, ratings and rounded measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._persistence import saved
from .._quadrature import distinct_sorted
from ._densities import Densities, Rule
from ._level_sets import Intervals, LevelSets, intervals_where
from ._mixture import mixed
from ._support import Support

_MAX_RUN = 512  # Steps about the median that are all knots, whatever the density.
_SUMMED_STEPS = 24
_MAX_BULK = 8192  # The most steps that are listed one by one, for a mode or a region.
_BULK_TAIL = 0.005  # Of the mass outside a region, the share that is not listed.
_EQUAL = 1e-9  # Nats within which two steps are as likely.


@saved("Steps")
@dataclass(frozen=True)
class Steps:
    """The values ``origin + k * size``, for whole numbers k."""

    size: float
    origin: float

    @classmethod
    def through(cls, value: float, size: float) -> "Steps":
        """Return steps that hold `value`, and 0 too if they can."""
        plain = cls(size, 0.0)
        return plain if plain.holds(np.array(value)) else cls(size, value % size)

    def _index(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return y in steps, and the rounding error that single precision leaves."""
        with np.errstate(over="ignore"):
            index = (y - self.origin) / self.size
        return index, np.minimum(1e-6 + 2e-7 * np.abs(index), 0.01)

    def _value(self, index: np.ndarray) -> np.ndarray:
        per_unit = 1 / self.size  # 3 / 10 is the 0.3 that users write; 3 * 0.1 is not.
        if per_unit > 1 and abs(per_unit - round(per_unit)) < 1e-12 * per_unit:
            return self.origin + index / round(per_unit)
        return self.origin + index * self.size

    def holds(self, y: np.ndarray) -> np.ndarray:
        index, slack = self._index(y)
        return np.isfinite(index) & (
            np.abs(np.abs(np.modf(index)[0]) - 0.5) >= 0.5 - slack
        )

    def nearest(self, y: np.ndarray) -> np.ndarray:
        return self._value(np.floor(self._index(y)[0] + 0.5))

    def within(
        self, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last step from `low` to `high`."""
        (first, below), (last, above) = self._index(low), self._index(high)
        return self._value(np.ceil(first - below)), self._value(np.floor(last + above))

    def edges(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the range of what rounds to the steps from `low` to `high`."""
        first, last = self.within(low, high)
        return first - self.size / 2, last + self.size / 2


class Discretised(Densities):
    """A continuous `latent` y, rounded to `steps`.

    The density of any y is the probability of its nearest step over the step's size.
    """

    steps: Steps

    def __init__(self, latent: Densities, steps: Steps, support: Support) -> None:
        self.latent, self.steps, self.support = latent, steps, support

    def __len__(self) -> int:
        return len(self.latent)

    @classmethod
    def merged(cls, parts: Sequence[Any], weights: np.ndarray) -> "Discretised":
        latent = mixed([part.latent for part in parts], weights)
        support = Support.around(part.support for part in parts)
        return Discretised(latent, parts[0].steps, support)

    def tabulated(self) -> "Discretised":
        return Discretised(self.latent.tabulated(), self.steps, self.support)

    def _snapped(self, latent: np.ndarray) -> np.ndarray:
        support, slack = self.latent.support, self.steps.size / 4
        return self.steps.nearest(
            latent.clip(support.low + slack, support.high - slack)
        )

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        support, size, is_finite = self.latent.support, self.steps.size, np.isfinite(Y)
        y = self.steps.nearest(support.wrap(np.where(is_finite, Y, 0.0)))[..., 0]
        logs = self.latent.log_mass(y - size / 2, y + size / 2) - np.log(size)
        is_vast = np.abs(y) > 1e12 * size  # Floats cannot hold such a step's edges.
        if is_vast.any() or np.isneginf(logs).any():
            logs = np.where(is_vast | np.isneginf(logs), self.latent.logpdf(Y), logs)
        is_inside = is_finite[..., 0] & (support.low < y) & (y < support.high)
        return np.where(is_inside, logs, -np.inf)

    def pmf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logpdf(y[..., None])) * self.steps.size * self.steps.holds(y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.latent.cdf(self.steps.edges(y, y)[1])

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self.latent.logsf(self.steps.edges(y, y)[1])

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        first, last = self.steps.edges(low, high)
        logs = self.latent.log_mass(first, np.maximum(first, last))
        return np.where(last > first + self.steps.size / 2, logs, -np.inf)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        # A level that is a step's own cdf belongs to that step, not to the next.
        slack = 1e-13 + 1e-9 * np.minimum(levels, 1 - levels)
        return self._snapped(
            self.latent.quantile(np.maximum(levels - slack, levels / 2))
        )

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self._snapped(self.latent.draw(uniforms))

    @cached_property
    def _knots(self) -> np.ndarray:
        knots = self.latent.knots()
        run = self.steps.size * (np.arange(_MAX_RUN) - _MAX_RUN // 2)
        run = (self.quantile(np.full((1, 1), 0.5)) + run).clip(
            knots[:, :1], knots[:, -1:]
        )
        return distinct_sorted(self._snapped(np.hstack([knots, run])))

    def knots(self) -> np.ndarray:
        return self._knots

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        return self._knots[..., None], _masses_at(self._knots, self.latent)

    def quick_rule(self) -> Rule | None:
        """Return the latent rule, with exact probabilities for the steps at the mean.

        What that rule misjudges of the mass on either side goes to the next step there.
        """
        rule, size = self.latent.quick_rule(), self.steps.size
        if rule is None or self.support.periodic[0]:
            return None
        y, weights = self._snapped(rule[0][..., 0]), rule[1]
        first = self._snapped(np.vecdot(weights, y)[:, None] - size * _SUMMED_STEPS / 2)
        run = first + size * np.arange(-1, _SUMMED_STEPS + 1)
        edges = run[:, 1:] - size / 2
        masses = np.diff(self.latent.cdf(edges), prepend=0, append=1)
        below, above = weights * (y < edges[:, :1]), weights * (y > edges[:, -1:])
        masses[:, [0, -1]] -= np.column_stack([below.sum(1), above.sum(1)])
        return np.hstack([y, run])[..., None], np.hstack([below + above, masses])

    def mode(self) -> np.ndarray:
        return likeliest_knot(self)

    def level_sets(self) -> LevelSets:
        return StepLevelSets(self)


def _masses_at(knots: np.ndarray, densities: Densities) -> np.ndarray:
    """Return the probability of each knot's step, and of the skipped ones beside it."""
    middles = knots[:, 1:] / 2 + knots[:, :-1] / 2
    mass = np.where(middles < knots[:, -1:], densities.cdf(middles), 1.0)
    return np.diff(mass, prepend=0, append=1).clip(0)


def _bulk(densities: Densities, tail: np.ndarray) -> Rule | None:
    """Return the steps that leave out each `tail`, and their masses, each (rows, m).

    If they are too many, there are none.
    """
    assert densities.steps is not None
    size = densities.steps.size
    ends = densities.quantile(np.column_stack([tail, 1 - tail]).clip(1e-12, 1 - 1e-12))
    count = np.rint(np.ptp(ends, axis=1, keepdims=True) / size)
    if count.max() > _MAX_BULK or np.abs(ends).max() > 1e12 * size:
        return None
    places = np.minimum(np.arange(-1, count.max() + 1), count)
    steps = densities.steps.nearest(ends[:, :1] + size * places)
    return steps[:, 1:], np.diff(densities.cdf(steps))


def likeliest_knot(densities: Densities) -> np.ndarray:
    if (bulk := _bulk(densities, np.full(1, _BULK_TAIL / 10))) is None:
        knots = densities.knots()
        bulk = knots, densities.logpdf(knots[..., None])
    return np.take_along_axis(bulk[0], bulk[1].argmax(1)[:, None], 1)


class StepLevelSets(LevelSets):
    """Those of densities on steps. An interval runs from one step to another."""

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        knots = self.densities.knots()
        return knots, self._logs(knots)

    @cached_property
    def _masses(self) -> tuple[np.ndarray, np.ndarray]:
        knots, logs = self._profile
        return logs, _masses_at(knots, self.densities)

    def _mass_up_to(self, levels: np.ndarray) -> np.ndarray:
        logs, masses = self._masses
        return (masses * (logs <= levels[:, None] + _EQUAL)).sum(1).clip(0, 1)

    def mass_below(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = self._logs(y[:, None])[:, 0]
        return self._mass_up_to(levels - 2 * _EQUAL), self._mass_up_to(levels)

    def conforming(self, thresholds: np.ndarray) -> Intervals:
        row, ends = super().conforming(thresholds)
        steps, support = self.densities.steps, self.densities.support
        assert steps is not None
        high = support.high - support.periodic * steps.size / 2
        ends = np.column_stack(steps.within(ends[:, 0], np.minimum(ends[:, 1], high)))
        return Intervals(*(part[ends[:, 0] <= ends[:, 1]] for part in (row, ends)))

    def highest(self, coverage: np.ndarray) -> Intervals:
        if (bulk := _bulk(self.densities, _BULK_TAIL * (1 - coverage))) is None:
            return self.conforming(np.log1p(-coverage) + 1e-8)
        steps, masses = bulk
        ranked = -np.sort(-masses, axis=1)
        needed = (ranked.cumsum(1) < coverage[:, None] - 1e-9).sum(1, keepdims=True)
        least = np.take_along_axis(ranked, needed.clip(max=ranked.shape[1] - 1), 1)
        inside = masses >= least * (1 - _EQUAL)
        return intervals_where(
            inside, steps, lambda row, at: steps[row, at + ~inside[row, at]]
        )
