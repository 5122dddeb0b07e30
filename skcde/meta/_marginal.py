"""The base measure of the energy models: a smooth fit to all tasks' y together."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .._linalg import log_sum_exp
from .._persistence import saved
from ..base import rounded
from ._encoding import Encoding, kernel_noise, log_kernel_volume

_OVERLAPS = (0.6, 1.0, 2.0, 4.0)  # a component's width over its bump's
_MAX_MIRRORED_COLUMNS = 3  # Each one can triple the components.
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 6.0]), np.array([0.02, 0.001])


@saved("MetaMarginal")
@dataclass(frozen=True, eq=False)
class Marginal:
    """A mixture of round Gaussians (von Mises for angles), cut off at the bounds."""

    components: Encoding
    shares: np.ndarray  # (n_components,)
    low: np.ndarray  # (n_columns,), infinite for angles
    high: np.ndarray

    def __call__(self, Y: np.ndarray) -> np.ndarray:
        """Return the log density inside the bounds, up to a constant."""
        period, widths = self.components.period, self.components.widths
        log_volume = log_kernel_volume(widths, period)
        exponents = self.components.squared_distances(Y) / (-2 * widths**2)
        return log_sum_exp(exponents + (np.log(self.shares) - log_volume))

    def sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws of shape (n_samples, n_columns); angles are not wrapped."""
        period, centres = self.components.period, self.components.centres
        widths = self.components.widths[:, None]
        below, above = (ndtr((end - centres) / widths) for end in (self.low, self.high))
        inside = self.shares * (above - below).prod(axis=1)
        chosen = rng.choice(len(inside), n_samples, p=inside / inside.sum())
        cut_noise = widths[chosen] * ndtri(rng.uniform(below[chosen], above[chosen]))
        noise = kernel_noise(widths[chosen, 0], period, rng)
        return centres[chosen] + np.where(np.isfinite(period), noise, cut_noise)


def fit_marginal(
    Y: np.ndarray, encoding: Encoding, low: np.ndarray, high: np.ndarray
) -> Marginal:
    """Put a component on each bump of ``encoding``, and two wide ones for the tails.

    Akaike's criterion chooses how much the components overlap.
    """
    circular = np.isfinite(encoding.period)
    low = np.where(circular, -np.inf, rounded(low))
    high = np.where(circular, np.inf, rounded(high))
    Y = Y[:: 1 + len(Y) // 10_000]
    nearest = encoding.squared_distances(Y).argmin(axis=1)
    counts = np.bincount(nearest, minlength=len(encoding.widths)) + 0.5
    shares = np.r_[counts / counts.sum(), _TAIL_SHARES]
    centres = np.vstack([encoding.centres, np.tile(np.median(Y, axis=0), (2, 1))])
    candidates, criteria = [], []
    for overlap in _OVERLAPS:
        widths = np.r_[overlap * encoding.widths, _TAIL_WIDTHS]
        marginal = _mirrored(
            Encoding(encoding.period, centres, widths), shares, low, high
        )
        n_free = 2 * len(counts) * (_OVERLAPS[0] / overlap) ** Y.shape[1]
        candidates.append(marginal)
        criteria.append(n_free - marginal(Y).sum())
    return candidates[np.argmin(criteria)]


def _mirrored(
    components: Encoding, shares: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Marginal:
    """Add the mirror images that keep the density from sagging at a bound."""
    centres, widths = components.centres, components.widths
    for column in range(min(len(low), _MAX_MIRRORED_COLUMNS)):
        bounds = np.array([low[column], high[column]])
        near = np.abs(centres[:, column, None] - bounds) < 3 * widths[:, None]
        source, side = np.nonzero(near)
        images = centres[source]
        images[:, column] = 2 * bounds[side] - images[:, column]
        centres = np.vstack([centres, images])
        widths, shares = np.r_[widths, widths[source]], np.r_[shares, shares[source]]
    return Marginal(Encoding(components.period, centres, widths), shares, low, high)
