"""A radial kernel with a bandwidth a column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._persistence import saved
from .._runtime import run_over_rows
from . import _loops

KERNELS = {"gaussian": _loops.GAUSSIAN, "rational_quadratic": _loops.RATIONAL_QUADRATIC}
_COLUMNS_FOR_BLAS = 16


def _plain(array: np.ndarray) -> np.ndarray:
    """Return the one array type that the loops are compiled for."""
    return np.require(array, np.float64, ["C", "W", "E"])


def _plain_weights(weights: np.ndarray | None) -> np.ndarray:
    return np.empty((0, 0)) if weights is None else _plain(weights)


@saved("Kernel")
@dataclass(frozen=True)
class Kernel:
    """k(y, c) = phi(s), with s = |(y - c) / bandwidth|^2 / 2.

    phi is exp(-s) for ``"gaussian"`` and (1 + s / 2)^-2 for ``"rational_quadratic"``.
    Below, `Y` is (n, d) and `centres` is (m, d). D_e differentiates along e at the
    centre and Lap is the Laplacian. `weights`, (n, m), multiply the kernel.
    """

    name: str
    bandwidth: np.ndarray

    def precision(self, n_columns: int) -> np.ndarray:
        """Return 1 / bandwidth^2, one a column."""
        return np.ones(n_columns) / np.square(self.bandwidth)

    def _run(
        self,
        loop: Callable[..., Any],
        Y: np.ndarray,
        centres: np.ndarray,
        *rest: Any,
        repeats: int = 1,
    ) -> list[Any]:
        m, d = centres.shape
        shared = KERNELS[self.name], self.precision(d), _plain(Y), _plain(centres.T)
        return run_over_rows(loop, len(Y), m * (4 + d * repeats), *shared, *rest)

    def __call__(
        self, Y: np.ndarray, centres: np.ndarray, order: int = 0
    ) -> np.ndarray:
        """Return the kernel matrix (n, m), or that derivative of phi in its place."""
        if Y.shape[1] < _COLUMNS_FOR_BLAS:
            out = np.empty((len(Y), len(centres)))
            self._run(_loops.fill_values, Y, centres, order, out)
            return out
        A, B = Y / self.bandwidth, centres / self.bandwidth
        s = A @ -B.T
        s += 0.5 * np.square(A).sum(1)[:, None]
        s += 0.5 * np.square(B).sum(1)
        np.maximum(s, 0.0, out=s)
        kind = KERNELS[self.name]
        run_over_rows(_loops.fill_profile, len(s), 4 * len(B), kind, order, s)
        return s

    def terms(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        curvature: float,
    ) -> np.ndarray:
        """Return D_e k + curvature Lap k, (n, m), for `directions` (d, m)."""
        out = np.empty((len(Y), len(centres)))
        arrays = _plain(directions), float(curvature), out
        self._run(_loops.fill_terms, Y, centres, *arrays, repeats=2)
        return out

    def gradient(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        curvature: float,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the gradient (n, d) of the terms' sum, for `directions` (d, m)."""
        out = np.empty(Y.shape)
        rest = _plain(directions), float(curvature), _plain_weights(weights), out
        self._run(_loops.fill_gradient, Y, centres, *rest, repeats=3)
        return out

    def gram(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives in y of D_e k, for `directions` (k, d, m).

        These are its gradients, (d, n, k, m), and its Laplacians summed over the
        rows, (k, m).
        """
        k, d, m = directions.shape
        out = np.empty((d, len(Y), k, m))
        arrays = _plain(directions), directions.any(2), _plain_weights(weights), out
        sums = self._run(_loops.fill_gram, Y, centres, *arrays, repeats=2 * k)
        return out, np.einsum("kdm,dm->km", directions, sum(sums))
