"""Standardised values, made safe for learners that amplify small things."""

import numpy as np


def rounded(values: np.ndarray, bits: int = 16) -> np.ndarray:
    """Return `values` to a multiple of 2^-bits.

    A change of the user's units moves the last bits. Trees and gradient descent would
    turn that into another fit.
    """
    return np.round(values * 2.0**bits) / 2.0**bits


def without_outliers(Y: np.ndarray) -> np.ndarray:
    """Return each column clipped far outside its bulk."""
    low, high = np.quantile(Y, [0.05, 0.95], axis=0)
    return Y.clip(low - 3 * (high - low), high + 3 * (high - low))
