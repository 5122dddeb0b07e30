"""Low-rank factors that lose nothing but rounding error."""

import numpy as np
from scipy.linalg import qr


def thin_factors(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return two thin factors of `matrix`, or itself alone if its rank is not low."""
    Q, R, _ = qr(matrix, mode="economic", pivoting=True, check_finite=False)
    sizes = np.abs(np.diag(R))
    rank = np.count_nonzero(sizes > 1e-14 * sizes[0])
    if 2 * rank * sum(matrix.shape) > matrix.size:
        return (matrix,)
    return np.ascontiguousarray(Q[:, :rank]), Q[:, :rank].T @ matrix
