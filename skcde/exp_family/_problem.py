"""A score-matching problem, and what its solvers have in common."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._kernels import Kernel
from ..distributions import BaseMeasure, Support
from ._expansion import Expansion


@dataclass(frozen=True)
class Problem:
    """Weighted rows, the product kernel and the base measure.

    For p(y), `X` has no columns. `Y` lies inside `support`.
    """

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    x_kernel: Kernel
    y_kernel: Kernel
    support: Support
    base: BaseMeasure

    def __len__(self) -> int:
        return len(self.Y)

    def __getitem__(self, rows: Any) -> "Problem":
        return replace(self, X=self.X[rows], Y=self.Y[rows], weights=self.weights[rows])

    def with_bandwidths(self, bandwidths: np.ndarray) -> "Problem":
        """Return the problem with these bandwidths: first X's, then Y's."""
        of_x, of_y = np.split(bandwidths, [self.X.shape[1]])
        return replace(
            self,
            x_kernel=Kernel(self.x_kernel.name, of_x),
            y_kernel=Kernel(self.y_kernel.name, np.minimum(of_y, self.support.length)),
        )

    def x_values(self, X: np.ndarray) -> np.ndarray | None:
        """Return the kernel of x between `X` and these rows, or None for p(y)."""
        return self.x_kernel(X, self.X) if X.shape[1] else None

    def expansion(
        self, directions: np.ndarray, curvature: float | np.ndarray
    ) -> Expansion:
        """Return a function with these rows as its centres."""
        return Expansion(self.y_kernel, self.support, self.Y, directions, curvature)


class Solver(Protocol):
    """A problem made ready to be solved for any penalty."""

    centres: Problem

    def solve(self, alpha: float) -> Expansion:
        """Return the minimiser of the score-matching loss plus alpha |f|^2 / 2."""


def all_directions(n_centres: int, n_columns: int) -> np.ndarray:
    """Return every axis at every centre, (columns, columns, centres)."""
    return np.eye(n_columns)[:, :, None].repeat(n_centres, axis=2)
