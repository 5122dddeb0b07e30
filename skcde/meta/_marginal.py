"""The base measure of the energy models: a smooth fit to all tasks' y together."""

from dataclasses import dataclass

import numpy as np

from .._linalg import log_sum_exp
from ._encoding import Encoding, kernel_noise, log_kernel_volume

_NARROWING = 0.6  # a component's width over its bump's
_TAIL_WIDTHS, _TAIL_SHARES = np.array([1.5, 6.0]), np.array([0.02, 0.001])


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
        period = self.components.period
        draws = np.empty((0, len(period)))
        while len(draws) < n_samples:
            chosen = rng.choice(len(self.shares), n_samples, p=self.shares)
            noise = kernel_noise(self.components.widths[chosen], period, rng)
            new = self.components.centres[chosen] + noise
            inside = ((new >= self.low) & (new <= self.high)).all(axis=1)
            draws = np.vstack([draws, new[inside]])
        return draws[:n_samples]


def fit_marginal(
    Y: np.ndarray, encoding: Encoding, low: np.ndarray, high: np.ndarray
) -> Marginal:
    """Put a component on each bump of ``encoding``, and two wide ones for the tails."""
    circular = np.isfinite(encoding.period)
    low, high = np.where(circular, -np.inf, low), np.where(circular, np.inf, high)
    some = Y[:: 1 + len(Y) // 20_000]
    nearest = encoding.squared_distances(some).argmin(axis=1)
    counts = np.bincount(nearest, minlength=len(encoding.widths)) + 0.5
    centres, widths = encoding.centres, _NARROWING * encoding.widths
    shares = counts / counts.sum()
    # Mirror images keep the density from sagging at a bound.
    for column in range(min(Y.shape[1], 3)):
        for bound in (low[column], high[column]):
            gap = np.abs(centres[:, column] - bound)
            near = gap < 3 * widths
            images = centres[near]
            images[:, column] = 2 * bound - images[:, column]
            centres = np.vstack([centres, images])
            widths, shares = np.r_[widths, widths[near]], np.r_[shares, shares[near]]
    centres = np.vstack([centres, np.tile(np.median(Y, axis=0), (2, 1))])
    widths, shares = np.r_[widths, _TAIL_WIDTHS], np.r_[shares, _TAIL_SHARES]
    components = Encoding(encoding.period, centres, widths)
    return Marginal(components, shares / shares.sum(), low, high)
