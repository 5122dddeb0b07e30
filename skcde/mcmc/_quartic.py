"""A polynomial of degree four: the lowest that can bend a Gaussian into a ridge.

Gaussian kernels extrapolate a thin ridge only a little way past their data, so a chain
that relies on them alone creeps into its tails.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from .._runtime import jit

_MOST_TERMS, _ROWS_PER_TERM = 500, 2  # Up to eight dimensions.
_REACH = 3.0  # In radii of the data. Beyond it the polynomial is not used.


class Quartic(NamedTuple):
    """Term t is ``coefficients[t]`` times the entries ``factors[t]`` of (z, 1)."""

    factors: np.ndarray
    coefficients: np.ndarray
    radius: float


NO_QUARTIC = Quartic(np.zeros((0, 4), dtype=np.int64), np.zeros(0), 0.0)


def monomials(Z: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the terms' values without their coefficients, of shape (rows, terms)."""
    padded = np.column_stack([Z, np.ones(len(Z))])
    return math.prod(
        (padded[:, f] for f in factors.T[1:]), start=padded[:, factors[:, 0]]
    )


def fit_quartic(
    Z: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> Quartic | None:
    """Return the weighted least-squares fit, or None if it has too many terms."""
    n, d = Z.shape
    if math.comb(d + 4, 4) > min(_MOST_TERMS, n / _ROWS_PER_TERM):
        return None
    factors = np.array([*combinations_with_replacement(range(d + 1), 4)], np.int64)
    roots = np.sqrt(weights)
    design = monomials(Z, factors) * roots[:, None]
    coefficients = lstsq(design, values * roots, lapack_driver="gelsy")[0]
    return Quartic(factors, coefficients, _REACH * np.linalg.norm(Z, axis=1).max())


@jit
def add_quartic_gradient(
    total: np.ndarray, multiple: float, z: np.ndarray, quartic: Quartic
) -> None:
    """Add `multiple` times the polynomial's gradient at `z` to `total`."""
    for t, factors in enumerate(quartic.factors):
        for k in range(4):
            if factors[k] < len(z):
                term = multiple * quartic.coefficients[t]
                for other in range(4):
                    if other != k and factors[other] < len(z):
                        term *= z[factors[other]]
                total[factors[k]] += term
