"""Mixtures of Gaussians with diagonal covariance, folded into a support.

For one column, the cdf and the density come from one compiled pass.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, log_ndtr, ndtri

from .._kernels import negative_exp
from .._linalg import log_sum_exp
from .._quadrature import chosen_indices, distinct_sorted
from .._runtime import jit, plain_floats, row_blocks
from ._densities import Densities, box_around, correlations_of
from ._mixture import log_total
from ._support import Support

_KNEE = 4.5

GAUSSIAN_REACH = 8.0  # Standard deviations beyond which a component has no mass.
_LEAST_HEIGHT = 1e-100  # A lower density is summed in logs.


def _tail_polynomial(degree: int) -> tuple[float, ...]:
    """Return P, highest power first: Phi(-z) = exp(-z^2 / 2) t P(2 t - 1) to 1e-14.

    Here t = 1 / (1 + z / knee). Unlike a call of erfc, this vectorises.
    """

    def ratio(u: np.ndarray) -> np.ndarray:
        t = (u + 1) / 2
        return erfcx(_KNEE * (1 / t - 1) / np.sqrt(2)) / (2 * t)

    series = Chebyshev.interpolate(ratio, degree).convert(kind=Polynomial)
    return tuple(series.coef[::-1].tolist())


_TAIL = _tail_polynomial(degree=23)  # Its terms are summed four at a time.


@jit
def _fill_sums(
    weights: np.ndarray,
    means: np.ndarray,
    inverses: np.ndarray,
    y: np.ndarray,
    pdf: np.ndarray,
    cdf: np.ndarray,
) -> None:
    m = weights.shape[1]
    z, bell, u, tail = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    for row in range(len(pdf)):
        w, mean = weights[row], means[row % len(means)]
        inverse, points = inverses[row % len(inverses)], y[row % len(y)]
        for k in range(len(points)):
            point, height, mass = points[k], 0.0, 0.0
            if np.isnan(point):
                continue
            for j in range(m):
                z[j] = (point - mean[j]) * inverse[j]
                bell[j] = negative_exp(0.5 * z[j] * z[j])
                height += w[j] * inverse[j] * bell[j]
            pdf[row, k] = height / np.sqrt(2 * np.pi)
            if not len(cdf):
                continue
            for j in range(m):
                u[j], tail[j] = 2 * _KNEE / (_KNEE + abs(z[j])) - 1, 0.0
            for i in range(0, len(_TAIL), 4):  # Short inner loops vectorise.
                a, b, c, d = _TAIL[i], _TAIL[i + 1], _TAIL[i + 2], _TAIL[i + 3]
                for j in range(m):
                    tail[j] = (((tail[j] * u[j] + a) * u[j] + b) * u[j] + c) * u[j] + d
            for j in range(m):
                beyond = tail[j] * (u[j] + 1) / 2 * bell[j]
                mass += w[j] * (1 - beyond if z[j] > 0 else beyond)
            cdf[row, k] = mass


def normal_sums(
    weights: np.ndarray, means: np.ndarray, scales: np.ndarray, y: np.ndarray, cdf: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cdf, if asked for, and the density, each (rows, k); 0 where y is NaN.

    `weights` is (rows, components). The others may have one row that all share.
    """
    n, m = weights.shape
    means, inverses = (
        a.repeat(m, 1) if a.shape[1] < m else a for a in (means, 1 / scales)
    )
    arrays = map(plain_floats, (weights, means, inverses, y))
    heights, masses = np.zeros((n, y.shape[1])), np.zeros((n * cdf, y.shape[1]))
    _fill_sums(*arrays, heights, masses)
    return masses, heights


