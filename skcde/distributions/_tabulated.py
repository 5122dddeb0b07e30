"""Densities of one or two columns whose log is a polynomial on each of many cells.

Compiled loops read those of one column from a table. Row i owns the `cells` from
``starts[i]`` to ``starts[i + 1]``, in order. A cell holds its low end, its size, the
mass before it, its own mass, and the polynomial's coefficients in a position from -1
to 1, highest power first.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._kernels import negative_exp
from .._quadrature import (
    NODES,
    ORDER,
    WEIGHTS,
    Cells,
    Mesh,
    adaptive_integrals,
    box_rule,
    chosen_indices,
    interpolation,
)
from .._runtime import jit, plain_floats, row_blocks
from ._densities import Densities
from ._support import Support

_LOW, _SIZE, _BEFORE, _SHARE, _POWERS = range(5)
_FLOOR = -700.0  # The log density where no cell is.

_FROM_NODES = np.linalg.inv(np.vander(NODES))  # To the coefficients of powers.
# From the sizes of a cell's Legendre coefficients to about the slope and the curvature
# of its log density, over the cell.
_ROUGHNESS = np.array([[0, 2, 3, 4, 5, 6, 7, 8], [0, 0, 12, 30, 60, 100, 150, 200]]).T
_KNOT_ERROR, _KNOT_RISE = 1e-3, 0.5  # Nats between knots.
_MAX_KNOTS = 24  # Per cell.


@jit
def _log_density(cells: np.ndarray, c: int, t: float) -> float:
    value = 0.0
    for power in range(ORDER):
        value = value * (2 * t - 1) + cells[c, _POWERS + power]
    return value


@jit
def _mass_to(cells: np.ndarray, c: int, t: float) -> float:
    total = 0.0
    for i in range(ORDER):
        log = _log_density(cells, c, t * (NODES[i] + 1) / 2)
        total += WEIGHTS[i] / 2 * negative_exp(-log)
    return total * t * cells[c, _SIZE]


@jit
def _last_from(field: np.ndarray, a: int, b: int, value: float) -> int:
    """Return the last cell from `a` to before `b` whose `field` is at most `value`."""
    while b - a > 1:
        middle = (a + b) // 2
        if field[middle] <= value:
            a = middle
        else:
            b = middle
    return a


@jit
def _fill_table(
    starts: np.ndarray,
    low: np.ndarray,
    size: np.ndarray,
    logs: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill normalised `cells` in order, from some that are nearly sorted."""
    order = np.empty(len(cells), np.int64)
    for row in range(len(starts) - 1):
        first, stop, top, total = starts[row], starts[row + 1], -np.inf, 0.0
        for c in range(first, stop):
            at = c
            while at > first and low[order[at - 1]] > low[c]:
                order[at], at = order[at - 1], at - 1
            order[at] = c
            for i in range(ORDER):
                top = max(top, logs[c, i])
        for c in range(first, stop):
            own, mass = order[c], 0.0
            for i in range(ORDER):
                mass += WEIGHTS[i] / 2 * negative_exp(top - logs[own, i])
            for power in range(ORDER):
                value = 0.0
                for i in range(ORDER):
                    value += (logs[own, i] - top) * _FROM_NODES[power, i]
                cells[c, _POWERS + power] = value
            cells[c, _LOW], cells[c, _SIZE] = low[own], size[own]
            cells[c, _BEFORE], cells[c, _SHARE] = total, mass * size[own]
            total += mass * size[own]
        log_total = np.log(total)
        for c in range(first, stop):
            cells[c, _BEFORE] /= total
            cells[c, _SHARE] /= total
            cells[c, -1] -= log_total


