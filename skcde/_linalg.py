"""Linear solvers, factorisations and reductions.

Cholesky factors and inverses come from LAPACK calls that free the GIL.
"""

import ctypes
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cho_solve, eigh, qr
from scipy.linalg.blas import dtrsv
from scipy.sparse.linalg import LinearOperator, cg

from ._runtime import threaded_blas

_THREADED_SIZE = 1500  # Unknowns from which BLAS's threads repay waking them.

_PLAIN_STEPS = 80  # About what it costs to build the preconditioner.


@cache
def _routine(name: str) -> Any:
    """SciPy's wrappers hold the GIL, and NumPy's copy the matrix twice."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


def _in_place(name: str, matrix: np.ndarray) -> bool:
    """Run "potrf" or "potri" on a contiguous matrix, and return whether it worked."""
    size, info = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    routine = _routine(("s" if matrix.dtype == np.float32 else "d") + name)
    routine(b"L", size, matrix.ctypes.data, size, ctypes.byref(info))
    return not info.value


class Cholesky:
    """The factor L of a symmetric matrix L L'. A C-ordered matrix is overwritten."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._lower = np.require(matrix, np.float64, ["C", "W", "A"]).T
        with threaded_blas() if len(matrix) >= _THREADED_SIZE else nullcontext():
            is_definite = _in_place("potrf", self._lower)
        if not is_definite:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    def forward(self, b: np.ndarray) -> np.ndarray:
        """Return L^-1 b."""
        return dtrsv(self._lower, b, lower=True)

    def backward(self, b: np.ndarray) -> np.ndarray:
        """Return L'^-1 b."""
        return dtrsv(self._lower, b, lower=True, trans=1)

    def solve(self, b: np.ndarray) -> np.ndarray:
        """Return (L L')^-1 b."""
        return self.backward(self.forward(b))


def _factored(matrix: np.ndarray) -> np.ndarray:
    """Return U with U'U = `matrix`, whose diagonal is raised if rounding demands."""
    for boost in (0, 1e-4, 1e-2, 1):
        work = np.triu(matrix)
        np.fill_diagonal(work, (1 + boost) * matrix.diagonal())
        if _in_place("potrf", work):
            return work
    raise np.linalg.LinAlgError("The covariance is not finite.")


def inverse_and_log_det(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return both for a covariance."""
    work = _factored(matrix)
    log_det = 2 * float(np.log(work.diagonal()).sum())
    _in_place("potri", work)
    inverse = work + work.T
    np.fill_diagonal(inverse, work.diagonal())
    return inverse, log_det


def solver(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return the product with a covariance's inverse, at a third of that one's cost."""
    return partial(cho_solve, (_factored(matrix).T, True), check_finite=False)


class RidgePath:
    """The solutions of (A + shift I) x = b for all shifts, from A's eigenvectors."""

    def __init__(self, A: np.ndarray) -> None:
        values, self.vectors = eigh(A, driver="evd", check_finite=False)
        self.values = np.maximum(values, 0.0)

    def solve(self, b: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
        """Return x, with a column for each shift if there are several."""
        return self.vectors @ (b @ self.vectors / np.add.outer(shift, self.values)).T


class NotConverged(np.linalg.LinAlgError):
    """The iteration stopped short of its tolerance."""


class RidgeByIteration:
    """Conjugate gradients for (A + shift I) x = b, where A >= 0 is never formed.

    `product` returns A v. `sketch` returns A S and S' A S for a thin S. If plain steps
    are too slow, these give the preconditioner of Frangella, Tropp and Udell (2023).
    """

    def __init__(
        self,
        product: Callable[[np.ndarray], np.ndarray],
        sketch: Callable[[], tuple[np.ndarray, np.ndarray]],
        tolerance: float,
        max_iter: int,
    ) -> None:
        self.product, self.sketch = product, sketch
        self.tolerance, self.max_iter = tolerance, max_iter

    @cached_property
    def _leading(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Eigenvalues of A, and its eigenvectors as the product of two factors."""
        columns, core = self.sketch()
        core[np.diag_indices_from(core)] += 1e-11 * np.trace(core)
        values, vectors = eigh(columns.T @ columns, core, driver="gvd")
        kept = values > 1e-9 * values[-1]
        return values[kept], columns, vectors[:, kept] / np.sqrt(values[kept])

    def _preconditioned(self, v: np.ndarray, shift: float) -> np.ndarray:
        values, columns, mixing = self._leading
        shrink = (values[0] + shift) / (values + shift)
        shrink = np.maximum(shrink, 1e-7) - 1  # Rounding must leave it positive.
        return v + columns @ (mixing @ (shrink * (v @ columns @ mixing)))

    def solve(self, b: np.ndarray, shift: float) -> np.ndarray:
        """Return x, or raise NotConverged."""

        def operator(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
            return LinearOperator((len(b), len(b)), function, dtype=float)

        A = operator(lambda v: self.product(v) + shift * v)
        x, unfinished = cg(A, b, rtol=self.tolerance, maxiter=_PLAIN_STEPS)
        if unfinished:
            M = operator(lambda v: self._preconditioned(v, shift))
            x, unfinished = cg(A, b, x, rtol=self.tolerance, maxiter=self.max_iter, M=M)
        if unfinished or not np.isfinite(x).all():
            raise NotConverged(
                f"Conjugate gradients did not converge in {self.max_iter} steps."
            )
        return x


def thin_factors(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return thin factors that are exact to rounding, or a high-rank matrix alone."""
    Q, R, _ = qr(matrix, mode="economic", pivoting=True, check_finite=False)
    sizes = np.abs(np.diag(R))
    rank = np.count_nonzero(sizes > 1e-14 * sizes[0])
    if 2 * rank * sum(matrix.shape) > matrix.size:
        return (matrix,)
    return np.ascontiguousarray(Q[:, :rank]), Q[:, :rank].T @ matrix


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Return log(sum(exp(logs))) over the last axis, which has a finite entry.

    Several times quicker than SciPy's: one temporary, and no subnormal numbers.
    """
    top = logs.max(-1, keepdims=True)
    terms = logs - top
    np.exp(np.maximum(terms, -700.0, out=terms), out=terms)
    return top[..., 0] + np.log(terms.sum(-1))
