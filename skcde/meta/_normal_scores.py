"""A smooth increasing map that makes the pooled law of y standard normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .._persistence import saved
from ..distributions import BaseMeasure

_SCORES = np.linspace(-3.5, 3.5, 57)
_LEAST_GAP = 1e-7  # between knots


@saved("MetaNormalScores")
@dataclass(frozen=True)
class NormalScores:
    """A rational quadratic spline (Gregory and Delbourgo 1982) with straight ends.

    It takes the `knots` to the `scores`, and is a `Warp` of one column.
    """

    knots: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, base: BaseMeasure) -> "NormalScores":
        knots = base.density.quantile(ndtr(_SCORES)[None])[0]
        is_apart = np.diff(knots, prepend=-np.inf) > _LEAST_GAP
        return cls(knots[is_apart], _SCORES[is_apart])

    def _pieces(self, ends: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each value's piece, its share of it, and what lies beyond the ends.

        Then follow the piece's mean slope, and its slopes at both ends over that.
        """
        secants = np.diff(self.scores) / np.diff(self.knots)
        padded = np.pad(secants, 1, mode="edge")
        slopes = 2 / (1 / padded[:-1] + 1 / padded[1:])
        inner, i = values.clip(ends[0], ends[-1]), np.searchsorted(ends[1:-1], values)
        share, mean = (inner - ends[i]) / np.diff(ends)[i], secants[i]
        return i, share, values - inner, mean, slopes[i] / mean, slopes[i + 1] / mean

    def standardise(self, values: np.ndarray) -> np.ndarray:
        i, t, beyond, mean, a, b = self._pieces(self.knots, values)
        u = t * (t + a * (1 - t)) / (1 + (a + b - 2) * t * (1 - t))
        return self.scores[i] + np.diff(self.scores)[i] * u + mean * beyond

    def restore(self, values: np.ndarray) -> np.ndarray:
        i, u, beyond, mean, a, b = self._pieces(self.scores, values)
        linear = a - u * (a + b - 2)
        t = 2 * u / (linear + np.sqrt((linear**2 + 4 * u * (1 - linear)).clip(0)))
        return self.knots[i] + np.diff(self.knots)[i] * t + beyond / mean

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        _, t, _, mean, a, b = self._pieces(self.knots, values[..., 0])
        top = b * t**2 + 2 * t * (1 - t) + a * (1 - t) ** 2
        return np.log(mean * top) - 2 * np.log1p((a + b - 2) * t * (1 - t))