@jit
def _fill_values(
    starts: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    logs: np.ndarray,
    cdf: np.ndarray,
) -> None:
    """Fill `logs`, and `cdf` if it has rows, at `y` (rows or 1, k). NaN is skipped."""
    for row in range(len(logs)):
        c, points = starts[row], y[row % len(y)]
        for k in range(len(points)):
            if np.isnan(points[k]):
                continue
            if not 0 <= points[k] - cells[c, _LOW] < cells[c, _SIZE]:
                c = _last_from(cells[:, _LOW], starts[row], starts[row + 1], points[k])
            t = (points[k] - cells[c, _LOW]) / cells[c, _SIZE]
            inside = min(max(t, 0.0), 1.0)
            is_near = abs(t - inside) < 1e-6
            logs[row, k] = _log_density(cells, c, inside) if is_near else _FLOOR
            if len(cdf):
                own = min(_mass_to(cells, c, inside), cells[c, _SHARE])
                cdf[row, k] = cells[c, _BEFORE] + own


@jit
def _fill_quantiles(
    starts: np.ndarray, cells: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (rows, k) by Newton steps within a cell, kept in a bracket."""
    for row in range(len(out)):
        for k in range(out.shape[1]):
            level = levels[row % len(levels), k]
            c = _last_from(cells[:, _BEFORE], starts[row], starts[row + 1], level)
            share = max(cells[c, _SHARE], 1e-300)
            wanted = min(max(level - cells[c, _BEFORE], 0.0), share)
            low, high, t = 0.0, 1.0, wanted / share
            for _ in range(60):
                error = _mass_to(cells, c, t) - wanted
                if abs(error) <= 1e-13 * share:
                    break
                low, high = (t, high) if error < 0 else (low, t)
                t -= error / (cells[c, _SIZE] * np.exp(_log_density(cells, c, t)))
                t = t if low < t < high else (low + high) / 2
            out[row, k] = cells[c, _LOW] + t * cells[c, _SIZE]


class Tabulated(Densities):
    """The normalised densities exp(g) / Z of `cells`, which are sorted by row."""

    def __init__(self, cells: Cells, support: Support) -> None:
        self.support, self._row, n = support, cells.row, len(cells.row)
        self._starts = np.append(0, np.cumsum(np.bincount(cells.row)))
        self._cells = np.empty((n, _POWERS + ORDER))
        arrays = map(plain_floats, (cells.low[:, 0], cells.size[:, 0], cells.logs))
        _fill_table(self._starts, *arrays, self._cells)

    @property
    def _logs(self) -> np.ndarray:
        """The log densities at each cell's nodes."""
        return self._cells[:, _POWERS:] @ np.vander(NODES).T

    def __len__(self) -> int:
        return len(self._starts) - 1

    def _values(self, y: np.ndarray, cdf: bool) -> tuple[np.ndarray, np.ndarray]:
        logs = np.zeros((len(self), y.shape[1]))
        masses = np.zeros((len(self) * cdf, y.shape[1]))
        _fill_values(self._starts, self._cells, plain_floats(y), logs, masses)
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
        _fill_quantiles(self._starts, self._cells, plain_floats(levels), out)
        return out

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self.quantile(uniforms[..., 0])[..., None]

    @cached_property
    def _knots(self) -> np.ndarray:
        low, size, _, share = self._cells[:, :_POWERS].T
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
        rule, (low, size) = box_rule(1), self._cells[:, :_BEFORE].T
        powers = rule.weights[:, None] * rule.nodes ** np.arange(3)
        mass, first, second = (np.exp(self._logs.clip(-350)) @ powers).T * size
        mean = np.add.reduceat(low * mass + size * first, self._starts[:-1])
        gap = low - mean[self._row]
        squares = gap**2 * mass + 2 * gap * size * first + size**2 * second
        return mean[:, None], np.add.reduceat(squares, self._starts[:-1])[:, None]


def _position(logs: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the t below which a cell with these log values has `share` of its mass."""
    unit = np.ones((share.size, 1))
    cells = Cells(np.arange(share.size), 0 * unit, unit, logs.reshape(-1, ORDER))
    alone = Tabulated(cells, Support.unbounded(1))
    return alone.quantile(share.reshape(-1, 1)).reshape(share.shape)


def _log_integral_of_last(logs: np.ndarray) -> np.ndarray:
    top = logs.max(-1)
    return top + np.log(np.exp(logs - top[..., None]) @ (WEIGHTS / 2))


class TabulatedPairs(Densities):
    """The normalised densities exp(g) / Z of two columns, on resolved cells.

    A row's cells are padded with weightless copies of the last, so that every array is
    (rows, cells, ...). They serve all but `logpdf`, which the family has exactly.
    """

    def __init__(self, cells: Cells, support: Support) -> None:
        self.counts = np.bincount(cells.row)
        place, last = np.arange(self.counts.max()), self.counts[:, None] - 1
        starts = np.cumsum(self.counts) - self.counts
        index = starts[:, None] + np.minimum(place, last)
        self.low, self.size = cells.low[index], cells.size[index]
        self.logs = cells.logs[index]
        self.logs -= self.logs.max((1, 2), keepdims=True)
        mass = np.exp(self.logs) @ box_rule(support.n_columns).weights
        mass *= np.where(place <= last, self.size.prod(2), 0.0)
        total = mass.sum(1, keepdims=True)
        self.shares = mass / total
        self.logs -= np.log(total)[..., None]
        self.support = support
        self._rows = np.arange(len(self.counts))[:, None]

    def __len__(self) -> int:
        return len(self.counts)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        d = self.support.n_columns
        rule = box_rule(d)
        points = self.low[:, :, None] + self.size[:, :, None] * rule.nodes
        volume = np.where(self.shares > 0, self.size.prod(2), 0.0)
        weights = np.exp(self.logs) * rule.weights * volume[..., None]
        return points.reshape(len(self), -1, d), weights.reshape(len(self), -1)

    def _draw_pairs(self, uniforms: np.ndarray) -> np.ndarray:
        """Choose a cell, then the first column in it, then the second given that."""
        at = self._rows, chosen_indices(self.shares, uniforms[..., 0])
        logs = self.logs[at].reshape(*at[1].shape, ORDER, ORDER)
        u = np.broadcast_to(uniforms, (*at[1].shape, 4))
        first = _position(_log_integral_of_last(logs), u[..., 1])
        given = np.einsum("nki,nkij->nkj", interpolation(2 * first - 1), logs)
        t = np.stack([first, _position(given, u[..., 2])], axis=-1)
        return self.low[at] + t * self.size[at]

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        blocks = row_blocks(uniforms.shape[1], 2 * len(self) * ORDER**2)
        return np.hstack([self._draw_pairs(uniforms[:, block]) for block in blocks])

    def marginal(self, column: int) -> Tabulated:
        logs = self.logs.reshape(*self.shares.shape, ORDER, ORDER)
        logs = _log_integral_of_last(logs.swapaxes(2, 3) if column else logs)
        logs += np.log(self.size[..., [1 - column]])
        parts = []
        for row, count in enumerate(self.counts):
            low, size = self.low[row, :count, column], self.size[row, :count, column]
            cells = _summed_cells(low, size, logs[row, :count])
            parts.append(replace(cells, row=cells.row + row))
        return Tabulated(Cells.joined(parts), self.support.column(column))


def _summed_cells(low: np.ndarray, size: np.ndarray, logs: np.ndarray) -> Cells:
    """Return disjoint cells for the sum of densities on overlapping intervals."""
    edges = np.unique(np.concatenate([low, low + size]))
    edges = edges[np.append(True, np.diff(edges) > 1e-6 * size.min())]
    mesh = Mesh.between(edges)
    nodes = mesh.nodes[:, 0]
    first, stop = np.searchsorted(nodes, [low, low + size])
    counts = stop - first
    cell = np.arange(len(low)).repeat(counts)
    node = np.arange(counts.sum()) + (stop - np.cumsum(counts))[cell]
    t = (nodes[node] - low[cell]) / size[cell]
    values = np.exp(np.einsum("nk,nk->n", interpolation(2 * t - 1), logs[cell]))
    total = np.bincount(node, values, len(nodes))
    return adaptive_integrals(np.log(total + np.exp(_FLOOR))[None], mesh).cells
