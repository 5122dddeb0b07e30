"""The density of one column, estimated from weighted points and keeping its kind."""

import numpy as np
from scipy.special import ndtr, ndtri

from ._atoms import WithAtoms
from ._densities import Densities
from ._gaussian_mixtures import GaussianMixtures
from ._kind import Kind
from ._paths import REACH
from ._steps import Discretised
from ._support import Support

_N_KERNELS = 1024
_NEIGHBOURS = 20  # A kernel is half as wide as this many points, on the denser side.
# Gaussians this many deviations wide stand in for what lies beyond the points.
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 4, 20]), np.array([1e-4, 1e-6, 1e-8])
_SCORES = REACH * ndtri(np.arange(0.5, _N_KERNELS) / _N_KERNELS)
_SHARES = np.diff(ndtr(REACH * ndtri(np.linspace(0, 1, _N_KERNELS + 1))))


def _kernel_widths(points: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return a width for each sorted point (rows, m), counting fewer near the ends."""
    rank = np.arange(points.shape[1])
    reach = np.minimum(rank, rank[::-1]).clip(2, n_neighbours)
    padded = np.pad(points, ((0, 0), (2, 2)), constant_values=(-np.inf, np.inf))
    below, above = padded[:, rank + 2 - reach], padded[:, rank + 2 + reach]
    return np.minimum(points - below, above - points) / 2


def kernel_estimate(
    points: np.ndarray, shares: np.ndarray, support: Support, n_neighbours: int
) -> GaussianMixtures:
    """Return a density for each row of sorted points (rows, m).

    `shares` are the points', and then those of three wide Gaussians.
    """
    (n, m), own = points.shape, shares[: points.shape[1]]
    spread = np.sqrt(np.square(points - (points @ own)[:, None]) @ own)[:, None]
    spread[spread == 0] = 1e-6 * (1 + np.abs(points[:, :1]))[spread == 0]
    tails = spread * _TAIL_WIDTHS
    middles = np.broadcast_to(points[:, m // 2, None], tails.shape)
    widths = _kernel_widths(points, n_neighbours)
    widths = np.hstack([widths, np.minimum(tails, support.length / 4)]) + 1e-9 * spread
    logs, means = np.tile(np.log(shares), (n, 1)), np.hstack([points, middles])
    return GaussianMixtures(logs, means[..., None], widths[..., None], support)


def _quantiles(points: np.ndarray, weights: np.ndarray, step: float) -> np.ndarray:
    """Return one row's at `_SCORES`. On steps, they fill the middle half of each."""
    values, places = np.unique(points, return_inverse=True)
    masses = np.bincount(places, weights) / weights.sum()
    through, levels = np.cumsum(masses), ndtr(_SCORES)
    if step:
        at = np.searchsorted(through, levels)
        return values[at] + step / 2 * (0.5 - (through[at] - levels) / masses[at])
    known = ndtri((through - masses / 2).clip(1e-14, 1 - 1e-14))
    y, inside = np.interp(_SCORES, known, values), _SCORES.clip(known[0], known[-1])
    return y + (_SCORES - inside) * np.ptp(y) / np.ptp(_SCORES)


def column_estimate(
    points: np.ndarray, weights: np.ndarray, kind: Kind, smoothing: int = 1
) -> Densities:
    """Return a narrow kernel estimate from `points` and `weights`, both (rows, m).

    Points that are not evenly spread ask for more `smoothing`.
    """
    steps, is_at = kind.steps, points[..., None] == kind.atoms
    is_rest = ~is_at.any(2)
    others = (weights + 1e-30) * np.where(is_rest.any(1, keepdims=True), is_rest, 1)
    size = 0.0 if steps is None else steps.size
    centres = [
        _quantiles(y[w > 0], w[w > 0], size)
        for y, w in zip(points, others, strict=True)
    ]
    shares, support = np.append(_SHARES, _TAIL_SHARES), kind.latent_support
    law: Densities = kernel_estimate(
        np.array(centres), shares, support, smoothing * _NEIGHBOURS
    )
    if steps is not None:
        law = Discretised(law, steps, kind.support)
    if not len(kind.atoms):
        return law
    masses = np.einsum("nm,nmk->nk", weights, np.dstack([is_at, is_rest])) + 1e-12
    return WithAtoms(law, kind.atoms, masses / masses.sum(1, keepdims=True))