class GaussianMixtures(Densities):
    """One mixture per row. Mass outside the support is reflected or wrapped into it.

    `log_weights` is (rows, components), need not be normalised and may hold -inf.
    `means` and `scales` broadcast to (rows, components, columns). A scale is capped
    at the length of the support, where a folded component is already flat.
    """

    def __init__(
        self,
        log_weights: np.ndarray,
        means: np.ndarray,
        scales: np.ndarray,
        support: Support,
    ) -> None:
        self.log_weights = log_weights - log_sum_exp(log_weights)[:, None]
        self.means = np.array(support.fold(means), ndmin=3, copy=None)
        self.scales = np.array(np.minimum(scales, support.length), ndmin=3, copy=None)
        self.support = support

    def __len__(self) -> int:
        return len(self.log_weights)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    def _images(self, column: int) -> list[np.ndarray]:
        """Return the images of one column's means, each (rows, 1, components)."""
        reach = GAUSSIAN_REACH * self.scales[..., column].max()
        signs, shifts = self.support.column(column).images(reach)
        means = self.means[:, None, :, column]
        return [means] + [
            sign * means + shift
            for sign, shift in zip(signs[1:, 0], shifts[1:, 0], strict=True)
        ]

    def _in_blocks(
        self, function: Callable[[np.ndarray], np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        blocks = row_blocks(points.shape[1], 4 * self.log_weights.size)
        return np.hstack([function(points[:, block]) for block in blocks])

    def _log_heights(self, column: int, y: np.ndarray) -> np.ndarray:
        """Return each component's log density at one column's `y` (rows, k, 1)."""
        scale = self.scales[:, None, :, column]
        terms = (-0.5 * np.square((y - mean) / scale) for mean in self._images(column))
        return reduce(np.logaddexp, terms) - np.log(scale * np.sqrt(2 * np.pi))

    def _log_masses(self, column: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return each component's log mass between one column's bounds (rows, k, 1)."""
        terms, scale = [], self.scales[:, None, :, column]
        for mean in self._images(column):
            a, b = (low - mean) / scale, (high - mean) / scale
            near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
            share = np.maximum(-np.expm1(far - near), np.minimum(b - a, 1) * 1e-12)
            terms.append(near + np.log(share.clip(1e-300, 1)))
        return log_total(terms)

    def _logpdf(self, Y: np.ndarray) -> np.ndarray:
        columns = (self._log_heights(j, Y[..., j, None]) for j in range(Y.shape[2]))
        return log_sum_exp(sum(columns, self.log_weights[:, None]))

    @cached_property
    def _reflections(self) -> list[tuple[float, float]]:
        """The signs and shifts that take one column's points to their images."""
        signs, shifts = self.support.images(GAUSSIAN_REACH * self.scales.max())
        return list(zip(signs[:, 0], shifts[:, 0], strict=True))

    def _sums(self, y: np.ndarray, cdf: bool) -> tuple[np.ndarray, np.ndarray]:
        parts = self.weights, self.means[..., 0], self.scales[..., 0]
        mass, height = normal_sums(*parts, y, cdf)
        for sign, shift in self._reflections[1:]:
            more = normal_sums(*parts, sign * y + shift, cdf)
            mass, height = mass + sign * more[0], height + more[1]
        return mass, height

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        if self.support.n_columns > 1:
            return self._in_blocks(self._logpdf, Y)
        heights = self._sums(Y[..., 0], False)[1]
        logs, is_far = np.log(heights + 1e-300), (heights < _LEAST_HEIGHT).any(0)
        if is_far.any():
            logs[:, is_far] = self._in_blocks(self._logpdf, Y[:, is_far])
        return logs

    @cached_property
    def _mass_below_support(self) -> np.ndarray | float:
        low = self.support.low
        if np.isinf(low[0]):
            return 1.0 - len(self._reflections)
        return self._sums(low[None], True)[0]

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, height = self._sums(y, True)
        return mass - self._mass_below_support, height

    def _log_small_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        weights, means, scales = self.weights, self.means[..., 0], self.scales[..., 0]
        ends = np.where(np.tile(low < high, 2), np.hstack([low, high]), np.nan)
        mass, error = np.zeros((2, *low.shape))
        for sign, shift in self._reflections:
            y = sign * ends + shift
            below = normal_sums(weights, means, scales, y, True)[0]
            above = normal_sums(weights, -means, scales, -y, True)[0]
            below, above = (np.stack(np.hsplit(each, 2)) for each in (below, above))
            tail = np.where(below.max(0) < 0.5, below, above)
            mass, error = mass + np.ptp(tail, axis=0), error + 1e-13 * tail.max(0)
        logs = np.log(mass + 1e-300)
        is_lost = ((mass < _LEAST_HEIGHT + 1e6 * error) & (low < high)).any(0)
        if is_lost.any():
            logs[:, is_lost] = self._log_tiny_mass(low[:, is_lost], high[:, is_lost])
        return logs

    def _log_tiny_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        def of_block(ends: np.ndarray) -> np.ndarray:
            logs = self._log_masses(0, ends[..., :1], ends[..., 1:])
            return log_sum_exp(self.log_weights[:, None] + logs)

        return self._in_blocks(of_block, np.stack([low, high], -1))

    def _free_moments(self) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights[..., None]
        mean = (weights * self.means).sum(1)
        spread = np.square(self.means - mean[:, None]) + np.square(self.scales)
        return mean, (weights * spread).sum(1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.support.is_bounded:
            return self._free_moments()
        columns = map(self.marginal, range(self.support.n_columns))
        means, variances = zip(*map(Densities.moments, columns), strict=True)
        return np.hstack(means), np.hstack(variances)

    def bracket(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, variance = self._free_moments()
        reach = 40 * self.scales
        low = np.maximum((self.means - reach).min(1), self.support.low)
        high = np.minimum((self.means + reach).max(1), self.support.high)
        if self.support.periodic[0]:
            low, high = self.support.low[None], self.support.high[None]
        return low, high, np.clip(mean + np.sqrt(variance) * ndtri(levels), low, high)

    bounds = bracket

    def knots(self) -> np.ndarray:
        # Steps are powers of two, so that nearby components share their knots.
        means, scales, weights = np.broadcast_arrays(
            self.means[..., 0], self.scales[..., 0], self.weights
        )
        steps = np.exp2(np.floor(np.log2(scales / 4)))
        anchors = 8 * steps * np.round(means / (8 * steps)) + 1j * steps
        heaviest = np.take_along_axis(anchors, weights.argmax(1)[:, None], 1)
        kept = distinct_sorted(np.where(weights > 1e-12, anchors, heaviest))[..., None]
        points, support = kept.real + kept.imag * np.arange(-56, 57), self.support
        points = support.wrap(points.reshape(len(self), -1))
        bounds = [b for b in (support.low[0], support.high[0]) if np.isfinite(b)]
        points = np.hstack([points, np.tile(bounds, (len(self), 1))])
        return distinct_sorted(points.clip(support.low, support.high))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        d = self.support.n_columns
        chosen = chosen_indices(self.weights, uniforms[..., 0])
        rows = np.arange(len(self))[:, None]
        means, scales = (
            np.broadcast_to(values, (*self.weights.shape, d))[rows, chosen]
            for values in (self.means, self.scales)
        )
        noise = ndtri(np.maximum(uniforms[..., d:], 1e-17))
        return self.support.fold(means + scales * noise)

    def correlations(self) -> np.ndarray:
        if self.support.is_bounded:
            return super().correlations()
        mean, variance = self._free_moments()
        errors = self.means - mean[:, None]
        between = (errors * self.weights[..., None]).mT @ errors
        is_own = np.eye(mean.shape[1])
        return correlations_of(np.where(is_own, variance[:, None], between))

    def _logs_in_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return each component's part of `log_box`, (rows, components)."""
        logs, support = self.log_weights, self.support
        for j in np.flatnonzero(np.isfinite(low[0]) | np.isfinite(high[0])).tolist():
            a, b = (
                y[:, j, None, None].clip(support.low[j], support.high[j])
                for y in (low, high)
            )
            if low[0, j] == high[0, j]:
                logs = logs + self._log_heights(j, a)[:, 0]
            else:
                logs = logs + self._log_masses(j, a, b)[:, 0]
        return logs

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return log_sum_exp(self._logs_in_box(low, high))

    def conditional(self, kept: list[int], values: np.ndarray) -> "GaussianMixtures":
        logs = self._logs_in_box(*box_around(values))
        means, scales = self.means[..., kept], self.scales[..., kept]
        return GaussianMixtures(logs, means, scales, self.support.take(kept))
