"""Dense solutions of (A + shift B) x = b, for symmetric A >= 0 and B > 0."""

import ctypes
from contextlib import nullcontext

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import eigh
from scipy.linalg.blas import dtrsv

from .._runtime import threaded_blas

_THREADED_SIZE = 1500  # Unknowns from which BLAS's threads repay waking them.

# SciPy's wrappers of this routine hold the GIL, and NumPy's copies the matrix twice.
_POTRF = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)


class Cholesky:
    """The factor L of a symmetric matrix L L'. A C-ordered matrix is overwritten."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._lower = np.require(matrix, np.float64, ["C", "W", "A"]).T
        size, info = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
        with threaded_blas() if len(matrix) >= _THREADED_SIZE else nullcontext():
            _POTRF(b"L", size, self._lower.ctypes.data, size, ctypes.byref(info))
        if info.value:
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


class RidgePath:
    """The solutions for every shift, from one eigendecomposition. B defaults to I."""

    def __init__(self, A: np.ndarray, B: np.ndarray | None = None) -> None:
        driver = "evd" if B is None else "gvd"
        values, self.vectors = eigh(A, B, driver=driver, check_finite=False)
        self.values = np.maximum(values, 0.0)

    def solve(self, b: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
        """Return x, with a column for each shift if there are several."""
        return self.vectors @ (b @ self.vectors / np.add.outer(shift, self.values)).T
