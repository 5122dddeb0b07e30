"""Densities of one column, made sharper or wider through their own cdf.

A mixture of two calibrated forecasts is too wide (Gneiting and Ranjan 2013). Here its
cdf u becomes (1 - a) u + a (3 u^2 - 2 u^3), where the second term is the cdf of the
median of three draws. The density changes by a bounded factor, so the tails keep their
shape and every mode stays.
"""

import numpy as np

from .._quadrature import gauss_rule, increasing_root
from ..distributions import Densities

_STRIDE, _ORDER = 12, 5  # The knots that a panel spans, and its Gauss points.


def mean_factor(
    sharpening: np.ndarray | float, low: np.ndarray | float, high: np.ndarray
) -> np.ndarray:
    """Return the mean factor on the density between two levels of the old cdf."""
    bump = 3 * (low + high) - 2 * (low**2 + low * high + high**2)
    return 1 + sharpening * (bump - 1)


def thinned(knots: np.ndarray) -> np.ndarray:
    """Return a few of each row's sorted `knots`, in standardised units.

    Those of the tails are far apart already, and are kept.
    """
    ranks = np.cumsum(np.diff(knots, prepend=-np.inf) > 0, axis=1)
    panels = ranks // _STRIDE + np.floor(2 * np.arcsinh(knots))
    is_kept = np.diff(panels, prepend=-np.inf) > 0
    kept = np.sort(np.where(is_kept, knots, knots[:, -1:]), axis=1)
    return kept[:, : is_kept.sum(1).max() + 1]


class Recalibrated(Densities):
    """The densities `inner`, with a `sharpening` a between -1 and 1."""

    def __init__(self, inner: Densities, sharpening: float) -> None:
        self.inner, self.sharpening, self.support = inner, sharpening, inner.support

    def __len__(self) -> int:
        return len(self.inner)

    def _factor(self, levels: np.ndarray) -> np.ndarray:
        return mean_factor(self.sharpening, levels, levels)

    def _new_levels(self, levels: np.ndarray) -> np.ndarray:
        return levels * mean_factor(self.sharpening, 0.0, levels)

    def _old_levels(self, levels: np.ndarray) -> np.ndarray:
        """Invert `_new_levels` in the nearer tail, where the digits are."""
        tail = np.minimum(levels, 1 - levels).clip(1e-300)

        def error(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._new_levels(u) / tail - 1, self._factor(u) / tail

        high = np.minimum(tail / min(1 - self.sharpening, 1), 0.5)
        old = increasing_root(error, tail / 2, high, tail)
        return np.where(levels > 0.5, 1 - old.clip(2e-16), old)

    def tabulated(self) -> "Recalibrated":
        return Recalibrated(self.inner.tabulated(), self.sharpening)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self.inner.logpdf(Y) + np.log(self._factor(self.inner.cdf(Y[..., 0])))

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        factor = mean_factor(self.sharpening, self.inner.cdf(low), self.inner.cdf(high))
        return self.inner.log_mass(low, high) + np.log(factor)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._new_levels(self.inner.cdf(y))

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels, heights = self.inner.cdf_and_pdf(y)
        return self._new_levels(levels), heights * self._factor(levels)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self.inner.quantile(self._old_levels(levels))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0])[..., None]

    def knots(self) -> np.ndarray:
        return self.inner.knots()

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Each point costs a cdf, so panels are few. Each is given its exact mass."""
        breaks = thinned(self.knots())
        points, weights = gauss_rule(breaks, _ORDER)
        weights = weights * self.cdf_and_pdf(points)[1].clip(1e-200)
        weights = weights.reshape(len(self), -1, _ORDER)
        weights /= weights.sum(2, keepdims=True).clip(1e-300)
        weights *= np.diff(self.cdf(breaks)).clip(0)[..., None]
        weights = weights.reshape(points.shape)
        return points[..., None], weights / weights.sum(1, keepdims=True)
