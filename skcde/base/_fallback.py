"""Far from its training rows, an estimator falls back towards y's marginal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data import Dataset, winsorized
from .._engine import Layout, Novelty, remoteness
from .._learners import column_importances
from .._persistence import saved
from ..distributions import Densities, GaussianMixtures, Mixture
from ._background import Background

_N_KERNELS, _MAX_ROWS = 100, 5000
# The remoteness, in standard deviations of the columns that matter, at which a model
# has lost 63% of its weight. No estimator is refitted to learn it, as the presets' are.
_FADE = 1.0


class _Repeated(GaussianMixtures):
    """`one` mixture for all rows. It is evaluated in the `used` ones, and else is 0."""

    def __init__(self, one: GaussianMixtures, used: np.ndarray) -> None:
        self.one, self.used, self.support = one, used, one.support
        self.means, self.scales = one.means, one.scales
        self.log_weights = self._for_all(one.log_weights)

    def _for_all(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (len(self.used), *values.shape[1:]))

    def _gathered(self, values: np.ndarray) -> np.ndarray:
        """Return the used rows' points as those of one row."""
        return self._for_all(values)[self.used].reshape(1, -1, *values.shape[2:])

    def _scattered(self, values: np.ndarray) -> np.ndarray:
        out = np.zeros((len(self), values.size // self.used.sum()))
        out[self.used] = values.reshape(self.used.sum(), -1)
        return out

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self._scattered(self.one.logpdf(self._gathered(Y)))

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        ends = map(self._gathered, np.broadcast_arrays(low, high))
        return self._scattered(self.one.log_mass(*ends))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masses, heights = self.one.cdf_and_pdf(self._gathered(y))
        return self._scattered(masses), self._scattered(heights)

    def bounds(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the quantiles, since the background makes a bracket very wide."""
        if len(levels) == 1:
            y = self._for_all(self.one.quantile(levels))
        else:
            y = self._scattered(self.one.quantile(self._gathered(levels)))
        return y, y, y

    def knots(self) -> np.ndarray:
        return self._for_all(self.one.knots())

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        points, weights = self.one.quadrature()
        return self._for_all(points), self._for_all(weights)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.one.moments()
        return self._for_all(mean), self._for_all(variance)


@saved("Fallback")
@dataclass(frozen=True)
class Fallback:
    """The marginal is a kernel estimate on `points`, with a `background` for tails."""

    novelty: Novelty
    background: Background
    points: np.ndarray
    bandwidth: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> "Fallback":
        data = data[np.arange(min(len(data), _MAX_ROWS))]
        X, Y, rng = data.X, data.points(), np.random.RandomState(0)
        X, weights = X.round(5), data.weights
        each = [
            column_importances(X, y, weights, data.groups, rng)
            for y in winsorized(Y).round(5).T
        ]
        layout = Layout(X, {}, [], np.ones(X.shape[1], bool))
        novelty = Novelty.of(layout, X, np.max(each, axis=0), data.groups)
        totals, k = np.cumsum(weights), min(len(Y), _N_KERNELS)
        points = Y[np.searchsorted(totals, np.arange(0.5, k) / k * totals[-1])]
        bandwidth = winsorized(Y).std(0) * k ** (-1 / (4 + Y.shape[1])) / 2 + 1e-9
        return cls(novelty, Background.of(Y, weights, data.support), points, bandwidth)

    @cached_property
    def _marginal(self) -> GaussianMixtures:
        kernels = np.ones((1, len(self.points)))
        return self.background.added_to(kernels, self.points, self.bandwidth)

    def mixed(self, densities: Densities, X: np.ndarray) -> Densities:
        """Return a model's `densities` of the rows `X`, mixed with the marginal."""
        far = remoteness(self.novelty(X.round(5), X), self.novelty.reach(0.95))
        if not far.any():
            return densities
        marginal = _Repeated(self._marginal, far > 0)
        own = np.exp(-np.square(far.clip(max=20) / _FADE))
        return Mixture([densities, marginal], np.column_stack([own, 1 - own]))
