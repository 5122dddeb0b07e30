"""Training rows in the form that the learners of `ResidualKCEF` share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base import robust_scale

_MAX_HONEST = 40_000
_BULK = 3.0  # Robust standard deviations beyond which a column is compressed.


def rounded(values: np.ndarray) -> np.ndarray:
    """Return `values` to a millionth.

    Trees turn the least difference into other splits, so without this a change of the
    user's units, which moves the last bits, would give another fit.
    """
    return np.round(values * 2**20) / 2**20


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
        return rounded((inner + np.arcsinh(U - inner)) * self.gain)


@dataclass(frozen=True)
class Rows:
    """Inputs and one target, in random order.

    `groups` labels the copies of a row alike, counting from 0 in order of appearance.
    The first `n_honest` rows get predictions made without them, and only they are
    used to fit what depends on those.
    """

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray

    @property
    def n_honest(self) -> int:
        return min(len(self.y), _MAX_HONEST)

    @cached_property
    def honest(self) -> "Rows":
        n = self.n_honest
        return Rows(self.X[:n], self.y[:n], self.groups[:n])

    @cached_property
    def copies(self) -> np.ndarray:
        """How often each of the first `n_honest` rows occurs."""
        return np.bincount(self.groups)[self.groups[: self.n_honest]]
