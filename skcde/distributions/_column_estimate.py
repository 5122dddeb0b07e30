"""The density of one column, estimated from weighted points and keeping its kind."""

import numpy as np

from ._atoms import WithAtoms
from ._densities import Densities
from ._gaussian_mixtures import GaussianMixtures
from ._kind import Kind
from ._steps import Discretised
from ._support import Support

_N_KERNELS = 1024
_NEIGHBOURS = 32  # A kernel is half as wide as this many points, on the denser side.
# The points miss the tails. Gaussians this many deviations wide stand in for them.
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 4, 20]), np.array([4e-3, 1e-4, 1e-6])
_LEVELS = np.arange(0.5, _N_KERNELS) / _N_KERNELS


def _kernel_widths(points: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return a width for each sorted point (rows, m), counting fewer near the ends."""
    rank = np.arange(points.shape[1])
    reach = np.minimum(rank, rank[::-1]).clip(2, n_neighbours)
    padded = np.pad(points, ((0, 0), (2, 2)), constant_values=(-np.inf, np.inf))
    below, above = padded[:, rank + 2 - reach], padded[:, rank + 2 + reach]
    return np.minimum(points - below, above - points) / 2


def _kernel_estimate(
    points: np.ndarray, support: Support, n_neighbours: int, tail_factor: float
) -> GaussianMixtures:
    """Return a density with heavy tails for each row of sorted points (rows, m)."""
    n, m = points.shape
    spread = points.std(1, keepdims=True)
    spread[spread == 0] = 1e-6 * (1 + np.abs(points[:, :1]))[spread == 0]
    tails = spread * _TAIL_WIDTHS
    middles = np.broadcast_to(points[:, m // 2, None], tails.shape)
    widths = _kernel_widths(points, n_neighbours)
    widths = np.hstack([widths, np.minimum(tails, support.length / 4)]) + 1e-9 * spread
    shares = np.append(np.full(m, 1 / m), tail_factor * _TAIL_SHARES)
    logs, means = np.tile(np.log(shares), (n, 1)), np.hstack([points, middles])
    return GaussianMixtures(logs, means[..., None], widths[..., None], support)


def _even_quantiles(points: np.ndarray, weights: np.ndarray, step: float) -> np.ndarray:
    """Return those of one row. On steps, they fill the middle half of each."""
    values, places = np.unique(points, return_inverse=True)
    masses = np.bincount(places, weights) / weights.sum()
    through = np.cumsum(masses)
    if not step:
        return np.interp(_LEVELS, through - masses / 2, values)
    at = np.searchsorted(through, _LEVELS)
    return values[at] + step / 2 * (0.5 - (through[at] - _LEVELS) / masses[at])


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
        _even_quantiles(y[w > 0], w[w > 0], size)
        for y, w in zip(points, others, strict=True)
    ]
    # On steps the tails would put mass between the values that are possible.
    law: Densities = _kernel_estimate(
        np.array(centres),
        kind.latent_support,
        smoothing * _NEIGHBOURS,
        1.0 if steps is None else 0.1,
    )
    if steps is not None:
        law = Discretised(law, steps, kind.support)
    if not len(kind.atoms):
        return law
    masses = np.einsum("nm,nmk->nk", weights, np.dstack([is_at, is_rest])) + 1e-12
    return WithAtoms(law, kind.atoms, masses / masses.sum(1, keepdims=True))
