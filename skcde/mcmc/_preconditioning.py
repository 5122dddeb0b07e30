"""Find coordinates in which a target is roughly round, before a chain starts.

A chain learns its covariance by diffusion, which takes too long when widths differ by
orders of magnitude. Line searches find a width in a few calls, and a finite-difference
Hessian finds the directions to search along.
"""

import math
from collections.abc import Callable
from itertools import combinations, combinations_with_replacement

import numpy as np

_NOISE_PROBES, _SMOOTH_NOISE = 6, 1e-3
# While it is cheap, confirm that the axes have settled.
_PATIENCE, _CHEAP_CALLS = 4, 150
_DROP, _DROP_PER_NOISE = 2.0, 6.0  # Nats. Two standard deviations, and clear of noise.
_TOLERANCE = 3.0  # The chain itself soon corrects a width that is off by this factor.
_WIDEST_RATIO = 36.0  # The log of the range of widths that floats can resolve.
_MOST_GROWTH, _MOST_TRIALS = 10.0, 25  # A target may overflow far from its mass.


class Preconditioner:
    """The map ``x = centre + axes @ u``, whose axes are one standard deviation long.

    Attributes
    ----------
    centre : ndarray of shape (dimensions,)
        The start, or a clearly higher point that the search met.
    value : float
        The log target at `centre`.
    axes : ndarray of shape (dimensions, dimensions)
        One axis per column.
    probes, probe_logs : list
        The points x at which `fit` called the target, and its values there.
    """

    def __init__(
        self, log_target: Callable[[np.ndarray], float], x: np.ndarray, value: float
    ) -> None:
        self.centre, self.value, self.axes = x, value, np.eye(len(x))
        self.probes: list[np.ndarray] = []
        self.probe_logs: list[float] = []
        self._log_target = log_target
        self._level = value  # `value`, with less noise.
        self._may_climb = True

    def __call__(self, u: np.ndarray) -> np.ndarray:
        return self.centre + self.axes @ u

    @property
    def n_calls(self) -> int:
        return len(self.probes)

    def fit(self, max_calls: int) -> None:
        """Scale and rotate the axes by turns, until they settle or calls run out."""
        d, n_round, is_smooth = len(self.centre), 0, True
        scaling_calls = _NOISE_PROBES + 5 * d
        while self.n_calls + scaling_calls <= max_calls:
            is_rotated, noise, before = self.n_calls > 0, self._noise(), self.value
            widths = self._rescale(noise, max_calls)
            is_round = is_rotated and widths.max() < _TOLERANCE * widths.min()
            n_round = n_round + 1 if is_round and self.value == before else 0
            if n_round >= (_PATIENCE if self.n_calls < _CHEAP_CALLS else 1):
                return
            # Small steps are exact on a smooth target, but blind to kinks and edges.
            is_smooth = is_smooth and not n_round and noise < _SMOOTH_NOISE
            spare = max_calls - self.n_calls - scaling_calls
            if not is_smooth and 2 * d * d <= spare:
                hessian = self._secant_hessian(noise)
            elif d * (d + 3) // 2 <= spare:
                hessian = self._forward_hessian(noise)
            else:
                return
            self.axes = self.axes @ np.linalg.eigh(hessian).eigenvectors

    def _rescale(self, noise: float, max_calls: int) -> np.ndarray:
        """Multiply the axes by their widths, and return those.

        A climb that lost more volume than it gained height is undone, and is the last.
        The neck of a funnel is its highest point, but holds next to no mass.
        """

        def measured() -> np.ndarray:
            widths = np.array([self._width(a, noise, max_calls) for a in self.axes.T])
            self.axes = self.axes * widths
            return widths

        start = self.centre, self.value, self._level
        level, axes = self._level, self.axes
        widths = measured()
        if not 0 < (gain := self._level - level) < _WIDEST_RATIO * len(widths):
            return widths
        self._may_climb = False
        widths *= measured()
        summit = self.centre, self.value, self._level, self.axes
        self.centre, self.value, self._level, self.axes = *start, axes
        at_start = measured()
        if np.log(at_start / widths).sum() > gain + 1:
            return at_start
        self.centre, self.value, self._level, self.axes = summit
        self._may_climb = True
        return widths

    def probes_in_u(self) -> np.ndarray:
        offsets = np.reshape(self.probes, (-1, len(self.centre))) - self.centre
        return np.linalg.solve(self.axes, offsets.T).T

    def _at(self, offset: np.ndarray) -> float:
        self.probes.append(self.centre + offset)
        self.probe_logs.append(self._log_target(self.probes[-1]))
        return self.probe_logs[-1]

    def _noise(self) -> float:
        """Return the standard deviation of the target among neighbouring floats."""
        ranks = self.n_calls + 1 + np.arange(_NOISE_PROBES)  # No point is used twice.
        values = np.array([self._at(k * np.spacing(self.centre)) for k in ranks])
        changes = np.append(values[np.isfinite(values)] - self.value, 0.0)
        self._level = self.value + float(changes.mean())
        noise = changes.std(ddof=1) if len(changes) > 1 else 0.0
        return float(max(noise, np.spacing(abs(self.value))))

    def _climb(self, offset: np.ndarray, value: float, least_gain: float) -> bool:
        is_higher = self._may_climb and value > self._level + least_gain
        if is_higher:
            self.centre, self.value, self._level = self.centre + offset, value, value
        return is_higher

    def _drop(self, *sides: float) -> float:
        """Return the mean drop from the centre to the sides inside the support."""
        inside = [side for side in sides if side > -math.inf]
        return self._level - sum(inside) / len(inside) if inside else math.inf

    def _width(self, axis: np.ndarray, noise: float, max_calls: int) -> float:
        """Return the standard deviation along `axis`, and climb it if it is steep.

        A Gaussian's log density at t standard deviations to either side of any point
        is, on average, t^2 / 2 lower than at that point.
        """
        wanted = _DROP + _DROP_PER_NOISE * noise
        unit = math.sqrt(2 * wanted)
        step, too_short, too_long = 1.0, 0.0, math.inf
        for trial in range(_MOST_TRIALS):
            if self.n_calls + 3 > max_calls:
                return step / unit if trial else 1.0
            offset = step * axis
            back, ahead = self._at(-offset), self._at(offset)
            drop = self._drop(back, ahead)
            if wanted / 2 < drop < wanted * 2:
                if (
                    self._may_climb
                    and wanted < (ahead - back) ** 2 / (16 * drop) < math.inf
                ):
                    peak = offset * (ahead - back) / (4 * drop)  # The parabola's.
                    self._climb(peak, self._at(peak), wanted)
                return step / math.sqrt(2 * drop)
            if drop < wanted:
                too_short = step
            else:
                too_long = step
            # Off a Gaussian, a step may be long only because it crosses the mode.
            uphill = offset if ahead > back else -offset
            if self._climb(uphill, max(back, ahead), wanted):
                too_short, too_long = 0.0, math.inf
            if too_long < _TOLERANCE * too_short:  # A cliff, or the support's edge.
                return too_short / 2
            factor = math.sqrt(wanted / max(drop, noise, wanted / _MOST_GROWTH**2))
            step *= max(factor, _MOST_GROWTH**-2)
            if not too_short < step < too_long:
                step = math.sqrt(too_short * too_long)
        return step / unit

    def _secant_hessian(self, noise: float) -> np.ndarray:
        """Return a multiple of the Hessian in u, from drops along the diagonals."""
        wanted = _DROP + _DROP_PER_NOISE * noise
        steps = math.sqrt(2 * wanted) * self.axes.T

        def drop(offset: np.ndarray) -> float:
            return min(self._drop(self._at(-offset), self._at(offset)), 8 * wanted)

        hessian = np.diag([drop(2 * step) for step in steps])
        for i, j in combinations(range(len(steps)), 2):
            entry = drop(steps[i] + steps[j]) - drop(steps[i] - steps[j])
            hessian[i, j] = hessian[j, i] = entry
        return hessian

    def _forward_hessian(self, noise: float) -> np.ndarray:
        """Return a multiple of the Hessian in u, with 0 where it meets an edge."""
        # A cube root balances the noise against the error of forward differences.
        steps = max(3 * noise ** (1 / 3), 1e-3) * self.axes.T
        singles = [self._at(step) - self._level for step in steps]
        hessian = np.zeros_like(self.axes)
        for i, j in combinations_with_replacement(range(len(steps)), 2):
            entry = (
                self._at(steps[i] + steps[j]) - self._level - singles[i] - singles[j]
            )
            hessian[i, j] = hessian[j, i] = entry if math.isfinite(entry) else 0.0
        return hessian
