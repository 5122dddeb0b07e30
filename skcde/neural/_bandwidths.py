"""The bandwidths of `DDE`, from those of a conditional kernel density estimate."""

from dataclasses import replace

import numpy as np

from .._kernels import Kernel
from ..base import (
    FIRST_BANDWIDTH,
    SearchRange,
    best_bandwidths,
    feature_range,
    robust_mean,
    target_range,
)
from ..distributions import Support

# A kernel in the exponent makes peaks much narrower than itself, so the smoother's
# bandwidths of x and of y are multiplied by these. Tuned on mcycle and faithful.
_WIDENING = 6.0, 4.0


def _folded_kernel(
    Y: np.ndarray, bandwidths: np.ndarray, support: Support
) -> np.ndarray:
    """Return the Gram matrix with images; without, an edge calls for narrow kernels."""
    gram = np.ones((len(Y), len(Y)))
    for j in range(Y.shape[1]):
        kernel, y = Kernel("gaussian", bandwidths[[j]]), Y[:, [j]]
        images = zip(*support.column(j).column_images(), strict=True)
        gram *= sum(kernel(sign * y + shift, y) for sign, shift in images)
    return gram


def exponent_bandwidths(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    support: Support,
    given: list[np.ndarray | None],
) -> list[np.ndarray]:
    """Return the bandwidths of x and y, with those not `given` from a kernel smoother.

    The smoother's maximise the likelihood of each row given the other groups' rows.
    """
    if len(Y) == 1:
        X, Y, weights = (part.repeat(2, axis=0) for part in (X, Y, weights))
    if groups is None or not np.ptp(groups):
        groups = np.arange(len(Y))
    p, others = X.shape[1], weights * (groups[:, None] != groups)

    def score(bandwidths: np.ndarray) -> float:
        near = (Kernel("gaussian", bandwidths[:p])(X, X) + 1e-12) * others
        alike = _folded_kernel(Y, bandwidths[p:], support) + 1e-100
        logs = np.log(np.einsum("ij,ij->i", near, alike) / near.sum(1))
        return float(robust_mean(logs, weights) - np.log(bandwidths[p:]).sum())

    ranges = [feature_range(X, FIRST_BANDWIDTH), target_range(Y, FIRST_BANDWIDTH)]
    for i, value in enumerate(given):
        if value is not None:
            ranges[i] = SearchRange.fixed(value / _WIDENING[i])
    # y goes first, or a narrow y would drag x along into a poor local optimum.
    first = best_bandwidths(score, [SearchRange.fixed(ranges[0].start), ranges[1]])
    ranges[1] = replace(ranges[1], start=first[p:])
    chosen = np.split(best_bandwidths(score, ranges), [p])
    return [_WIDENING[i] * chosen[i] if v is None else v for i, v in enumerate(given)]
