"""The joint density of known marginals, whose dependence is fitted to weighted points.

The copula is a mixture of Gaussians in the columns' normal scores. It is applied one
column at a time, which keeps the density normalised over steps and atoms too.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from .._normal import LOG_ROOT_TWO_PI
from .._quadrature import Gaussians, fit_gaussians
from ._densities import Densities


def _scores(marginals: Sequence[Densities], Y: np.ndarray) -> np.ndarray:
    """Return the normal scores (3, rows, k, d) of each value's edges and middle."""
    each = []
    for law, y in zip(marginals, np.moveaxis(Y, -1, 0), strict=True):
        y = y if law.steps is None else law.steps.nearest(y)
        each.append(law.cdf(y) - np.multiply.outer([1, 0.5, 0], law.pmf(y)))
    return ndtri(np.stack(each, -1).clip(1e-12, 1 - 1e-12))


def _log_ratios(copula: Gaussians, scores: np.ndarray) -> np.ndarray:
    """Return the log of the joint density over the marginals' product, (k,)."""
    low, z, high = scores
    errors, logs = copula.whitened(z)
    earlier = np.log(copula.shares)[:, None, None] + logs.cumsum(2) - logs
    shares = softmax(earlier, axis=0)
    scales = copula.roots.diagonal(axis1=1, axis2=2)[:, None]
    heights = np.exp(logs + np.square(z) / 2 + LOG_ROOT_TWO_PI)
    masses = ndtr(errors + (high - z) / scales) - ndtr(errors + (low - z) / scales)
    own = ndtr(high) - ndtr(low)
    ratios = np.where(own > 1e-9, masses / np.maximum(own, 1e-9), heights)
    # The first column keeps its marginal, and a sliver of independence keeps the tails.
    return np.log(0.999 * (shares * ratios).sum(0)[:, 1:] + 0.001).sum(1)


class Copula:
    """`points` (rows, m, d) and `weights` (rows, m) are draws of the joint density."""

    def __init__(
        self, marginals: Sequence[Densities], points: np.ndarray, weights: np.ndarray
    ) -> None:
        self.marginals = marginals
        self.copulas = list(map(fit_gaussians, _scores(marginals, points)[1], weights))

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        """Return the log densities (rows, k) at `Y`, which is inside the support."""
        scores = _scores(self.marginals, Y).swapaxes(0, 1)
        logs = np.array(list(map(_log_ratios, self.copulas, scores)))
        return sum((m.logpdf(Y[..., [j]]) for j, m in enumerate(self.marginals)), logs)
