"""The Gaussian kernel of y as a density on its support."""

import numpy as np

from .._kernels import Kernel
from ..distributions import GAUSSIAN_REACH, Support

_FLOOR = 1e-130  # Where the compiled kernel gives 0, so that logarithms stay finite.


def folded_gaussian(
    Y: np.ndarray, centres: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    """Return the density (n, m) at `Y` of N(centre, scale^2) folded into the support.

    `centres` is (m, columns), or (n, m, columns) if each row has its own.
    """
    Y = support.fold(Y)
    centres = support.fold(centres)
    kernel = Kernel("gaussian", scale)
    total = np.full((len(Y), centres.shape[-2]), _FLOOR)
    for signs, shifts in zip(*support.images(GAUSSIAN_REACH * scale), strict=True):
        moved = signs * (Y - shifts)  # As far from a centre as its image is from Y.
        if centres.ndim == 2:
            total += kernel(moved, centres)
        else:
            offsets = (centres - moved[:, None]).reshape(-1, len(scale))
            total += kernel(np.zeros((1, len(scale))), offsets).reshape(total.shape)
    total /= np.prod(np.sqrt(2 * np.pi) * scale)
    return total
