"""The tilt's basis in the target: radial functions over the base measure's quantiles.

A value is first mapped to its level under the base measure, so the functions are narrow
where data are dense and none is spent on an empty gap. Levels become *positions*:
normal scores on a line, or points of a circle for an angle. A step at each gap lets
the weights of the modes on either side move without bending their shapes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import ndtr, ndtri

from .._data import Responses
from .._kernels import Kernel
from .._persistence import saved
from .._runtime import jit
from ..distributions import BaseMeasure, Support, TiltedFamily

# Tuned on the tables of doc/accuracy.rst. Saved models depend on all but the first.
_N_CELLS = 80
_N_RADIAL = 24
_PRIOR_LENGTH = 1.5  # Of the Matern 3/2 prior on the tilt, in positions.
_STEP_PRIOR = 3.0
_TREE_BANDWIDTHS, _TREE_FLOOR = (0.15, 0.5), 0.05
_LEAST_MASS = 1e-13
_OPEN_END, _CLOSED_END = 3.3, 1.6  # The normal score of an infinite and a finite bound.


def _score_range(support: Support) -> np.ndarray:
    ends = np.append(support.low, support.high)
    return np.where(np.isinf(ends), _OPEN_END, _CLOSED_END) * [-1, 1]


def _positions(levels: np.ndarray, support: Support) -> np.ndarray:
    if support.periodic[0]:
        angles = 2 * np.pi * levels
        return 0.8 * np.column_stack([np.cos(angles), np.sin(angles)])
    low, high = ndtr(_score_range(support))
    return ndtri(low + (high - low) * levels.clip(0, 1))[:, None]


def _even_levels(count: int, support: Support) -> np.ndarray:
    """Return the ends and midpoints, in turn, of `count` equal runs of position."""
    if support.periodic[0]:
        return np.linspace(0, 1, 2 * count + 1)
    low, high = _score_range(support)
    mass = ndtr(np.linspace(low, high, 2 * count + 1))
    return (mass - mass[0]) / (mass[-1] - mass[0])


def _centres(support: Support) -> np.ndarray:
    return _positions(_even_levels(_N_RADIAL, support)[1::2], support)


def _radial_basis(levels: np.ndarray, support: Support) -> np.ndarray:
    """Return radial basis functions (m, k) that sum to one."""
    centres = _centres(support)
    width = np.full(centres.shape[1], 0.8 * np.linalg.norm(centres[1] - centres[0]))
    values = Kernel("gaussian", width)(_positions(levels, support), centres)
    return values / values.sum(1, keepdims=True)


def _prior_root(support: Support) -> np.ndarray:
    centres = _centres(support)
    distances = np.sqrt(3) * cdist(centres, centres) / _PRIOR_LENGTH
    return np.linalg.cholesky((1 + distances) * np.exp(-distances))


@jit
def _fill_histograms(values: np.ndarray, tops: np.ndarray, out: np.ndarray) -> None:
    """Add each row's share of `values` in the cells that end at `tops` to `out`."""
    cells = np.empty(values.shape[1], np.uint64)
    for row in range(len(values)):
        left, at = len(tops), values[row]
        for i in range(len(at)):
            cells[i] = 0
        while left > 1:  # A binary search of all values at once, without branches.
            half = np.uint64(left // 2)
            for i in range(len(at)):
                cells[i] += half * (tops[cells[i] + half - np.uint64(1)] < at[i])
            left -= left // 2
        for i in range(len(at)):
            out[row, cells[i]] += 1 / len(at)


@saved("TiltBasis")
@dataclass(frozen=True)
class Basis:
    """Mixtures of radial functions and steps, centred and uncorrelated under `base`.

    Their weights have a standard normal prior. For fitting, the target's range is cut
    into cells at the inner `edges`, with the base's `masses`.
    """

    base: BaseMeasure
    gaps: np.ndarray  # (gaps,)
    gap_lengths: np.ndarray  # (gaps,)
    mixing: np.ndarray  # (radial + gaps, terms)
    edges: np.ndarray  # (cells - 1,)
    masses: np.ndarray  # (cells,)
    mesh_edges: np.ndarray | None = None  # For predicting; format 1 had none.

    @classmethod
    def over(cls, base: BaseMeasure, gaps: np.ndarray, lengths: np.ndarray) -> "Basis":
        levels = _even_levels(_N_CELLS, base.density.support)[None, 2:-1:2]
        edges = np.union1d(base.density.quantile(levels), gaps)
        masses = np.diff(base.density.cdf(edges[None])[0], prepend=0, append=1)
        mixing = block_diag(
            _prior_root(base.density.support), _STEP_PRIOR * np.eye(len(gaps))
        )
        raw = cls(base, gaps, lengths, mixing, edges, masses.clip(1e-12))
        means = raw.masses @ raw.on_cells
        values = raw.on_cells - means
        axes = np.linalg.eigh(values.T * raw.masses @ values)[1][:, :0:-1]
        mixing[:_N_RADIAL] -= means  # These sum to one, so every term is centred.
        return replace(raw, mixing=mixing @ axes)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        """Return the terms (m, terms) at the points (m, 1)."""
        radial = _radial_basis(self.base.density.cdf(Z.T)[0], self.support)
        steps = ndtr(4 * (Z - self.gaps) / self.gap_lengths)
        return np.hstack([radial, steps]) @ self.mixing

    @property
    def support(self) -> Support:
        return self.base.density.support

    @cached_property
    def _middles(self) -> np.ndarray:
        return np.cumsum(self.masses) - self.masses / 2

    @cached_property
    def on_cells(self) -> np.ndarray:
        """The terms at the cells' medians, (cells, terms)."""
        levels = self._middles.clip(1e-12, 1 - 1e-12)
        return self(self.base.density.quantile(levels[None]).T)

    @cached_property
    def family(self) -> TiltedFamily:
        base, edges, n_terms = self.base, self.edges[1::4], self.mixing.shape[1]
        if self.mesh_edges is not None:
            return TiltedFamily(
                self, base, n_terms, [], self.support, 1, self.mesh_edges
            )
        marks = [
            *zip(base.means[:, 0], base.scales[:, 0], strict=True),
            *zip(self.gaps, self.gap_lengths / 2, strict=True),
            *zip(edges, 2 * np.gradient(edges), strict=True),
        ]
        landmarks = [
            (np.array([[centre]]), np.minimum(scale, base.density.support.length))
            for centre, scale in sorted(marks, key=lambda mark: mark[1])
        ]
        return TiltedFamily(self, base, n_terms, landmarks, self.support)

    @cached_property
    def _tree_tilt_maps(self) -> tuple[list[np.ndarray], np.ndarray]:
        positions = _positions(self._middles, self.support)
        smoothers = [
            Kernel("gaussian", np.full(positions.shape[1], width))(positions, positions)
            for width in _TREE_BANDWIDTHS
        ]
        design = np.column_stack([self.on_cells, np.ones(len(self.masses))])
        gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
        return smoothers, np.linalg.solve(gram, design.T)[:-1].T

    def _histograms(self, per_tree: np.ndarray) -> np.ndarray:
        """Return the share of one forest's trees (rows, trees) in each cell."""
        inside = np.ascontiguousarray(self.support.fold(per_tree[..., None])[..., 0])
        shares = np.zeros((len(inside), len(self.masses)))
        _fill_histograms(inside, np.append(self.edges, np.inf), shares)
        return shares

    def tree_tilts(self, per_tree: np.ndarray) -> np.ndarray:
        """Return the weights (tilts, rows, terms) of log kernel estimates from trees.

        `per_tree` is (rows, forests, trees); each bandwidth gives one tilt per forest.
        """
        smoothers, to_weights = self._tree_tilt_maps
        forests = [self._histograms(trees) for trees in per_tree.swapaxes(0, 1)]
        logs = (
            np.log(shares @ K + _TREE_FLOOR) for K in smoothers for shares in forests
        )
        tilts = np.array([each @ to_weights for each in logs])
        return tilts.reshape(-1, len(per_tree), to_weights.shape[1])

    def mixed_tree_tilts(self, per_tree: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Return the sum of `tree_tilts` in these `amounts`, skipping the zeros."""
        smoothers, to_weights = self._tree_tilt_maps
        logs = np.zeros((len(per_tree), len(self.masses)))
        for forest, own in enumerate(amounts.reshape(len(smoothers), -1).T):
            if own.any():
                shares = self._histograms(per_tree[:, forest])
                for k in np.flatnonzero(own):
                    logs += own[k] * np.log(shares @ smoothers[k] + _TREE_FLOOR)
        return logs @ to_weights

    def cell_shares(self, rows: Responses) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's share (rows, cells) of an interval's mass, and that mass.

        An interval too narrow to tell lies in the cell of its y.
        """
        support = self.support
        ends = np.stack([rows.low, rows.high]).clip(support.low, support.high)
        low, high = self.base.density.cdf(ends.reshape(1, -1)).reshape(2, -1, 1)
        tops = np.cumsum(self.masses)
        shares = np.minimum(high, tops) - np.maximum(low, tops - self.masses)
        np.maximum(shares, 0, out=shares)
        cells = np.searchsorted(self.edges, support.fold(rows.y[:, None])[:, 0])
        shares[np.arange(len(rows)), cells] += _LEAST_MASS
        masses = shares.sum(1)
        return shares / masses[:, None], masses
