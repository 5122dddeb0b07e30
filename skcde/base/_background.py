"""A broad density that takes a small share, so that no y is all but impossible."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from .._data import quantiles, robust_scale
from .._persistence import saved
from ..distributions import GaussianMixtures, Support

_SCALES = 1.5 * 4.0 ** np.arange(6)  # In robust standard deviations.
_TAIL_POWER = 3.0  # The mixture falls off as a Student-t of this degree.
# The background weighs one row. Above this many rows, shrink that weight so that it
# cannot dominate a small variance.
_FEW_ROWS = 30
_EM_STEPS = 4


def effective_rows(weights: np.ndarray) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def least_share(n_rows: float) -> float:
    """Return the probability that is kept for what `n_rows` rows cannot have shown."""
    return min(1.0, _FEW_ROWS / n_rows) / (n_rows + 2)


@saved("Background")
@dataclass(frozen=True)
class Background:
    """Gaussians of growing width about the bulk of y, and their share of a mixture."""

    centre: np.ndarray  # (columns,)
    scales: np.ndarray  # (components, columns)
    weights: np.ndarray  # (components,)
    support: Support
    share: float

    @classmethod
    def of(cls, Y: np.ndarray, weights: np.ndarray, support: Support) -> "Background":
        n_rows = effective_rows(weights)
        scales = np.minimum(
            _SCALES[:, None] * robust_scale(Y, weights), support.length / 3
        )
        scales = np.unique(scales, axis=0)
        # A scale that rests on very few rows may itself be far too small.
        masses = _SCALES[: len(scales)] ** -np.clip(n_rows / 3, 1.5, _TAIL_POWER)
        centre, share = quantiles(Y, [0.5], weights)[0], least_share(n_rows)
        return cls(centre, scales, masses / masses.sum(), support, share)

    def densities(self, n_rows: int) -> GaussianMixtures:
        """Return the background alone, once for each row."""
        logs = np.tile(np.log(self.weights), (n_rows, 1))
        means = np.tile(self.centre, (len(self.weights), 1))
        return GaussianMixtures(logs, means, self.scales, self.support)

    def logpdf(self, Y: np.ndarray) -> np.ndarray:
        return self.densities(1).logpdf(self.support.fold(Y)[None])[0]

    def mixed(self, logs: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the mixture's log densities, from a model's and its `own`."""
        return np.logaddexp(logs + np.log1p(-self.share), own + np.log(self.share))

    def fitted(
        self, logs: np.ndarray, own: np.ndarray, weights: np.ndarray
    ) -> "Background":
        """Return it with the share that held-out rows call for, if that is more."""
        share = max(self.share, 0.01)
        for _ in range(_EM_STEPS):
            responsibilities = expit(own - logs + np.log(share / (1 - share)))
            share = np.clip(
                np.average(responsibilities, weights=weights), self.share, 0.5
            )
        return replace(self, share=float(share))

    def added_to(
        self, weights: np.ndarray, means: np.ndarray, bandwidth: np.ndarray
    ) -> GaussianMixtures:
        """Return its mixture with kernels at `means`, ([rows,] kernels, columns)."""
        (n, m), k = weights.shape, len(self.weights)
        masses = np.empty((n, m + k))
        masses[:, :m] = weights * ((1 - self.share) / weights.sum(1, keepdims=True))
        masses[:, m:] = self.share * self.weights
        centres = np.broadcast_to(self.centre, (*means.shape[:-2], *self.scales.shape))
        scales = np.vstack([np.tile(bandwidth, (m, 1)), self.scales])
        means = np.concatenate([means, centres], axis=-2)
        with np.errstate(divide="ignore"):
            return GaussianMixtures(np.log(masses), means, scales, self.support)
