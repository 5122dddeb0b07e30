"""Densities of one or two columns whose log is a polynomial on each of many cells."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._quadrature import (
    NODES,
    ORDER,
    WEIGHTS,
    Cells,
    Mesh,
    adaptive_integrals,
    box_rule,
    chosen_indices,
    count_below,
    increasing_root,
    interpolation,
)
from .._runtime import row_blocks
from ._densities import Densities
from ._support import Support

_FLOOR = -700.0  # The log density where no cell is.
_TO_POWERS = np.linalg.inv(np.vander(NODES)).T


def _polynomial(powers: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return polynomials (ORDER, ...) of the position t in [0, 1] within a cell."""
    x = 2 * t - 1
    value = powers[0] * x
    for power in powers[1:-1]:
        value += power
        value *= x
    return value + powers[-1]


def _powers(logs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(logs @ _TO_POWERS, -1, 0))


def _partial_integral(powers: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Return the integral of exp(polynomial) from 0 to t."""
    pairs = zip((NODES + 1) / 2, WEIGHTS / 2, strict=True)
    return t * sum(w * np.exp(_polynomial(powers, t * node)) for node, w in pairs)


def _position(logs: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the t below which a cell with these log values has `share` of its mass."""
    powers = _powers(logs - logs.max(-1, keepdims=True))
    total = _partial_integral(powers, np.ones(share.shape))

    def error(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = np.exp(_polynomial(powers, t)) / total
        return _partial_integral(powers, t) / total - share, slope

    return increasing_root(error, np.zeros_like(share), np.ones_like(share), share)


def _log_integral_of_last(logs: np.ndarray) -> np.ndarray:
    top = logs.max(-1)
    return top + np.log(np.exp(logs - top[..., None]) @ (WEIGHTS / 2))


class Tabulated(Densities):
    """The normalised densities exp(g) / Z of resolved cells.

    A row's cells are sorted by their first column, and padded with weightless copies
    of the last, so that every array is (rows, cells, ...).
    """

    def __init__(self, cells: Cells, support: Support) -> None:
        order = np.lexsort((cells.low[:, 0], cells.row))
        self.counts = np.bincount(cells.row)
        place, last = np.arange(self.counts.max()), self.counts[:, None] - 1
        starts = np.cumsum(self.counts) - self.counts
        index = order[starts[:, None] + np.minimum(place, last)]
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

    @cached_property
    def _mass_before(self) -> np.ndarray:
        return np.cumsum(np.pad(self.shares[:, :-1], ((0, 0), (1, 0))), axis=1)

    def _locate(self, y: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return the cell at or before each y, and y's position relative to it."""
        cell = count_below(self.low[..., 0], y) - 1
        at = self._rows, np.clip(cell, 0, self.counts[:, None] - 1)
        return at, (y - self.low[at][..., 0]) / self.size[at][..., 0]

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        at, t = self._locate(Y[..., 0])
        logs = _polynomial(_powers(self.logs[at]), np.clip(t, 0, 1))
        return np.where(np.abs(t - 0.5) < 0.5 + 1e-9, logs, _FLOOR)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        at, t = self._locate(y)
        inside = _partial_integral(_powers(self.logs[at]), np.clip(t, 0, 1))
        inside = np.minimum(inside * self.size[at][..., 0], self.shares[at])
        return self._mass_before[at] + inside

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        cell = count_below(self._mass_before, levels) - 1
        at = self._rows, np.clip(cell, 0, self.counts[:, None] - 1)
        share = (levels - self._mass_before[at]) / np.maximum(self.shares[at], 1e-300)
        t = _position(self.logs[at], np.clip(share, 0, 1))
        return self.low[at][..., 0] + t * self.size[at][..., 0]

    def knots(self) -> np.ndarray:
        points = self.low + self.size * np.linspace(0, 1, 17)
        return np.maximum.accumulate(points.reshape(len(self), -1), axis=1)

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
        d = self.support.n_columns
        parts = [
            self.quantile(u[..., 0])[..., None] if d == 1 else self._draw_pairs(u)
            for block in row_blocks(uniforms.shape[1], 2 * len(self) * ORDER**d)
            for u in [uniforms[:, block]]
        ]
        return np.hstack(parts)

    def marginal(self, column: int) -> "Tabulated":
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
    mesh = Mesh(edges[:-1, None], np.diff(edges)[:, None])
    nodes = mesh.nodes[:, 0]
    first, stop = np.searchsorted(nodes, [low, low + size])
    counts = stop - first
    cell = np.arange(len(low)).repeat(counts)
    node = np.arange(counts.sum()) + (stop - np.cumsum(counts))[cell]
    t = (nodes[node] - low[cell]) / size[cell]
    values = np.exp(_polynomial(_powers(logs)[:, cell], t))
    total = np.bincount(node, values, len(nodes))
    return adaptive_integrals(np.log(total + np.exp(_FLOOR))[None], mesh).gather()
