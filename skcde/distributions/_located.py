"""Densities that are shifted and scaled row by row, then folded into a support."""

from functools import cached_property

import numpy as np

from ._densities import Densities
from ._mixture import log_total
from ._support import Support


class Located(Densities):
    """The densities of y = location + scale z, where z has the densities `standard`.

    `standard` is unbounded and of one column; `location` and `scale` are (rows,).
    Mass within one length of the support is reflected or wrapped into it, and the
    result is normalised again for what lies farther out.
    """

    def __init__(
        self,
        standard: Densities,
        location: np.ndarray,
        scale: np.ndarray,
        support: Support,
    ) -> None:
        self.standard, self.support = standard, support
        self.location = support.wrap(location[:, None]).clip(support.low, support.high)
        self.scale = np.minimum(scale[:, None], support.length)
        signs, shifts = support.images(support.length)
        self._images = list(zip(signs[:, 0], shifts[:, 0], strict=True))

    def __len__(self) -> int:
        return len(self.location)

    def _z(self, y: np.ndarray) -> np.ndarray:
        return (y - self.location) / self.scale

    def _y(self, z: np.ndarray) -> np.ndarray:
        return self.location + self.scale * z

    @cached_property
    def _window(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard mass below the images of the support, and that within them."""
        support = self.support
        if np.isinf(support.length[0]):
            return np.zeros((1, 1)), np.ones((1, 1))
        ends = np.append(support.low - support.length, support.high + support.length)
        mass = self.standard.cdf(self._z(ends))
        return mass[:, :1], np.diff(mass)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        logs = (
            self.standard.logpdf(self._z(sign * Y[..., 0] + shift)[..., None])
            for sign, shift in self._images
        )
        return log_total(logs) - np.log(self.scale * self._window[1])

    def tabulated(self) -> "Located":
        standard = self.standard.tabulated()
        return Located(standard, self.location[:, 0], self.scale[:, 0], self.support)

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        logs = (
            self.standard.log_mass(self._z(s * a + t), self._z(s * b + t))
            for s, t in self._images
            for a, b in [(low, high) if s > 0 else (high, low)]
        )
        return log_total(logs) - np.log(self._window[1])

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, height = -self._signed_mass_at_low, np.zeros(1)
        for sign, shift in self._images:
            more = self.standard.cdf_and_pdf(self._z(sign * y + shift))
            mass, height = mass + sign * more[0], height + more[1]
        return mass / self._window[1], height / (self.scale * self._window[1])

    def _signed_mass(self, y: np.ndarray) -> np.ndarray:
        masses = [s * self.standard.cdf(self._z(s * y + t)) for s, t in self._images]
        return np.sum(masses, axis=0)

    @cached_property
    def _signed_mass_at_low(self) -> np.ndarray:
        low = self.support.low[None]
        if np.isinf(low).all():
            return np.full((1, 1), 1.0 - len(self._images))
        return self._signed_mass(low)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return (self._signed_mass(y) - self._signed_mass_at_low) / self._window[1]

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Folding moves a value no farther from the location than it was."""
        rest = np.minimum(levels, 1 - levels) * self._window[1] / 2
        z = self.standard.quantile(np.hstack([rest, 1 - rest, levels + 0 * rest]))
        below, above, guess = np.hsplit(z, 3)
        reach = self.scale * np.maximum(np.abs(below), np.abs(above))
        reach = reach + self.support.periodic * np.nan_to_num(self.support.length)
        ends = self.location - reach, self.location + reach, self._y(guess)
        low, high, guess = (y.clip(self.support.low, self.support.high) for y in ends)
        return low, high, guess

    def bounds(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (self.bracket if self.support.is_bounded else super().bounds)(levels)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        if self.support.is_bounded:
            return super().quantile(levels)
        return self._y(self.standard.quantile(levels))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        below, within = self._window
        z = self.standard.quantile(below + within * uniforms[..., 0])
        return self.support.fold(self._y(z)[..., None])

    def knots(self) -> np.ndarray:
        points = self.support.fold(self._y(self.standard.knots())[..., None])[..., 0]
        bounds = np.append(self.support.low, self.support.high)
        bounds = np.tile(bounds[np.isfinite(bounds)], (len(self), 1))
        return np.sort(np.hstack([points, bounds]), axis=1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.support.is_bounded:
            return super().moments()
        mean, variance = self.standard.moments()
        return self._y(mean), variance * self.scale**2

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        if self.support.is_bounded:
            return super().quadrature()
        z, weights = self.standard.quadrature()
        return self._y(z[..., 0])[..., None], weights
