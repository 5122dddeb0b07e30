"""The exact score-matching solution (Sriperumbudur et al. 2017).

    xi = mean_a [ grad log q0(Y_a) . D k(Y_a, .) + Lap k(Y_a, .) ]     h = grad xi(Y)
    f  = -xi / alpha + sum_a beta_a . D k(Y_a, .)      (G + n alpha I) beta = h / alpha

With row weights W of mean 1, xi is their mean and n alpha I becomes n alpha W^-1. The
system is solved for W^(-1/2) beta, in which it is symmetric with a constant shift.

Vectors over (row, column) pairs are stored as (columns, rows).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._linalg import Cholesky, NotConverged, RidgeByIteration
from .._runtime import check_memory, parallel_map, row_blocks
from ._expansion import Expansion, folded_gram
from ._problem import Problem, all_directions

_SKETCH_RANK, _SKETCH_FLOATS = 1000, 75_000_000
_MAX_KEPT = 1200  # Unknowns up to which a search keeps G, to factorise for each alpha.


def gram_columns(
    problem: Problem, centres: Problem, x_values: np.ndarray | None
) -> np.ndarray:
    """Return the columns of W^(1/2) G W^(1/2) that belong to the rows of `centres`."""
    directions = all_directions(*centres.Y.shape) * np.sqrt(centres.weights)
    points = problem.y_kernel, problem.support, problem.Y, centres.Y
    gram = folded_gram(*points, directions, x_values, problem.weights)[0]
    return gram.reshape(problem.Y.size, -1)


def gram_product(problem: Problem) -> Callable[[np.ndarray], np.ndarray]:
    """Return v -> W^(1/2) G W^(1/2) v for p(y), in O(n^2 d) and without G."""
    Y, kernel = problem.Y, problem.y_kernel
    n, d = Y.shape
    p = kernel.precision(d)
    scaled = np.column_stack([p * Y, np.ones(n)])
    second = kernel(Y, Y, order=2)
    minus_first = second if kernel.name == "gaussian" else -kernel(Y, Y, order=1)

    roots = np.sqrt(problem.weights)

    def product(vector: np.ndarray) -> np.ndarray:
        beta = (vector.reshape(d, n) * roots).T
        # scaled @ shifted.T holds p (Y_a - Y_b) . beta_b.
        shifted = np.column_stack([beta, -np.einsum("nd,nd->n", scaled[:, :d], beta)])

        def of_rows(block: slice) -> np.ndarray:
            along = scaled[block] @ shifted.T
            along *= second[block]
            sums = along @ scaled
            out = p * (minus_first[block] @ beta)
            return out + sums[:, :d] - scaled[block, :d] * sums[:, d:]

        out = np.vstack(parallel_map(of_rows, row_blocks(n, 8 * n)))
        return (out.T * roots).ravel()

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
    """Solves by Cholesky or by "cg", more roughly if it is `searching` for alpha.

    Conjugate gradients that stall raise NotConverged, unless `solver` is "auto" and
    the dense solve fits in memory.
    """

    def __init__(
        self, problem: Problem, solver: str = "dense", searching: bool = False
    ) -> None:
        problem = replace(problem, weights=problem.weights / problem.weights.mean())
        self.centres, self.solver, self.searching = problem, solver, searching
        self._x_values = problem.x_values(problem.X)
        self._slopes = problem.base.gradient(problem.Y).T * problem.weights
        n_xi = problem.expansion(self._slopes, problem.weights)
        self._h = n_xi.gradient(problem.Y, self._x_values).T / len(problem)

    def _gram(self) -> np.ndarray:
        return gram_columns(self.centres, self.centres, self._x_values)

    @cached_property
    def _kept_gram(self) -> np.ndarray:
        return self._gram()

    def _sketch(self) -> tuple[np.ndarray, np.ndarray]:
        n, d = self.centres.Y.shape
        rank = min(_SKETCH_RANK, _SKETCH_FLOATS // (n * d), n * d // 8)
        some = self.centres[np.linspace(0, n - 1, max(rank // d, 1)).astype(int)]
        return gram_columns(self.centres, some, None), gram_columns(some, some, None)

    @cached_property
    def _iteration(self) -> RidgeByIteration:
        tolerance, steps = (1e-7, 60) if self.searching else (1e-11, 2000)
        product = gram_product(self.centres)
        return RidgeByIteration(product, self._sketch, tolerance, steps)

    def _beta(self, b: np.ndarray, shift: float) -> np.ndarray:
        n, d = self.centres.Y.shape
        is_kept = self.searching and n * d <= _MAX_KEPT
        if not is_kept and exact_method(n, d, self.solver) == "cg":
            try:
                return self._iteration.solve(b, shift)
            except NotConverged as error:
                remedy = "Raise alpha, or use NystromKEF."
                if self.searching or self.solver == "cg":
                    raise NotConverged(f"{error} {remedy}") from None
                check_memory((n * d) ** 2, f"{error} The dense solve", remedy)
        gram = self._kept_gram.copy() if is_kept else self._gram()
        gram.flat[:: n * d + 1] += shift
        try:
            return Cholesky(gram).solve(b)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError(
                f"alpha={shift / n:g} is lost in the rounding error of the kernel "
                "matrix. Raise alpha."
            ) from None

    def solve(self, alpha: float) -> Expansion:
        weights, shift = self.centres.weights, len(self.centres) * alpha
        roots = np.sqrt(weights)
        beta = self._beta((roots * self._h).ravel() / alpha, shift)
        beta = roots * beta.reshape(self._h.shape)
        return self.centres.expansion(beta - self._slopes / shift, -weights / shift)
