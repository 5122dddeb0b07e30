"""Training rows in the form that the learners of `ResidualKCEF` share."""

import numpy as np

from .._data import rounded

#: The narrowest density, in robust standard deviations; well above a millionth.
LEAST_ERROR = 1e-5
_MAX_HONEST = 40_000


def finely_rounded(values: np.ndarray) -> np.ndarray:
    """Return `values` to a millionth, which leaves room for very narrow densities."""
    return rounded(values, bits=20)


def n_honest(n_rows: int) -> int:
    """Return how many of the shuffled rows get predictions made without them.

    All rows teach the location; only these teach what depends on its errors.
    """
    return min(n_rows, _MAX_HONEST)
