"""Standardised values, made safe for learners that amplify small things."""

import numpy as np

from ..distributions import Units, constant_columns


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


def inlier_units(table: np.ndarray) -> Units:
    """Return each column's units without its outliers, if anything else varies."""
    units = Units.of(table)
    standard = units.standardise(table)
    is_near = standard == without_outliers(standard)
    mean, scale = units.mean.copy(), units.scale.copy()
    for j in np.flatnonzero(~is_near.all(0)):
        near = table[is_near[:, j], j : j + 1]
        if len(near) and not constant_columns(near)[0]:
            bulk = Units.of(near)
            mean[j], scale[j] = bulk.mean[0], max(bulk.scale[0], 1e-6 * scale[j])
    return Units(mean, scale)
