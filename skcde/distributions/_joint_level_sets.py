"""HPD values, conformity scores and volumes of regions, for y of several columns.

All come from the log densities at a row's fixed draws. A *level* is a log density in
which an atom's probability is spread over a width, so that ranks have no units.
"""

import numpy as np

from .._quadrature import local_maximum
from ._densities import Densities
from ._kind import Kind

_EQUAL = 1e-7  # Nats within which two values are as likely.
_ATOM_WIDTH = 0.01  # Of the mean distance from a column's atom to its other values.
# A volume is extrapolated from the regions that leave out these shares of the draws.
_LEFT_OUT = np.array([1 / 8, 1 / 128])


def log_masses_below(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the log weight of the sorted `levels` that are at most each."""
    through = np.cumsum(weights) + 1e-300
    return np.log(through[np.searchsorted(levels, levels + _EQUAL) - 1])


def continued(x: float, knots: np.ndarray, values: np.ndarray) -> float:
    """Interpolate, and go on below the first knot with a slope of 1."""
    return float(np.interp(x, knots, values) + min(x - knots[0], 0))


def volume_above(level: float, levels: np.ndarray, weights: np.ndarray) -> float:
    """Return the volume where the log density is `level` or more.

    The sorted `levels` are those of the draws that take up volume. Where these run
    out, it goes on as a power of the depth below the peak, as a Gaussian's does.
    """
    if not len(levels):
        return 0.0
    through = np.cumsum(weights)
    inner, outer = levels[np.searchsorted(through, through[-1] * _LEFT_OUT, "right")]
    heights = np.array([inner, outer, level])
    with np.errstate(over="ignore"):
        each = weights * np.exp(-levels)
    volumes = [each[levels >= h - _EQUAL].sum() for h in heights]
    if level >= outer or inner - outer <= _EQUAL:
        return volumes[2]
    depths = np.log(levels[-1] - heights + 0.1)
    power = np.log(volumes[1] / volumes[0]) / (depths[1] - depths[0])
    return volumes[1] * np.exp(power * (depths[2] - depths[1]))


class JointLevelSets:
    """Those of a block of rows. `Y` is of shape (rows, columns)."""

    def __init__(self, densities: Densities, kind: Kind) -> None:
        self.densities, self.kind = densities, kind
        draws, logs, weights = densities.even_logs()
        is_atom = self._is_atom(draws)
        self._log_widths = np.zeros((len(draws), 1, draws.shape[2]))
        has_volume = np.ones(logs.shape, bool)
        for j, (steps, atoms) in enumerate(kind.each):
            if steps is not None:
                self._log_widths[..., j] = np.log(steps.size)
            elif len(atoms):
                others = ~is_atom[..., j]
                total = np.vecdot(np.abs(draws[..., j] - atoms[0]) * others, weights)
                share = np.vecdot(others, weights) + 1e-300
                spread = np.where(total > 0, total / share, 1e-9)
                self._log_widths[:, 0, j] = np.log(_ATOM_WIDTH * spread)
                has_volume &= others
        levels = logs - np.vecdot(is_atom, self._log_widths)
        order = np.argsort(levels, axis=1)
        self._best = draws[np.arange(len(draws)), order[:, -1]]
        self._spread = draws.std(1)
        self._levels = np.take_along_axis(levels, order, 1)
        self._weights = np.take_along_axis(weights, order, 1)
        self._has_volume = np.take_along_axis(has_volume, order, 1)

    def _is_atom(self, Y: np.ndarray) -> np.ndarray:
        is_atom, Y = np.zeros(Y.shape, bool), self.kind.support.wrap(Y)
        for j, (steps, atoms) in enumerate(self.kind.each):
            y = Y[..., j] if steps is None else steps.nearest(Y[..., j])
            is_atom[..., j] = np.isin(y, atoms)
        return is_atom

    def _levels_at(self, Y: np.ndarray) -> np.ndarray:
        widths = np.vecdot(self._is_atom(Y), self._log_widths)
        return self.densities.logpdf(Y) - widths

    def mode(self) -> np.ndarray:
        """Return the points of the highest level, (rows, columns)."""
        fold, start = self.kind.support.fold, (self._best, self._spread / 4)
        top = local_maximum(lambda Y: self._levels_at(fold(Y)), *start)
        return self.kind.snapped(fold(top))

    def mass_below(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mass of values less likely than `Y`, and of those no likelier."""
        gaps = self._levels - self._levels_at(Y[:, None])
        less, at_most = gaps < -_EQUAL, gaps <= _EQUAL
        return np.vecdot(less, self._weights), np.vecdot(at_most, self._weights)

    def conformity(self, Y: np.ndarray) -> np.ndarray:
        """Return about the log of the mass that is no likelier than `Y`.

        Beyond the last draw it falls as the log density does.
        """
        masses = map(log_masses_below, self._levels, self._weights)
        return np.array(
            [*map(continued, self._levels_at(Y[:, None])[:, 0], self._levels, masses)]
        )

    def volumes(self, threshold: float) -> np.ndarray:
        """Return those of the values whose `conformity` is `threshold` or more."""
        volumes = []
        for own, weights, has_volume in zip(
            self._levels, self._weights, self._has_volume, strict=True
        ):
            level = continued(threshold, log_masses_below(own, weights), own)
            volumes.append(volume_above(level, own[has_volume], weights[has_volume]))
        return np.array(volumes)
