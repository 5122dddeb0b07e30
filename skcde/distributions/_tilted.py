"""Densities q0(y) exp(w . basis(y)) / Z, with one weight vector w per row."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._linalg import thin_factors
from .._normal import LOG_ROOT_TWO_PI
from .._persistence import saved
from .._quadrature import (
    Integrals,
    Landmarks,
    Likelihood,
    Mesh,
    adaptive_integrals,
    box_rule,
    sobol,
)
from .._runtime import block_floats, row_blocks
from ._conditional import Sampled, log_share
from ._densities import Densities
from ._particles import Particles, Proposal
from ._support import Support
from ._tabulated import Tabulated, TabulatedPairs

_TOLERANCE = {1: 1e-3, 2: 3e-3}  # The estimate is 10 to 100 times too large.
_N_DRAWS_FOR_A_BOX = 4096
_FINEST = {1: 64, 2: 4}
# Many smooth terms of one column have a low rank, which many rows repay finding.
_ROWS_TO_COMPRESS, _LARGEST_TO_COMPRESS = 1000, 2_000_000


@saved("TiltedFamily")
@dataclass(frozen=True)
class TiltedFamily:
    """An exponential family on a support.

    `basis` maps points (m, columns) to (m, n_terms) and `log_base` maps them to (m,).
    `landmarks` are pairs of centres and a scale: both functions vary on about that
    scale near the centres, and ever more slowly away from them. The finest or most
    numerous come first. One or two columns are normalised by quadrature, on a mesh
    that is refined if the scales prove too coarse; more by importance sampling.
    """

    basis: Callable[[np.ndarray], np.ndarray]
    log_base: Callable[[np.ndarray], np.ndarray]
    n_terms: int
    landmarks: Landmarks
    support: Support
    fineness: int = 1
    edges: np.ndarray | None = None  # Of one column's boxes, in place of landmarks.

    def members(self, weights: np.ndarray) -> "Tilted":
        """Return the densities of `weights` (rows, n_terms)."""
        return Tilted(self, weights)

    @property
    def floats_per_row(self) -> int:
        """The floats that a row takes."""
        return self.n_terms + 2 * len(self.nodes)

    @cached_property
    def mesh(self) -> Mesh:
        if self.edges is None:
            return Mesh.around(self.landmarks, self.support, self.fineness)
        return Mesh.between(self.edges).divided(self.fineness)

    @cached_property
    def proposal(self) -> Proposal:
        return Proposal.around(self.landmarks, self.support)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The points (m, columns) at which every row is evaluated."""
        return self.mesh.nodes if self.support.n_columns <= 2 else self.proposal.nodes

    @cached_property
    def _at_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.basis(self.nodes), self.log_base(self.nodes)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, ...]:
        return thin_factors(self._at_nodes[0].T)

    @cached_property
    def _finer(self) -> "TiltedFamily":
        return replace(self, fineness=2 * self.fineness)

    def unnormalised(self, weights: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Return log q0 + w . basis, (rows, k), at `Y` (rows or 1, k, columns)."""
        parts = []
        for block in row_blocks(Y.shape[1], len(Y) * self.n_terms):
            points = Y[:, block].reshape(-1, Y.shape[2])
            terms = self.basis(points)
            if len(Y) == 1:
                tilt = weights @ terms.T
            else:
                terms = terms.reshape(len(Y), -1, self.n_terms)
                tilt = np.einsum("nkm,nm->nk", terms, weights)
            parts.append(tilt + self.log_base(points).reshape(len(Y), -1))
        return np.hstack(parts)

    def on_nodes(self, weights: np.ndarray) -> np.ndarray:
        """Return log q0 + w . basis at the nodes, (rows, m)."""
        if len(self.nodes) * self.n_terms > 8 * block_floats():
            return self.unnormalised(weights, self.nodes[None])
        terms, log_base = self._at_nodes
        if len(weights) >= _ROWS_TO_COMPRESS and terms.size <= _LARGEST_TO_COMPRESS:
            logs = reduce(np.matmul, self._factors, weights)
        else:
            logs = weights @ terms.T
        logs += log_base
        return logs

    def rule(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return one column's nodes (1, m), and each row's masses there (rows, m)."""
        lengths = (self.mesh.size * box_rule(1).weights).ravel()
        logs = self.on_nodes(weights) + np.log(lengths)
        masses = np.exp(np.maximum(logs - logs.max(1, keepdims=True), -300))
        return self.nodes.T, masses / masses.sum(1, keepdims=True)

    def integrals(self, weights: np.ndarray) -> Integrals:
        """Integrate each row, on a finer mesh for the rows that need one."""
        d = self.support.n_columns
        result = adaptive_integrals(self.on_nodes(weights), self.mesh)
        coarse = np.flatnonzero(result.errors > _TOLERANCE[d])
        if len(coarse) and self.fineness >= _FINEST[d]:
            warnings.warn(
                "The density is too irregular to normalise accurately (relative error "
                f"up to {result.errors.max():.1g}). Raise alpha or the bandwidth.",
                ConvergenceWarning,
                stacklevel=2,
            )
        elif len(coarse):
            for block in row_blocks(len(coarse), self._finer.floats_per_row):
                rows = coarse[block]
                result = result.replaced(rows, self._finer.integrals(weights[rows]))
        return result


class Tilted(Sampled):
    """Members of a `TiltedFamily`. All but `logpdf` comes from their integration."""

    def __init__(self, family: TiltedFamily, weights: np.ndarray) -> None:
        self.family, self.weights, self.support = family, weights, family.support

    def __len__(self) -> int:
        return len(self.weights)

    def _row_logs(self, row: int, points: np.ndarray) -> np.ndarray:
        return self.family.unnormalised(self.weights[[row]], points[None])[0]

    @cached_property
    def _integration(self) -> Integrals | Particles:
        family = self.family
        if self.support.n_columns <= 2:
            return family.integrals(self.weights)
        return Particles(family.proposal, family.on_nodes(self.weights), self._row_logs)

    @cached_property
    def _summary(self) -> Densities:
        result = self._integration
        if isinstance(result, Particles):
            return result
        table = Tabulated if self.support.n_columns == 1 else TabulatedPairs
        return table(result.cells, self.support)

    @property
    def log_normalisers(self) -> np.ndarray:
        return self._integration.log_integrals

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self.family.unnormalised(self.weights, Y) - self.log_normalisers[:, None]

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self._summary.draw(uniforms)

    def likelihood(self, row: int, low: np.ndarray, high: np.ndarray) -> Likelihood:
        """The free columns start from a Gaussian that is wider than the density."""
        support, is_free = self.support, low < high
        mean, variance = (each[row, is_free] for each in self.moments())
        scale, half_turn = 1.5 * np.sqrt(variance), support.period[is_free] / 2

        def weighted(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            Y = np.tile(low, (len(normals), 1))
            Y[:, is_free] = mean + scale * normals
            Y, is_near = support.wrap(Y), (np.abs(scale * normals) <= half_turn).all(1)
            inside = Y.clip(support.low, support.high)
            logs = self._row_logs(row, inside) - self.log_normalisers[row]
            logs += (np.square(normals) / 2 + np.log(scale) + LOG_ROOT_TWO_PI).sum(1)
            is_possible = support.contains(Y) & is_near
            return inside, np.where(is_possible, logs, -np.inf)[:, None]

        return weighted

    def log_box(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if (low == high).any():
            return super().log_box(low, high)
        if self.support.n_columns > 2:
            return log_share(*self.quadrature(), low, high)
        draws = self.draw(sobol(_N_DRAWS_FOR_A_BOX, 4)[None])
        return log_share(draws, np.array(1 / _N_DRAWS_FOR_A_BOX), low, high)

    def conditional(self, kept: list[int], values: np.ndarray) -> Densities:
        if len(kept) == 1 and np.isnan(values).all():
            return self._summary.marginal(kept[0])
        return super().conditional(kept, values)

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        return self._summary.quadrature()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._summary.moments()

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._summary.cdf(y)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        return self._summary.quantile(levels)

    def tabulated(self) -> Densities:
        return self._summary if self.support.n_columns == 1 else self

    def cdf_and_pdf(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._summary.cdf_and_pdf(y)

    def knots(self) -> np.ndarray:
        return self._summary.knots()

    def mode(self) -> np.ndarray:
        return self._summary.mode() if self.support.n_columns == 1 else super().mode()
