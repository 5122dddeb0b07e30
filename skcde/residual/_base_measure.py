"""The base measure: a small Gaussian mixture with heavy tails, fitted to one column."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import kmeans_plusplus

from .._data import median_gap
from .._linalg import log_sum_exp
from .._persistence import saved
from ..distributions import GaussianMixtures, Support

_MAX_COMPONENTS = 8
_MAX_VALUES = 2000
# Fixed components, in standard deviations, which share the weight of two rows.
_TAIL_SCALES, _TAIL_ROWS = np.array([2.0, 6.0, 18.0]), np.array([1.6, 0.35, 0.05])
_LEAST_SCALE = 1e-4
_GAP_DEPTH = 2.0  # Nats below the lower of the two modes.


@saved("ResidualBaseMeasure")
@dataclass(frozen=True)
class BaseMeasure:
    """Components, each array (k,), whose mass is folded into `support`."""

    weights: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    support: Support

    @property
    def density(self) -> GaussianMixtures:
        means, scales = self.means[None, :, None], self.scales[None, :, None]
        return GaussianMixtures(np.log(self.weights)[None], means, scales, self.support)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        """Return the log density at the points (m, 1)."""
        return self.density.logpdf(Z[None])[0]

    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the deep valleys between neighbouring modes, and how long each is."""
        modes = np.unique(self.means[: -len(_TAIL_SCALES)])
        paths = np.linspace(modes[:-1], modes[1:], 33, axis=1)
        if self.support.periodic[0] or not len(paths):
            return np.empty(0), np.empty(0)
        logs = self(self.support.fold(paths.reshape(-1, 1))).reshape(paths.shape)
        deep = logs.min(1) < logs[:, [0, -1]].min(1) - _GAP_DEPTH
        floors = logs < logs.min(1, keepdims=True) + 1
        middles = (paths * floors).sum(1) / floors.sum(1)
        return middles[deep], (np.diff(modes) * floors.mean(1))[deep]


def _em(
    images: np.ndarray, seeds: np.ndarray, least: float
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-likelihood, weights, means and scales reached from `seeds`.

    `images` is (images, values): each value came from one of its images.
    """
    n, k = images.shape[1], len(seeds)
    shares = np.zeros((k, *images.shape))
    shares[np.abs(images[0] - seeds[:, None]).argmin(0), 0, np.arange(n)] = 1
    last, bulk = -np.inf, np.ptp(np.quantile(images[0], [0.1, 0.9])) / 2.56
    for _ in range(200):
        counts = shares.sum((1, 2)) + 1e-9
        means = (shares * images).sum((1, 2)) / counts
        squares = np.square(images - means[:, None, None])
        variances = (shares * squares).sum((1, 2)) / counts
        # A component of few values is widened, as if by one more from all the data.
        variances += least**2 + np.square(bulk / (1 + counts))
        logs = np.log(counts / n / np.sqrt(2 * np.pi * variances))[:, None, None]
        logs = logs - squares / (2 * variances[:, None, None])
        totals = log_sum_exp(logs.reshape(-1, n).T)
        if totals.sum() < last + 0.02:
            break
        last, shares = totals.sum(), np.exp(np.maximum(logs - totals, -200))
    return totals.sum(), counts / n, means, np.sqrt(variances)


def fit_base_measure(
    z: np.ndarray, support: Support, rng: np.random.RandomState
) -> BaseMeasure:
    """Return the mixture for `z` (rows,), with as many components as BIC chooses."""
    n_values = min(len(z), _MAX_VALUES)
    values = np.sort(z)[((np.arange(n_values) + 0.5) * len(z) / n_values).astype(int)]
    signs, shifts = support.images(support.length)
    inside = support.fold(values[:, None])[:, 0]
    images = signs * (values if support.periodic[0] else inside) + shifts
    least = max(median_gap(z[:, None])[0] / 2, _LEAST_SCALE)
    fits, scores = [], []
    for k in range(1, min(_MAX_COMPONENTS, len(np.unique(values))) + 1):
        seeds = kmeans_plusplus(values[:, None], k, random_state=rng)[0][:, 0]
        likelihood, *fit = _em(images, seeds, least)
        fits.append(fit)
        scores.append(likelihood * len(z) / n_values - 1.5 * k * np.log(len(z)))
        if k > np.argmax(scores) + 2:
            break
    weights, means, scales = fits[np.argmax(scores)]
    return BaseMeasure(
        np.append(weights * len(z), _TAIL_ROWS) / (len(z) + _TAIL_ROWS.sum()),
        np.append(means, np.full(len(_TAIL_SCALES), z.mean())),
        np.append(scales, max(z.std(), least) * _TAIL_SCALES),
        support,
    )
