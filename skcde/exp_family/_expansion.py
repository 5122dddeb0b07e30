"""The functions that score matching returns: sums of a kernel's derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import Kernel
from .._persistence import saved
from .._runtime import row_blocks
from ..distributions import Support

_REACH = 7.5  # Bandwidths, beyond which the image of a centre is not felt.


def images(
    kernel: Kernel, centres: np.ndarray, support: Support
) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """Yield, for each image but the identity: which centres, where, and the signs.

    Summing the kernel over images makes it periodic, or flat at a bound; either way
    the boundary term that score matching drops is zero.
    """
    if not support.is_bounded:
        return
    reach = _REACH * kernel.bandwidth
    signs, shifts = (part[1:, None] for part in support.images(reach))
    moved = signs * centres + shifts
    outside = np.maximum(support.low - moved, moved - support.high).clip(0)
    are_felt = np.square(outside / reach).sum(2) < 1
    for image in np.flatnonzero(are_felt.any(1)):
        is_felt = are_felt[image]
        felt = slice(None) if is_felt.mean() > 0.4 else is_felt  # A slice is quicker.
        yield felt, moved[image, felt], signs[image].T


def folded_gram(
    kernel: Kernel,
    support: Support,
    Y: np.ndarray,
    centres: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Kernel.gram` for the kernel summed over the support's images."""
    gradients, laplacians = kernel.gram(Y, centres, directions, weights)
    for felt, moved, sign in images(kernel, centres, support):
        some = None if weights is None else weights[:, felt]
        more = kernel.gram(Y, moved, sign * directions[..., felt], some)
        gradients[..., felt] += more[0]
        laplacians[:, felt] += more[1]
    return gradients, laplacians


@saved("KernelExpansion")
@dataclass(frozen=True)
class Expansion:
    """f(y) = sum_b w_b [D_(e_b) k(c_b, y) + curvature Lap k(c_b, y)].

    The weights w are 1 for p(y), and the kernel of x for p(y | x).
    """

    kernel: Kernel
    support: Support
    centres: np.ndarray  # (m, d)
    directions: np.ndarray  # (d, m)
    curvature: float

    def terms(self, Y: np.ndarray) -> np.ndarray:
        """Return the bracket for each centre, (rows, m)."""
        kernel, curvature = self.kernel, self.curvature
        terms = kernel.terms(Y, self.centres, self.directions, curvature)
        for felt, moved, sign in images(kernel, self.centres, self.support):
            directions = sign * self.directions[:, felt]
            terms[:, felt] += kernel.terms(Y, moved, directions, curvature)
        return terms

    def values(self, Y: np.ndarray) -> np.ndarray:
        """Return f for unit weights, (rows,)."""
        blocks = row_blocks(len(Y), 4 * len(self.centres))
        return np.concatenate([self.terms(Y[block]).sum(1) for block in blocks])

    def gradient(self, Y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the gradient of f, (rows, d), for `weights` (rows, m) or unit ones."""
        kernel, curvature = self.kernel, self.curvature
        total = kernel.gradient(Y, self.centres, self.directions, curvature, weights)
        for felt, moved, sign in images(kernel, self.centres, self.support):
            some = None if weights is None else weights[:, felt]
            directions = sign * self.directions[:, felt]
            total += kernel.gradient(Y, moved, directions, curvature, some)
        return total
