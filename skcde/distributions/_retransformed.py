"""A distribution of a transformed y, taken back to y by the user's own transformer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from .._persistence import saved
from ._atoms import WithAtoms
from ._densities import Densities
from ._distribution import Distribution
from ._kind import Kind
from ._rows import ConditionalModel
from ._support import Support
from ._transformed import Transformed

# In deviations of the transformed y: the step of a central difference, the error of a
# round trip, and the points at which the transform is tried on either side.
_STEP, _TOLERANCE, _PROBES = 1e-4, 1e-4, np.geomspace(1e-2, 1e6, 160)
_FAR = 8.0  # Beyond this, only the range of floats ends a transform.
_BEYOND, _LEVELLED = np.outer([-1, 1], [1e3, 1e4]), 1e3
_STRETCHES = 0.1, 1e6  # The slopes of the inverse that count, over those in the bulk.
_TAIL = 1e-4  # The mass at either end over which expectations take it as straight.


def _interval(low: float, high: float) -> Support:
    return Support(np.array([low], float), np.array([high], float), np.zeros(1, bool))


def _applied(method: Callable[..., Any], values: np.ndarray) -> np.ndarray:
    """Return a transformer's method of any array, leaving what is not finite as NaN."""
    out, is_finite = np.full(values.shape, np.nan), np.isfinite(values)
    if is_finite.any():
        with np.errstate(all="ignore"), config_context(assume_finite=True):
            out[is_finite] = np.ravel(method(values[is_finite][:, None]))
    return out


@saved("FunctionWarp")
@dataclass(frozen=True)
class FunctionWarp:
    """`sign` times a fitted transformer, which rises over a `window` of values."""

    transformer: Any
    sign: float
    scale: float
    window: Support

    def restore(self, values: np.ndarray) -> np.ndarray:
        inside = values.clip(self.window.low, self.window.high)
        return _applied(self.transformer.inverse_transform, self.sign * inside)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        ends = self.restore(np.append(self.window.low, self.window.high))
        return self.sign * _applied(self.transformer.transform, values.clip(*ends))

    def stretch(self, t: np.ndarray) -> np.ndarray:
        """Return the slope of `restore`."""
        low, high = self.window.low, self.window.high
        t = t.clip(low, high)
        a, b = ((t + side * _STEP * self.scale).clip(low, high) for side in (-1, 1))
        return np.maximum((self.restore(b) - self.restore(a)) / (b - a), 1e-300)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        return -np.log(self.stretch(self.standardise(values)))[..., 0]


def _last_invertible(
    transformer: Any, centre: float, step: float, rise: float
) -> float:
    """Return how far from `centre`, along `step`, the transform stays one-to-one."""
    t = centre + step * np.append(0, _PROBES)
    for _ in range(3):
        y = _applied(transformer.inverse_transform, t)
        with np.errstate(invalid="ignore"):
            is_good = np.isfinite(y) & (rise * np.diff(y, prepend=-rise * np.inf) > 0)
        count = int(np.argmin(np.append(is_good, False)))
        # The last of them may have left the transform's domain by underflow.
        back = _applied(transformer.transform, y[: max(count - 1, 1)])
        sent = t[: len(back)]
        is_back = np.abs(back - sent) < _TOLERANCE * np.abs(sent - centre + step)
        last = max(int(np.argmin(np.append(is_back, False))) - 1, 0)
        if last >= len(t) - 2:
            break
        t = np.linspace(t[last], t[last + 2], 400)
    return float(t[0] if last < len(t) - 2 else t[last])


def _is_clipped(warp: FunctionWarp, centre: float) -> bool:
    """Return whether the transform is flat past an end, without having levelled off."""
    ends = np.append(warp.window.low, warp.window.high)
    bounds = warp.restore(ends)
    beyond = bounds[:, None] + np.ptp(bounds.clip(-1e100, 1e100)) * _BEYOND
    is_steep = warp.stretch(ends) < _LEVELLED * warp.stretch(np.array([centre]))
    for values in beyond[is_steep]:
        with suppress(ValueError):  # They are outside its domain.
            near, far = _applied(warp.transformer.transform, values)
            if near == far and np.isfinite(near):
                return True
    return False


class Truncated(Densities):
    """The densities of `sign` times y, cut to `support` and normalised again."""

    def __init__(self, inner: Densities, sign: float, support: Support) -> None:
        self.inner, self.sign, self.support = inner, sign, support
        ends = self._signed_cdf(np.append(support.low, support.high)[None])
        self._below, self._within = ends[:, :1], np.diff(ends).clip(1e-300)

    def __len__(self) -> int:
        return len(self.inner)

    def _signed_cdf(self, y: np.ndarray) -> np.ndarray:
        return (self.sign < 0) + self.sign * self.inner.cdf(self.sign * y)

    def tabulated(self) -> "Truncated":
        return Truncated(self.inner.tabulated(), self.sign, self.support)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self.inner.logpdf(self.sign * Y) - np.log(self._within)

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, height = self.inner.cdf_and_pdf(self.sign * y)
        mass = (self.sign < 0) + self.sign * mass - self._below
        return mass / self._within, height / self._within

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        ends = (low, high) if self.sign > 0 else (-high, -low)
        return self.inner.log_mass(*ends) - np.log(self._within)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        u = (self.sign < 0) + self.sign * (self._below + self._within * levels)
        return self.sign * self.inner.quantile(u.clip(1e-15, 1 - 1e-15))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0])[..., None]

    def knots(self) -> np.ndarray:
        knots = np.sort(self.sign * self.inner.knots())
        return knots.clip(self.support.low, self.support.high)


