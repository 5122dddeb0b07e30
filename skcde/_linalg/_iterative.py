"""Conjugate gradients for (A + shift I) x = b, where A >= 0 is never formed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, cg

_PLAIN_STEPS = 80  # About what it costs to build the preconditioner.


class NotConverged(np.linalg.LinAlgError):
    """The iteration stopped short of its tolerance."""


class RidgeByIteration:
    """Solve by products with A, preconditioning only if plain steps are too slow.

    `product` returns A v. `sketch` returns A S and S' A S for a thin S, from which
    comes the Nystrom preconditioner of Frangella, Tropp and Udell (2023).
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
