"""A rising map of y to the normal score of its cdf, which stays of use in far tails."""

import numpy as np
from scipy.special import ndtr, ndtri

from .._normal import LOG_ROOT_TWO_PI
from ._densities import Densities

# After so many scores beyond the sure ones, it goes on by the log of the distance.
# Saved models depend on it.
_STRAIGHT = 100.0
_SIDES = np.array([-1.0, 1.0])


def log_normal(z: np.ndarray) -> np.ndarray:
    return -np.square(z) / 2 - LOG_ROOT_TWO_PI


class NormalScores:
    """Those of a continuous `law`. Arguments and results are (rows, k).

    A model that is far too narrow puts real rows where its cdf has no digits left. So
    beyond the score `sure` the map goes on as a line, and to infinity at a bound.
    """

    def __init__(self, law: Densities, sure: float) -> None:
        self.law, self.sure, support = law, sure, law.support
        y = law.quantile(
            ndtr(np.r_[self.sure * _SIDES, (self.sure - 1) * _SIDES])[None]
        )
        self._ends, run = y[:, :2], np.abs(y[:, :2] - y[:, 2:]) + 1e-300
        logs = log_normal(np.array(self.sure)) - law.logpdf(self._ends[..., None])
        self._units = np.exp(logs.clip(np.log(run) - 7, np.log(run) + 2))
        rooms = np.abs(np.append(support.low, support.high) - self._ends)
        self._rooms = rooms.clip(1e-12 * self._units, 1e100 * self._units)

    def _of_side(self, is_high: np.ndarray) -> list[np.ndarray]:
        parts = self._ends, self._units, self._rooms
        return [np.where(is_high, part[:, 1:], part[:, :1]) for part in parts]

    def _beyond(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nearest sure y, the score's rise from it, and its log slope."""
        near = y.clip(self._ends[:, :1], self._ends[:, 1:])
        _, unit, room = self._of_side(y > near)
        left = np.log1p(
            -(np.minimum(np.abs(y - near), room) / room).clip(max=1 - 1e-15)
        )
        run = -left * room / unit / _STRAIGHT
        rise = np.sign(y - near) * _STRAIGHT * np.arcsinh(run)
        return near, rise, -left - np.log(unit * np.hypot(1, run))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        (near, rise, _), support = self._beyond(y), self.law.support
        z = ndtri(self.law.cdf(near).clip(*ndtr(self.sure * _SIDES))) + rise
        return np.where(
            y <= support.low, -np.inf, np.where(y >= support.high, np.inf, z)
        )

    def with_log_slopes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return finite scores, and the logs of their slopes in `y`."""
        near, rise, logs = self._beyond(y)
        z = ndtri(self.law.cdf(near).clip(*ndtr(self.sure * _SIDES)))
        logs = np.where(
            y == near, self.law.logpdf(near[..., None]) - log_normal(z), logs
        )
        is_inside = self.law.support.contains(y[..., None]) & np.isfinite(y)
        return z + rise, np.where(is_inside, logs, -np.inf)

    def values(self, z: np.ndarray) -> np.ndarray:
        """Return the y that have these scores."""
        near, (_, unit, room) = z.clip(-self.sure, self.sure), self._of_side(z > 0)
        run = _STRAIGHT * unit * np.sinh(np.abs(z - near).clip(max=1e4) / _STRAIGHT)
        y = self.law.quantile(ndtr(near)) - np.sign(z) * room * np.expm1(-run / room)
        return y.clip(self.law.support.low, self.law.support.high)
