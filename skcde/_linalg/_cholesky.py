"""Cholesky factors and inverses, by LAPACK calls that free the GIL."""

import ctypes
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg.blas import dtrsv

from .._runtime import threaded_blas

_THREADED_SIZE = 1500  # Unknowns from which BLAS's threads repay waking them.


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


def inverse_and_log_det(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return both for a covariance, with its diagonal raised if rounding demands."""
    for boost in (0, 1e-4, 1e-2, 1):
        work = np.triu(matrix)
        np.fill_diagonal(work, (1 + boost) * matrix.diagonal())
        if _in_place("potrf", work):
            log_det = 2 * float(np.log(work.diagonal()).sum())
            _in_place("potri", work)
            inverse = work + work.T
            np.fill_diagonal(inverse, work.diagonal())
            return inverse, log_det
    raise np.linalg.LinAlgError("The covariance is not finite.")
