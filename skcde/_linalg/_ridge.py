"""Dense solutions of (A + shift B) x = b, for symmetric A >= 0 and B > 0."""

import numpy as np
from scipy.linalg import eigh


class RidgePath:
    """The solutions for every shift, from one eigendecomposition. B defaults to I."""

    def __init__(self, A: np.ndarray, B: np.ndarray | None = None) -> None:
        driver = "evd" if B is None else "gvd"
        values, self.vectors = eigh(A, B, driver=driver, check_finite=False)
        self.values = np.maximum(values, 0.0)

    def solve(self, b: np.ndarray, shift: float | np.ndarray) -> np.ndarray:
        """Return x, with a column for each shift if there are several."""
        return self.vectors @ (b @ self.vectors / np.add.outer(shift, self.values)).T
