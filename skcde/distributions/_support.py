"""Bounded and periodic targets.

Every estimator meets them the same way: whatever it places at a point it also
places at that point's *images*, the reflections in the bounds or the shifts by the
period. That removes the bias at an edge and joins the ends of a circle.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product, zip_longest

import numpy as np

from .._persistence import saved


@saved("Support")
@dataclass(frozen=True)
class Support:
    """A box, with `low`, `high` and `periodic` of shape (columns,)."""

    low: np.ndarray
    high: np.ndarray
    periodic: np.ndarray

    @classmethod
    def unbounded(cls, n_columns: int) -> "Support":
        infinite = np.full(n_columns, np.inf)
        return cls(-infinite, infinite, np.zeros(n_columns, bool))

    @classmethod
    def around(cls, supports: Iterable["Support"]) -> "Support":
        """Return the smallest box that holds them all; their angles must agree."""
        box, *others = supports
        for other in others:
            if other is not box:
                low = np.minimum(box.low, other.low)
                high = np.maximum(box.high, other.high)
                box = cls(low, high, box.periodic)
        return box

    @property
    def n_columns(self) -> int:
        return len(self.low)

    @property
    def length(self) -> np.ndarray:
        return self.high - self.low

    @property
    def period(self) -> np.ndarray:
        """The `length` of each angle, and infinity for the other columns."""
        return np.where(self.periodic, self.length, np.inf)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether any bound is finite."""
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def take(self, columns: list[int]) -> "Support":
        return Support(self.low[columns], self.high[columns], self.periodic[columns])

    def column(self, index: int) -> "Support":
        return self.take([index])

    def contains(self, Y: np.ndarray) -> np.ndarray:
        """Return whether each point (..., columns) is inside; an angle always is."""
        return (self.periodic | ((self.low <= Y) & (self.high >= Y))).all(-1)

    def wrap(self, Y: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
        """Return `Y` with angles within the support, or half a turn of `centre`."""
        if not self.periodic.any():
            return Y
        period = np.where(self.periodic, self.length, 1.0)
        low = self.low if centre is None else centre - period / 2
        low = np.where(self.periodic, low, 0.0)
        is_outside = self.periodic & ((low > Y) | (low + period <= Y))
        return np.where(is_outside, low + (Y - low) % period, Y)

    def fold(self, Y: np.ndarray) -> np.ndarray:
        """Return the image of each point (..., columns) that lies in the support."""
        if not self.is_bounded:
            return Y
        Y = np.array(self.wrap(Y), float)
        for j in np.flatnonzero(~self.periodic):
            y, low, high = Y[..., j], self.low[j], self.high[j]
            if np.isfinite(high - low):  # Only for far points, since this costs digits.
                is_far = (y < 2 * low - high) | (y > 2 * high - low)
                y = np.where(is_far, low + (y - low) % (2 * (high - low)), y)
            if high < np.inf:
                y = np.minimum(y, 2 * high - y)
            Y[..., j] = y if low == -np.inf else np.maximum(y, 2 * low - y)
        return np.clip(Y, self.low, self.high, out=Y)

    def images(self, reach: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return signs and shifts, (images, columns), with the identity first.

        ``signs * y + shifts`` holds every image of an inner point y that is within
        `reach` of the support.
        """
        if not self.is_bounded:
            return np.ones((1, self.n_columns)), np.zeros((1, self.n_columns))
        reaches = np.broadcast_to(reach, self.low.shape)
        columns = map(_column_images, self.low, self.high, self.periodic, reaches)
        pairs = np.array(list(product(*columns)))
        return pairs[..., 0], pairs[..., 1]

    def column_images(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's own `images` within half its length of the support.

        A column with fewer than another is padded with images too far away to count.
        """
        reaches = self.length / 2
        columns = map(_column_images, self.low, self.high, self.periodic, reaches)
        pairs = np.array(list(zip_longest(*columns, fillvalue=(1.0, 1e10))))
        return pairs[..., 0], pairs[..., 1]

    def circular_mean(self, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the mean over axis -2 of `Y`, circular where a column is periodic."""
        mean = (weights[..., None, :] @ Y)[..., 0, :]
        for j in np.flatnonzero(self.periodic):
            turn = 2 * np.pi / self.length[j]
            mean[..., j] = np.angle((weights * np.exp(1j * turn * Y[..., j])).sum(-1))
            mean[..., j] /= turn
        return self.wrap(mean)

    def joined_at_seam(self, intervals: np.ndarray, gap: float = 0.0) -> np.ndarray:
        """Return one column's sorted intervals (k, 2), with a circle's ends joined.

        They are joined across a `gap`, which is a step's size.
        """
        if self.periodic[0] and len(intervals) > 1:
            period = self.length[0]
            if intervals[-1, 1] - intervals[0, 0] + gap >= period * (1 - 1e-9):
                last = intervals[-1, 0], intervals[0, 1] + period
                return np.vstack([intervals[1:-1], last])
        return intervals


def _column_images(
    low: float, high: float, periodic: bool, reach: float
) -> list[tuple[float, float]]:
    length = high - low
    if np.isinf(length):
        return [(1.0, 0.0)] + [(-1.0, 2 * b) for b in (low, high) if np.isfinite(b)]
    count = int(np.ceil(reach / length))
    return [
        (1.0, j * length)
        if periodic or j % 2 == 0
        else (-1.0, 2 * low + (j + 1) * length)
        for j in sorted(range(-count, count + 1), key=abs)
    ]


POSITIVE = Support(np.zeros(1), np.full(1, np.inf), np.zeros(1, bool))
