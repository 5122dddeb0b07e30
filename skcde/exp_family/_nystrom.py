"""The Nystrom score-matching solution (Sutherland et al. 2018).

f is a sum of the kernel's derivatives at a few centres. With B their gradients at
the rows and G their inner products, beta = -(B'B / n + alpha G)^-1 h, where h is the
mean of their Laplacians plus B' grad log q0. B'B and h are sums over row blocks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._linalg import Cholesky
from .._runtime import progress, row_blocks, sums_over_blocks
from ._expansion import Expansion, folded_gram
from ._problem import Problem, all_directions

_TASK_ROWS = 20_000  # Not tied to n_jobs, so that sums round alike whatever it is.
# Nearby centres are nearly dependent. These shares of the traces of B'B and G, added to
# their diagonals, stand in for a pseudoinverse.
_SQUARE_RIDGE, _GRAM_RIDGE = 1e-12, 1e-11


def nystrom_floats(n_unknowns: int) -> int:
    """Return the most memory that a fit takes, in floats."""
    return 8 * n_unknowns**2


def _with_ridge(matrix: np.ndarray, share: float) -> np.ndarray:
    matrix.flat[:: len(matrix) + 1] += share * np.trace(matrix)
    return matrix


@dataclass(frozen=True)
class NystromBasis:
    """The kernel's derivatives at `centres`, along `directions` (k, columns, m)."""

    centres: Problem
    directions: np.ndarray

    @classmethod
    def at(cls, centres: Problem, one_per_centre: bool) -> "NystromBasis":
        """Take every axis at each centre, or the axes in turn, which is at random."""
        m, d = centres.Y.shape
        if one_per_centre:
            return cls(centres, np.eye(d)[None, :, np.arange(m) % d])
        return cls(centres, all_directions(m, d))

    def __len__(self) -> int:
        return len(self.directions) * len(self.centres)

    def x_values(self, X: np.ndarray) -> np.ndarray | None:
        """Return each function's factor in x, (rows, functions), or None for p(y)."""
        values, k = self.centres.x_values(X), len(self.directions)
        return values if values is None or k == 1 else np.tile(values, k)

    def y_values(self, Y: np.ndarray) -> np.ndarray:
        """Return each function's factor in y, (rows, functions)."""
        parts = [self.centres.expansion(e, 0.0).terms(Y) for e in self.directions]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def derivatives(
        self, rows: Problem, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return B, (columns, rows, functions), and the Laplacians' sum over rows.

        `weights` weigh that sum, and their roots multiply the rows of B.
        """
        points = rows.y_kernel, rows.support, rows.Y, self.centres.Y
        x_values = self.centres.x_values(rows.X)
        B, laplacians = folded_gram(*points, self.directions, x_values, weights)
        return B.reshape(*B.shape[:2], -1), laplacians.ravel()

    def sums(self, rows: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Return B'B and h, as weighted sums over `rows`."""
        slopes = rows.base.gradient(rows.Y).T * np.sqrt(rows.weights)

        def of_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            B, laplacians = self.derivatives(rows[block], rows.weights[block])
            B = B.reshape(-1, len(self))
            return B.T @ B, laplacians + slopes[:, block].ravel() @ B

        width = self.directions.size + rows.X.shape[1]
        square, linear = sums_over_blocks(of_block, len(rows), width, len(self) ** 2)
        return square, linear

    @cached_property
    def gram(self) -> np.ndarray:
        """G, the functions' inner products."""
        k, _, m = self.directions.shape
        gram = np.empty((k, m, k * m))
        for block in row_blocks(m, self.directions.size):
            B, directions = self.derivatives(self.centres[block])[0], self.directions
            np.einsum("kda,dal->kal", directions[..., block], B, out=gram[:, block])
        return _with_ridge(gram.reshape(k * m, k * m), _GRAM_RIDGE)

    def hessian(self, square: np.ndarray, alpha: float) -> Cholesky:
        """Return the factor of the penalised loss's Hessian, for a mean B'B."""
        matrix = alpha * self.gram
        matrix += square
        matrix.flat[:: len(self) + 1] += _SQUARE_RIDGE * np.trace(square)
        return Cholesky(matrix)

    def expansion(self, beta: np.ndarray) -> Expansion:
        """Return the sum of the functions, with coefficients `beta`."""
        beta = beta.reshape(len(self.directions), -1)
        directions = np.einsum("km,kdm->dm", beta, self.directions)
        return self.centres.expansion(directions, 0.0)


def nystrom_sums(
    basis: NystromBasis, rows: Problem, n_jobs: int | None, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``basis.sums(rows)``, shared among joblib's workers if they are many."""
    starts = range(0, len(rows), _TASK_ROWS)
    if len(starts) == 1:
        return basis.sums(rows)
    square = linear = np.zeros(())
    batch = 2 * effective_n_jobs(n_jobs)  # Bounds the results held at a time.
    with Parallel(n_jobs) as parallel:
        for at in progress(range(0, len(starts), batch), "Fitting", verbose):
            for part in parallel(
                delayed(basis.sums)(rows[start : start + _TASK_ROWS])
                for start in starts[at : at + batch]
            ):
                square, linear = square + part[0], linear + part[1]
    return square, linear


class NystromSolver:
    """Solves by Cholesky. The first rows are the centres."""

    def __init__(
        self,
        problem: Problem,
        n_centres: int,
        one_per_centre: bool,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.centres = problem[np.arange(min(n_centres, len(problem)))]
        self.basis = NystromBasis.at(self.centres, one_per_centre)
        sums = nystrom_sums(self.basis, problem, n_jobs, verbose)
        self.square, self._h = (part / problem.weights.sum() for part in sums)

    def solve(self, alpha: float) -> Expansion:
        beta = self.basis.hessian(self.square, alpha).solve(-self._h)
        return self.basis.expansion(beta)
