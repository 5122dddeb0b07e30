"""A radial kernel with one bandwidth per column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._persistence import saved
from .._runtime import plain_floats, run_over_rows
from . import _loops

KERNELS = {"gaussian": _loops.GAUSSIAN, "rational_quadratic": _loops.RATIONAL_QUADRATIC}
_COLUMNS_FOR_BLAS = 16


def _plain_weights(weights: np.ndarray | None) -> np.ndarray:
    return np.empty((0, 0)) if weights is None else plain_floats(weights)


@saved("Kernel")
@dataclass(frozen=True)
class Kernel:
    """k(y, c) = phi(s), with s = |(y - c) / bandwidth|^2 / 2.

    phi is exp(-s) for ``"gaussian"`` and (1 + s / 2)^-2 for ``"rational_quadratic"``.
    Below, `Y` is (n, d) and `centres` is (m, d). D_e differentiates along e at the
    centre and Lap is the Laplacian. `weights`, (n, m), multiply the kernel, and
    `curvature` is one number or one per centre.
    """

    name: str
    bandwidth: np.ndarray

    def precision(self, n_columns: int) -> np.ndarray:
        """Return 1 / bandwidth^2, one per column."""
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
        points = plain_floats(Y), plain_floats(centres.T)
        shared = KERNELS[self.name], self.precision(d), *points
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

    def bandwidth_gradient(
        self, Y: np.ndarray, centres: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        """Return the gradient (d,) of a function in the log bandwidths.

        `slopes` (n, m) is its gradient in the logs of the kernel matrix.
        """
        if self.name != "gaussian":
            slopes = slopes * np.sqrt(self(Y, centres))  # -phi' / phi
        A, B = Y / self.bandwidth, centres / self.bandwidth
        squares = slopes.sum(1) @ np.square(A) + slopes.sum(0) @ np.square(B)
        return squares - 2 * np.einsum("nd,nd->d", slopes @ B, A)

    def terms(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        curvature: float | np.ndarray,
    ) -> np.ndarray:
        """Return D_e k + curvature Lap k, (n, m), for `directions` (d, m)."""
        out = np.empty((len(Y), len(centres)))
        arrays = plain_floats(directions), np.full(len(centres), curvature, float), out
        self._run(_loops.fill_terms, Y, centres, *arrays, repeats=2)
        return out

    def gradient(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        curvature: float | np.ndarray,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the gradient (n, d) of the terms' sum, for `directions` (d, m)."""
        out = np.empty(Y.shape)
        rest = (
            plain_floats(directions),
            np.full(len(centres), curvature, float),
            _plain_weights(weights),
            out,
        )
        self._run(_loops.fill_gradient, Y, centres, *rest, repeats=3)
        return out

    def gram(
        self,
        Y: np.ndarray,
        centres: np.ndarray,
        directions: np.ndarray,
        weights: np.ndarray | None = None,
        row_weights: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives in y of D_e k, for `directions` (k, d, m).

        These are its gradients, (d, n, k, m), and its Laplacians summed over the
        rows, (k, m). `row_weights` weigh that sum, and their roots the gradients.
        """
        k, d, m = directions.shape
        out = np.empty((d, len(Y), k, m))
        roots = np.ones(len(Y)) if row_weights is None else np.sqrt(row_weights)
        factors = _plain_weights(weights), plain_floats(roots)
        arrays = plain_floats(directions), directions.any(2), *factors, out
        sums = self._run(_loops.fill_gram, Y, centres, *arrays, repeats=2 * k)
        return out, np.einsum("kdm,dm->km", directions, sum(sums))


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return |a - b|^2, (len(A), len(B)), which is exactly 0 between equal rows."""
    out, kernel = np.empty((len(A), len(B))), Kernel("gaussian", np.full(1, 0.5**0.5))
    kernel._run(_loops.fill_values, A, B, -1, out)
    return out
