"""The factors of a column on steps with many heaps, such as round amounts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._data import censored, row_counts, tally
from .._persistence import saved
from ..distributions import Steps
from ._factors import UNSEEN, CategoryFactor, Quantiles, at_levels, chosen_parts

_MIN_HEAP_ROWS = 2  # A value with this many keeps its own frequency.
_N_KNOTS = 100  # Of the smooth cdf of the other values.
_PEAK_HEIGHT = 3.5  # In standard errors, which chance gives to one step in 4,000.


def count_peaks(values: np.ndarray, counts: np.ndarray, steps: Steps) -> int:
    """Return how many tallied values are clearly commoner than the next steps."""
    is_next = np.diff(values) < 1.5 * steps.size
    sides = np.array([np.r_[0, counts[:-1] * is_next], np.r_[counts[1:] * is_next, 0]])
    # The square root of a Poisson count has variance 1/4.
    heights = (np.sqrt(counts) - np.sqrt(sides.mean(0) + 0.5)) / np.sqrt(1.5 / 4)
    return int(((heights > _PEAK_HEIGHT) & (counts > sides.max(0))).sum())


def marginal_scores(
    y: np.ndarray, weights: np.ndarray, steps: Steps
) -> tuple[np.ndarray, np.ndarray]:
    """Return the knots of a rising map from y to its normal score.

    Each common value gets a range of scores as wide as its frequency. The others are
    smoothed, so that no rare value is copied.
    """
    values, counts = tally(y, row_counts(weights))
    masses, half = tally(y, weights)[1] / weights.sum(), steps.size / 2
    is_heap = counts >= _MIN_HEAP_ROWS
    heaps, others = values[is_heap], values[~is_heap]
    every = max(len(others) // _N_KNOTS, 4)
    ends = [values[0] - half, values[-1] + half]
    smooth = np.unique(np.r_[ends, others[every::every] - half])
    below = np.append(0, np.cumsum(masses[~is_heap]))[np.searchsorted(others, smooth)]
    knots = np.unique(
        steps.nearest(np.r_[smooth, heaps - half, heaps + half] + half) - half
    )
    levels = np.interp(knots, smooth, below)
    levels += np.append(0, np.cumsum(masses[is_heap]))[np.searchsorted(heaps, knots)]
    # One row's worth is spread evenly, so that every step has some mass.
    even = 0.25 + 0.5 * (knots - knots[0]) / np.ptp(knots)
    return knots, ndtri((levels * counts.sum() + even) / (counts.sum() + 1))


def _line(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolate, and beyond the knots go on at the mean slope."""
    beyond = x - x.clip(knots[0], knots[-1])
    return np.interp(x, knots, values) + beyond * np.ptp(values) / np.ptp(knots)


@saved("HeapedFactor")
@dataclass(frozen=True)
class HeapedFactor:
    """Steps with many heaps, such as round amounts, as ranges of a normal score.

    `estimator` models the score, which the data give only as an interval. This is the
    extended rank likelihood of Hoff (2007). Beyond the knots the map goes on straight,
    and the step at a bound of the `support` takes all that lies beyond it.
    """

    estimator: Any
    steps: Steps
    support: tuple[float, float]
    knots: np.ndarray
    scores: np.ndarray

    @classmethod
    def unfitted(cls, estimator: Any, steps: Steps, support: Any) -> "HeapedFactor":
        low, high = steps.within(*np.ravel(support).astype(float))
        return cls(estimator, steps, (float(low), float(high)), *np.empty((2, 0)))

    def bounds(self, y: np.ndarray) -> np.ndarray:
        """Return the ranges of the score that the steps nearest to `y` stand for."""
        y, half = self.steps.nearest(y).clip(*self.support), self.steps.size / 2
        low, high = (
            _line(y + side * half, self.knots, self.scores) for side in (-1, 1)
        )
        return censored(
            np.where(y == self.support[0], -np.inf, low),
            np.where(y == self.support[1], np.inf, high),
        )

    def mass_from(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the probability of the steps from the one nearest to `y` upwards."""
        lows = self.bounds(y)["low"]
        masses = self.estimator.predict_distribution(X).sf(lows.clip(-1e6))
        return np.where(y > self.support[1], 0, masses)

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        logs = self.estimator.log_density(X, self.bounds(y)) - np.log(self.steps.size)
        step = self.steps.nearest(y)
        return np.where(step == step.clip(*self.support), logs, -np.inf)

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        latent = self.estimator.predict_distribution(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            t = at_levels(latent, levels)
            return self.steps.nearest(_line(t, self.scores, self.knots)).clip(
                *self.support
            )

        return Quantiles(quantiles)


@saved("HurdleFactor")
@dataclass(frozen=True)
class HurdleFactor:
    """A classifier picks one of the commonest `values` or, with its last code, `rest`.

    Whether a value is a standard one can depend on x in ways that no ordering shows.
    """

    values: np.ndarray
    choice: CategoryFactor
    rest: HeapedFactor

    @property
    def steps(self) -> Steps:
        return self.rest.steps

    def log_density(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        masses = self.choice.probabilities(X)
        own = (masses[:, :-1] * (self.steps.nearest(y)[:, None] == self.values)).sum(1)
        with np.errstate(divide="ignore"):
            rest = np.log(masses[:, -1].clip(UNSEEN)) + self.rest.log_density(X, y)
            return np.logaddexp(np.log(own / self.steps.size), rest)

    def predict_distribution(self, X: np.ndarray) -> Quantiles:
        masses = self.choice.probabilities(X)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            codes, within = chosen_parts(masses, levels)
            y, is_rest = np.append(self.values, 0)[codes], codes == len(self.values)
            if is_rest.any():
                laws = self.rest.predict_distribution(X[np.nonzero(is_rest)[0]])
                y[is_rest] = laws.ppf(within[is_rest])
            return y

        return Quantiles(quantiles)
