"""The exact score-matching solution (Sriperumbudur et al. 2017).

    xi = mean_a [ grad log q0(Y_a) . D k(Y_a, .) + Lap k(Y_a, .) ]     h = grad xi(Y)
    f  = -xi / alpha + sum_a beta_a . D k(Y_a, .)      (G + n alpha I) beta = h / alpha

Vectors over (row, column) pairs are stored as (columns, rows).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._linalg import NotConverged, RidgeByIteration, RidgePath, cholesky_solution
from .._runtime import check_memory, row_blocks
from ._expansion import Expansion, folded_gram
from ._problem import LARGEST_PATH, Problem, all_directions

_SKETCH_RANK, _SKETCH_FLOATS = 1000, 75_000_000


def gram_columns(
    problem: Problem, centres: Problem, weights: np.ndarray | None
) -> np.ndarray:
    """Return the columns of G that belong to the rows of `centres`."""
    directions = all_directions(*centres.Y.shape)
    gram = folded_gram(
        problem.y_kernel, problem.support, problem.Y, centres.Y, directions, weights
    )[0]
    return gram.reshape(problem.Y.size, -1)


def gram_product(problem: Problem) -> Callable[[np.ndarray], np.ndarray]:
    """Return v -> G v for an unconditional problem, in O(n^2 d) and without G."""
    Y, kernel = problem.Y, problem.y_kernel
    n, d = Y.shape
    p = kernel.precision(d)
    scaled = np.column_stack([p * Y, np.ones(n)])
    second = kernel(Y, Y, order=2)
    minus_first = second if kernel.name == "gaussian" else -kernel(Y, Y, order=1)

    def product(vector: np.ndarray) -> np.ndarray:
        beta = vector.reshape(d, n).T
        # scaled @ shifted.T holds p (Y_a - Y_b) . beta_b.
        shifted = np.column_stack([beta, -np.einsum("nd,nd->n", scaled[:, :d], beta)])
        out = p * (minus_first @ beta)
        for block in row_blocks(n, 8 * n):
            along = scaled[block] @ shifted.T
            along *= second[block]
            sums = along @ scaled
            out[block] += sums[:, :d] - scaled[block, :d] * sums[:, d:]
        return out.T.ravel()

    return product


def exact_method(n: int, d: int, solver: str) -> str:
    """Return "dense" or "cg" for an unconditional fit."""
    if solver != "auto":
        return solver
    return "cg" if n * d > (np.inf if d == 1 else 5000 if d < 5 else 1200) else "dense"


def exact_floats(n: int, d: int, method: str) -> int:
    """Return the most memory that a fit takes, in floats."""
    if method == "cg":
        return 2 * n**2 + min(_SKETCH_FLOATS, _SKETCH_RANK * n * d)
    return (n * d) ** 2


class ExactSolver:
    """Solves by Cholesky, by one eigendecomposition for a `path`, or by "cg".

    Conjugate gradients that stall raise NotConverged, unless `solver` is "auto" and
    the dense solve fits in memory.
    """

    def __init__(self, problem: Problem, path: bool, solver: str = "dense") -> None:
        self.centres, self.path, self.solver = problem, path, solver
        self._weights = problem.weights(problem.X)
        self._slopes = problem.base.gradient(problem.Y).T
        n_xi = problem.expansion(self._slopes, 1.0)
        self._h = n_xi.gradient(problem.Y, self._weights).T.ravel() / len(problem)

    def _gram(self) -> np.ndarray:
        return gram_columns(self.centres, self.centres, self._weights)

    @cached_property
    def _eigen(self) -> RidgePath:
        return RidgePath(self._gram())

    def _sketch(self) -> tuple[np.ndarray, np.ndarray]:
        n, d = self.centres.Y.shape
        rank = min(_SKETCH_RANK, _SKETCH_FLOATS // (n * d), n * d // 8)
        some = self.centres[np.linspace(0, n - 1, max(rank // d, 1)).astype(int)]
        return gram_columns(self.centres, some, None), gram_columns(some, some, None)

    @cached_property
    def _iteration(self) -> RidgeByIteration:
        tolerance, steps = (1e-7, 60) if self.path else (1e-11, 2000)
        product = gram_product(self.centres)
        return RidgeByIteration(product, self._sketch, tolerance, steps)

    def _beta(self, b: np.ndarray, shift: float) -> np.ndarray:
        n, d = self.centres.Y.shape
        if self.path and n * d <= LARGEST_PATH:
            return self._eigen.solve(b, shift)
        if exact_method(n, d, self.solver) == "cg":
            try:
                return self._iteration.solve(b, shift)
            except NotConverged as error:
                remedy = "Raise alpha, or use NystromKEF."
                if self.path or self.solver == "cg":
                    raise NotConverged(f"{error} {remedy}") from None
                check_memory((n * d) ** 2, f"{error} The dense solve", remedy)
        gram = self._gram()
        gram.flat[:: n * d + 1] += shift
        try:
            return cholesky_solution(gram, b)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError(
                f"alpha={shift / n:g} is lost in the rounding error of the kernel "
                "matrix. Raise alpha."
            ) from None

    def solve(self, alpha: float) -> Expansion:
        slopes, shift = self._slopes, len(self.centres) * alpha
        beta = self._beta(self._h / alpha, shift).reshape(slopes.shape)
        return self.centres.expansion(beta - slopes / shift, -1 / shift)
