"""The Gaussian kernel of y, folded into its support."""

import numpy as np

from ..distributions import Support


def folded_gaussian(
    A: np.ndarray, B: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    """Return the density at `A` of N(B, scale^2) folded into the support.

    `A` and `B` broadcast against each other, with the columns last.
    """
    A, B, density = support.fold(A), support.fold(B), np.ones(())
    for j, width in enumerate(scale):
        signs, shifts = support.column(j).images(8 * width)
        total = np.zeros(())
        for sign, shift in zip(signs[:, 0], shifts[:, 0], strict=True):
            squares = np.square((A[..., j] - (sign * B[..., j] + shift)) / width)
            total = total + np.exp(np.maximum(-0.5 * squares, -300.0 / len(scale)))
        density = density * total / (width * np.sqrt(2 * np.pi))
    return density
