"""Densities of one column whose log is a polynomial on each of many cells."""

from functools import cached_property

import numpy as np

from .._quadrature import NODES, ORDER, Cells, box_rule, tables
from .._runtime import plain_floats
from ._densities import Densities
from ._support import Support

_TO_POWERS = np.linalg.inv(np.vander(NODES)).T
# From the sizes of a cell's Legendre coefficients to about the slope and the curvature
# of its log density, over the cell.
_ROUGHNESS = np.array([[0, 2, 3, 4, 5, 6, 7, 8], [0, 0, 12, 30, 60, 100, 150, 200]]).T
_KNOT_ERROR, _KNOT_RISE = 1e-3, 0.5  # Nats between knots.
_MAX_KNOTS = 24  # Per cell.


class Tabulated(Densities):
    """The normalised densities exp(g) / Z of `cells`, which are sorted by row."""

    def __init__(self, cells: Cells, support: Support) -> None:
        cells = cells[tables.sorted_in_rows(cells.row, plain_floats(cells.low[:, 0]))]
        self.support, self._row, self._logs = support, cells.row, cells.logs
        self._starts = np.append(0, np.cumsum(np.bincount(cells.row)))
        first, size = self._starts[:-1], cells.size[:, 0]
        top = np.maximum.reduceat(cells.logs.ravel(), ORDER * first)[cells.row]
        self._heights = np.exp(np.maximum(cells.logs - top[:, None], tables.FLOOR / 2))
        masses = self._heights @ box_rule(1).weights * size
        self._totals = np.add.reduceat(masses, first)[cells.row]
        table = self._cells = np.empty((len(size), tables.POWERS + ORDER))
        table[:, tables.LOW], table[:, tables.SIZE] = cells.low[:, 0], size
        table[:, tables.SHARE] = masses / self._totals
        table[:, tables.POWERS :] = (cells.logs - top[:, None]) @ _TO_POWERS
        table[:, -1] -= np.log(self._totals)
        tables.fill_mass_before(self._starts, table)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def _values(self, y: np.ndarray, cdf: bool) -> tuple[np.ndarray, np.ndarray]:
        logs = np.zeros((len(self), y.shape[1]))
        masses = np.zeros((len(self) * cdf, y.shape[1]))
        tables.fill_values(self._starts, self._cells, plain_floats(y), logs, masses)
        return masses, logs

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self._values(Y[..., 0], False)[1]

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._values(y, True)[0]

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masses, logs = self._values(y, True)
        return masses, np.exp(logs)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        out = np.empty((len(self), levels.shape[1]))
        tables.fill_quantiles(self._starts, self._cells, plain_floats(levels), out)
        return out

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0])[..., None]

    @cached_property
    def _knots(self) -> np.ndarray:
        low, size, _, share = self._cells[:, : tables.POWERS].T
        slope, bend = (np.abs(self._logs @ box_rule(1).to_legendre) @ _ROUGHNESS).T
        needed = np.maximum(slope / _KNOT_RISE, np.sqrt(bend / (8 * _KNOT_ERROR)))
        needed *= np.minimum(1e4 * share, 1.0) ** 0.25  # Light cells may be coarser.
        parts = np.ceil(needed).clip(1 + (share > 1e-4), _MAX_KNOTS).astype(np.intp)
        is_joined = np.abs(np.diff(low, append=np.inf) - size) < 1e-6 * size
        is_joined[self._starts[1:] - 1] = False
        counts = parts + ~is_joined
        cell, before = np.arange(len(low)).repeat(counts), np.cumsum(counts) - counts
        place, row = np.arange(len(cell)), self._row[cell]
        columns = place - before[self._starts[:-1]][row]
        knots = np.full((len(self), columns.max() + 1), -np.inf)
        knots[row, columns] = low[cell] + (size / parts)[cell] * (place - before[cell])
        return np.maximum.accumulate(knots, axis=1)

    def knots(self) -> np.ndarray:
        return self._knots

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.support.periodic[0]:
            return super().moments()
        rule, (low, size) = box_rule(1), self._cells[:, : tables.BEFORE].T
        powers = rule.weights[:, None] * rule.nodes ** np.arange(3)
        mass, first, second = (self._heights @ powers).T * size / self._totals
        mean = np.add.reduceat(low * mass + size * first, self._starts[:-1])
        gap = low - mean[self._row]
        squares = gap**2 * mass + 2 * gap * size * first + size**2 * second
        return mean[:, None], np.add.reduceat(squares, self._starts[:-1])[:, None]