class _Retransformed(Transformed):
    warp: FunctionWarp

    def knots(self) -> np.ndarray:
        """Leave out far tails that the transform squeezes to a pole, or blows up."""
        t, bulk = self.inner.knots(), self.inner.quantile(np.array([[0.01, 0.99]]))
        low, high = np.hsplit(np.sort(self.warp.stretch(bulk)) * _STRETCHES, 2)
        slopes = self.warp.stretch(t)
        kept = np.where(
            (low <= slopes) & (slopes <= high), t, t.clip(*bulk.T[..., None])
        )
        return self._outward(np.sort(kept)[..., None])[..., 0]

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Go on straight in the tails, or exp of a model's guess there is the mean."""
        t, weights = self.inner.quadrature()
        ends = self.inner.quantile(np.array([[_TAIL, 1 - _TAIL]]))
        near = t[..., 0].clip(ends[:, :1], ends[:, 1:])
        slopes = self.warp.stretch(ends)
        slope = np.where(t[..., 0] < near, slopes[:, :1], slopes[:, 1:])
        y = self.warp.restore(near) + slope * (t[..., 0] - near)
        return y.clip(self.support.low, self.support.high)[..., None], weights


@saved("RetransformedModel")
@dataclass(frozen=True)
class RetransformedModel:
    model: ConditionalModel
    warp: FunctionWarp
    kind: Kind

    @property
    def floats_per_row(self) -> int:
        return self.model.floats_per_row

    def densities(self, *inputs: np.ndarray) -> Densities:
        law, warp = self.model.densities(*inputs), self.warp
        inner = Truncated(
            law.rest if isinstance(law, WithAtoms) else law, warp.sign, warp.window
        )
        outer = _Retransformed(inner, warp, self.kind.support)
        if not isinstance(law, WithAtoms):
            return outer
        own = law.masses[:, :-1][:, :: int(warp.sign)]
        return WithAtoms(outer, self.kind.atoms, np.hstack([own, law.masses[:, -1:]]))


def retransformed(
    distribution: Distribution, transformer: Any, centre: float, scale: float
) -> Distribution:
    """Return the distribution of y, given that of ``transformer.transform(y)``.

    That has about this `centre` and `scale`. Mass that no y maps to is left out.
    """
    kind = distribution._kind
    if kind.support.n_columns > 1 or kind.support.periodic[0] or kind.steps:
        raise TypeError(
            "Inside TransformedTargetRegressor, y must be of one column and have no "
            "period or resolution. Fit on y itself: with support=(0, np.inf), skcde "
            "takes logs where they help."
        )
    inverse = transformer.inverse_transform
    near = _applied(inverse, centre + scale * np.array([-0.01, 0.01]))
    sign = 1.0 if near[1] > near[0] else -1.0
    ends = np.array(
        [_last_invertible(transformer, centre, s * scale, s * sign) for s in (-1, 1)]
    )
    if not np.ptp(ends) > scale:
        raise TypeError(
            f"{transformer!r} is not strictly monotone over the range of y, so it has "
            "no Jacobian there."
        )
    ends = ends.clip(kind.support.low, kind.support.high)
    warp = FunctionWarp(transformer, sign, scale, _interval(*np.sort(sign * ends)))
    bounds = _applied(inverse, ends)
    if _is_clipped(warp, sign * centre):
        raise TypeError(
            f"{transformer!r} is flat beyond the range that it was fitted to, so new "
            "values there would have no density. Fit on y itself, since skcde warps y "
            "where that helps, or use PowerTransformer."
        )
    limits = _applied(inverse, np.array([-1e300, 1e300]))
    is_open = np.abs(ends - centre) > _FAR * scale
    is_open &= sign * (limits - bounds) * [-1, 1] >= 0
    is_open &= np.isinf(np.append(kind.support.low, kind.support.high))
    limits = np.where(np.abs(limits) > 1e100, np.copysign(np.inf, limits), limits)
    # An atom's round trip must land on the very value that the user has.
    digits = 10 - int(np.floor(np.log10(abs(near[1] - near[0]))))
    atoms = np.sort(_applied(inverse, kind.atoms).round(digits)) + 0.0
    bounds = np.append(np.where(is_open, limits, bounds), atoms)
    outer = Kind(_interval(bounds.min(), bounds.max()), atoms=atoms)
    rows = distribution._rows.wrapped(lambda m: RetransformedModel(m, warp, outer))
    return Distribution(rows, outer)
