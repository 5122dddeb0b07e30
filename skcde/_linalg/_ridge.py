"""Dense solutions of (A + shift I) x = b, for symmetric A >= 0."""

import numpy as np
from scipy.linalg import eigh


class RidgePath:
    """The solutions of (A + shift I) x = b for all shifts, from A's eigenvectors."""

    def __init__(self, A: np.ndarray) -> None:
        values, self.vectors = eigh(A, driver="evd", check_finite=False)
        self.values = np.maximum(values, 0.0)

    def solve(self, b: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
        """Return x, with a column for each shift if there are several."""
        return self.vectors @ (b @ self.vectors / np.add.outer(shift, self.values)).T
