"""Noise that differs by row, and that the rows of a group may partly share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

_MAX_CORRELATION = 0.99


def intraclass_correlation(residuals: np.ndarray, groups: np.ndarray | None) -> float:
    """Return the correlation of two residuals of a group, from all such pairs."""
    if groups is None:
        return 0.0
    residuals = residuals - residuals.mean()
    sizes, squares = np.bincount(groups), residuals @ residuals
    n_pairs, products = sizes @ (sizes - 1.0), np.square(np.bincount(groups, residuals))
    if not n_pairs * squares:
        return 0.0
    correlation = (products.sum() - squares) / n_pairs * len(residuals) / squares
    return float(np.clip(correlation, 0, _MAX_CORRELATION))


@dataclass(frozen=True)
class Noise:
    """Variances 1 / `weights`, with this `correlation` within `groups`."""

    weights: np.ndarray
    groups: np.ndarray | None = None
    correlation: float = 0.0

    def __getitem__(self, rows: slice) -> "Noise":
        groups = None if self.groups is None else self.groups[rows]
        return Noise(self.weights[rows], groups, self.correlation)

    @cached_property
    def _members(self) -> tuple[csr_array, np.ndarray]:
        """Each group's rows, and how much of their sum decorrelating takes away."""
        assert self.groups is not None
        _, labels, sizes = np.unique(self.groups, False, True, True)
        members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        odds = self.correlation / (1 - self.correlation)
        return members, (1 - (1 + sizes * odds) ** -0.5) / sizes

    def _decorrelated(self, M: np.ndarray) -> np.ndarray:
        if not self.correlation:
            return M
        members, shares = self._members
        return M - members.T @ (shares[:, None] * (members @ M))

    def whiten(self, M: np.ndarray) -> np.ndarray:
        """Return W M for `M` (rows, k), where W makes the noise white."""
        return self._decorrelated(M * np.sqrt(self.weights)[:, None])

    def whiten_transposed(self, M: np.ndarray) -> np.ndarray:
        """Return W' M, which carries a gradient back through `whiten`."""
        return self._decorrelated(M) * np.sqrt(self.weights)[:, None]
