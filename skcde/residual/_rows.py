"""Training rows in the form that the learners of `ResidualKCEF` share."""

from dataclasses import dataclass

import numpy as np

from .._persistence import saved
from ..base import robust_scale, rounded, row_groups

#: The narrowest density, in robust standard deviations; well above a millionth.
LEAST_ERROR = 1e-5
_MAX_HONEST = 40_000
_BULK = 3.0  # Robust standard deviations beyond which a column is compressed.


def finely_rounded(values: np.ndarray) -> np.ndarray:
    """Return `values` to a millionth, which leaves room for very narrow densities."""
    return rounded(values, bits=20)


def _equal_pairs(labels: np.ndarray) -> float:
    counts = np.bincount(labels)
    return float(counts @ (counts - 1.0))


def copy_groups(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a label a row, shared by copies: a copy would give a held-out row away.

    Equal rows are copies if equal x mostly means equal y, far beyond chance. Otherwise
    they are coincidences, which carry information, and each row is its own group.
    """
    groups, n = row_groups(np.column_stack([X, y])), len(y)
    share = _equal_pairs(groups) / max(_equal_pairs(row_groups(X)), 1)
    chance = _equal_pairs(row_groups(y[:, None])) / (n * (n - 1))
    return groups if share > max(0.5, 4 * chance) else np.arange(n)


@saved("Compression")
@dataclass(frozen=True)
class Compression:
    """A map of columns that is linear in their bulk and logarithmic beyond it."""

    centre: np.ndarray
    spread: np.ndarray
    gain: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> "Compression":
        """Return the map that gives each varying column of `X` unit variance."""
        centre, spread = np.median(X, axis=0), robust_scale(X)
        size = cls(centre, spread, np.ones_like(spread))(X).std(0)
        return cls(
            centre, spread, np.divide(1, size, np.zeros_like(size), where=size > 0)
        )

    def __call__(self, X: np.ndarray) -> np.ndarray:
        U = (X - self.centre) / self.spread
        inner = U.clip(-_BULK, _BULK)
        return finely_rounded((inner + np.arcsinh(U - inner)) * self.gain)


def n_honest(n_rows: int) -> int:
    """Return how many of the shuffled rows get predictions made without them.

    All rows teach the location; only these teach what depends on its errors.
    """
    return min(n_rows, _MAX_HONEST)
