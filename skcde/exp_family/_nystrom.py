"""The Nystrom score-matching solution (Sutherland et al. 2018).

f is a sum of the kernel's derivatives at a few centres. With B their gradients at
the rows and G their inner products, beta = -(B'B / n + alpha G)^-1 h, where h is the
mean of their Laplacians plus B' grad log q0. B'B and h are sums over row blocks.
"""

from functools import cached_property

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from .._linalg import RidgePath, cholesky_solution
from .._runtime import progress, row_blocks, sums_over_blocks
from ._expansion import Expansion, folded_gram
from ._problem import LARGEST_PATH, Problem, all_directions

_TASK_ROWS = 20_000  # Not tied to n_jobs, so that sums round alike whatever it is.


def nystrom_floats(n_unknowns: int) -> int:
    """Return the most memory that a fit takes, in floats."""
    return 8 * n_unknowns**2


def centre_directions(
    n_centres: int, n_columns: int, one_per_centre: bool
) -> np.ndarray:
    """Return the axes to differentiate along, (axes a centre, columns, centres).

    Centres are in random order, so taking the axes in turn gives each a random one.
    """
    if not one_per_centre:
        return all_directions(n_centres, n_columns)
    return np.eye(n_columns)[None, :, np.arange(n_centres) % n_columns]


def _derivatives(
    rows: Problem, centres: Problem, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    weights = centres.weights(rows.X)
    return folded_gram(
        rows.y_kernel, rows.support, rows.Y, centres.Y, directions, weights
    )


def normal_sums(
    rows: Problem, centres: Problem, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return B'B and n h."""
    size = len(directions) * len(centres)
    slopes = rows.base.gradient(rows.Y).T

    def sums(block: slice) -> tuple[np.ndarray, np.ndarray]:
        gradients, laplacians = _derivatives(rows[block], centres, directions)
        B = gradients.reshape(-1, size)
        return B.T @ B, laplacians.ravel() + slopes[:, block].ravel() @ B

    square, linear = sums_over_blocks(sums, len(rows), directions.size, size**2)
    return square, linear


def inner_products(centres: Problem, directions: np.ndarray) -> np.ndarray:
    """Return G, the Gram matrix of the centres' derivatives."""
    k, _, m = directions.shape
    gram = np.empty((k, m, k * m))
    for block in row_blocks(m, directions.size):
        gradients = _derivatives(centres[block], centres, directions)[0]
        gradients = gradients.reshape(*gradients.shape[:2], -1)
        gram[:, block] = np.einsum("kda,dal->kal", directions[..., block], gradients)
    return gram.reshape(k * m, k * m)


class NystromSolver:
    """Solves by Cholesky, or by one eigendecomposition for a `path`.

    The first rows are the centres.
    """

    def __init__(
        self,
        problem: Problem,
        path: bool,
        n_centres: int,
        one_per_centre: bool,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.centres = centres = problem[np.arange(min(n_centres, len(problem)))]
        self.path = path
        self.directions = centre_directions(
            len(centres), centres.Y.shape[1], one_per_centre
        )
        square, linear = self._sums(problem, n_jobs, verbose)
        self._h = linear / len(problem)
        self._square = square / len(problem)
        self._gram = inner_products(centres, self.directions)
        # Nearby centres are nearly dependent; the ridges stand in for a pseudoinverse.
        for matrix, ridge in (self._square, 1e-12), (self._gram, 1e-11):
            matrix[np.diag_indices_from(matrix)] += ridge * np.trace(matrix)

    def _sums(
        self, problem: Problem, n_jobs: int | None, verbose: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        shared = self.centres, self.directions
        starts = range(0, len(problem), _TASK_ROWS)
        if len(starts) == 1:
            return normal_sums(problem, *shared)
        square = linear = np.zeros(())
        batch = 2 * effective_n_jobs(n_jobs)  # Bounds the results held at a time.
        with Parallel(n_jobs) as parallel:
            for at in progress(range(0, len(starts), batch), "Fitting", verbose):
                for part in parallel(
                    delayed(normal_sums)(problem[start : start + _TASK_ROWS], *shared)
                    for start in starts[at : at + batch]
                ):
                    square, linear = square + part[0], linear + part[1]
        return square, linear

    @cached_property
    def _eigen(self) -> RidgePath:
        return RidgePath(self._square, self._gram)

    def curvature(self, alpha: float) -> np.ndarray:
        """Return the Hessian of the penalised loss in beta."""
        return self._square + alpha * self._gram

    def solve(self, alpha: float) -> Expansion:
        if self.path and len(self._h) <= LARGEST_PATH:
            beta = self._eigen.solve(-self._h, alpha)
        else:
            beta = cholesky_solution(self.curvature(alpha), -self._h)
        beta = beta.reshape(len(self.directions), -1)
        return self.centres.expansion(
            np.einsum("km,kdm->dm", beta, self.directions), 0.0
        )
