"""Smoothed histograms of draws, in which steps and atoms keep cells of their own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ._base import axis_points

_N_BINS, _MOST_STEPS = 100, 30
_BANDWIDTHS = 0.7, 1.1, 1.7, 2.5, 3.5, 5.0  # In bins.
_ATOM_WIDTH = 0.04  # Of the axis.


@dataclass(frozen=True)
class Cells:
    """One column's lone `values`, drawn `width` wide, and then its bins."""

    values: np.ndarray
    width: float
    edges: np.ndarray
    limits: tuple[float, float]
    periodic: bool

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        marked: np.ndarray,
        bounds: np.ndarray,
        periodic: bool,
        step: float | None,
        atoms: np.ndarray,
    ) -> "Cells":
        """Return cells for the bulk of `y`, on an axis that shows all of `marked`."""
        values, others = atoms[np.isin(atoms, y)], y[~np.isin(y, atoms)]
        others = others if len(others) else y
        edges = axis_points(others, _N_BINS + 1, bounds, periodic)
        if step is not None:
            first, last = np.quantile(others, [0.001, 0.999], method="nearest")
            low, high = edges[0] - step / 4, edges[-1] + step * (0.25 - periodic / 2)
            if max(last, high) - min(first, low) <= _MOST_STEPS * step:
                low, high = min(first - step / 4, low), max(last + step / 4, high)
            start = first - step * np.floor((first - low) / step)
            count = int((high - start) // step) + 1
            if count <= _MOST_STEPS:
                lone = values[(values < low) | (values > high)]
                values = np.sort(np.r_[start + step * np.arange(count), lone])
                ends = np.r_[values, marked]
                limits = ends.min() - 0.6 * step, ends.max() + 0.6 * step
                return cls(values, 0.8 * step, np.empty(0), limits, periodic)
            each = -(-count // _N_BINS)  # Bins of whole steps, or there are stripes.
            edges = start + step * (np.arange(0, count + each, each) - 0.5)
        ends = np.r_[values, marked]
        width = _ATOM_WIDTH * np.ptp(np.r_[edges, ends])
        ends = np.r_[edges, ends - width, ends + width]
        return cls(values, width, edges, (ends.min(), ends.max()), periodic)

    @property
    def centres(self) -> np.ndarray:
        """Those of the bins, but for the outer two, which move to the ends."""
        inner = (self.edges[1:] + self.edges[:-1])[1:-1] / 2
        return np.r_[self.edges[:1], inner, self.edges[-1:]]

    @property
    def widths(self) -> np.ndarray:
        return np.r_[np.full(len(self.values), self.width), np.diff(self.edges)]

    def index(self, y: np.ndarray) -> np.ndarray:
        """Return the cell of each `y`, or -1 if it has none."""
        index = np.full(len(y), -1)
        if len(self.edges):
            bins = np.searchsorted(self.edges[1:-1], y)
            is_inside = (self.edges[0] <= y) & (y <= self.edges[-1])
            index[is_inside] = len(self.values) + bins[is_inside]
        for at, value in enumerate(self.values):
            index[np.abs(y - value) <= 1e-6 * self.width] = at
        return index

    @cached_property
    def kernels(self) -> list[np.ndarray]:
        """Matrices (cells, cells) that smooth the bins, and lose no mass at an end."""
        k, kernels = len(self.values), []
        mode = "wrap" if self.periodic else "reflect"
        for bandwidth in _BANDWIDTHS if len(self.edges) else _BANDWIDTHS[:1]:
            kernel = np.eye(len(self.widths))
            kernel[k:, k:] = gaussian_filter1d(kernel[k:, k:], bandwidth, mode=mode)
            kernels.append(kernel)
        return kernels


def smoothed_masses(cells: list[Cells], Y: np.ndarray) -> np.ndarray:
    """Return the share of `Y` (draws, 1 or 2) in each cell, or pair of cells.

    The bandwidths are those of the highest leave-one-out likelihood.
    """
    index = np.array([own.index(y) for own, y in zip(cells, Y.T, strict=True)])
    counts = np.zeros([len(own.widths) for own in cells])
    np.add.at(counts, tuple(index[:, (index >= 0).all(0)]), 1)
    table = counts.reshape(len(counts), -1)
    rows, columns = np.nonzero(table)

    def likelihood(kernels: tuple[np.ndarray, np.ndarray]) -> float:
        left, right = kernels
        own = left.diagonal()[rows] * right.diagonal()[columns]
        others = (left @ table @ right)[rows, columns] - own
        return table[rows, columns] @ np.log(others + 1e-3)

    second = cells[1].kernels if len(cells) > 1 else [np.eye(1)]
    left, right = max(product(cells[0].kernels, second), key=likelihood)
    return (left @ table @ right).reshape(counts.shape) / len(Y)


def mass_of_denser(masses: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Return the share of the mass that lies in cells denser than each."""
    order = np.argsort(-masses / areas, axis=None)
    ranked, shares = masses.ravel()[order], np.empty(masses.size)
    shares[order] = (np.cumsum(ranked) - ranked) / (ranked.sum() or 1)
    return np.where(masses > 0, shares.reshape(masses.shape), 1.0)
