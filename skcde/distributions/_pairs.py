"""Densities of two columns whose log is a polynomial on each of many boxes."""

from dataclasses import replace

import numpy as np

from .._quadrature import (
    ORDER,
    WEIGHTS,
    Cells,
    Mesh,
    adaptive_integrals,
    box_rule,
    chosen_indices,
    interpolation,
    tables,
)
from .._runtime import row_blocks
from ._densities import Densities
from ._support import Support
from ._tabulated import Tabulated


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
    """The normalised densities exp(g) / Z of resolved cells.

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
    return adaptive_integrals(np.log(total + np.exp(tables.FLOOR))[None], mesh).cells
