"""The networks' view of a point: its coordinates and radial basis functions."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import kmeans
from scipy.spatial.distance import cdist
from scipy.special import i0e
from sklearn.cluster import kmeans_plusplus

from .._data import rounded
from .._nn import circle_features
from .._persistence import saved

_MAX_ROWS = 4000  # enough to place the centres


@saved("MetaEncoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Smooth features of points, periodic in the columns whose ``period`` is finite.

    A small tanh network learns sharp functions of raw coordinates only slowly; of
    radial basis functions that are narrow where the data are dense, it learns them at
    once.
    """

    period: np.ndarray  # (n_columns,)
    centres: np.ndarray  # (n_centres, n_columns)
    widths: np.ndarray  # (n_centres,)

    @property
    def size(self) -> int:
        """Number of features."""
        return len(self.period) + int(np.isfinite(self.period).sum()) + len(self.widths)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the features of ``points`` (..., n_columns), in their dtype."""
        rows = points.reshape(-1, len(self.period))
        coordinates = circle_features(rows, self.period)
        radial = self.squared_distances(rows).astype(points.dtype, copy=False)
        radial *= (-0.5 / self.widths**2).astype(points.dtype)
        # The floor keeps float32 products clear of slow subnormal numbers.
        np.exp(np.maximum(radial, -20, out=radial), out=radial)
        bounded = 4 * np.tanh(np.arcsinh(coordinates) / 4)
        features = np.hstack([bounded, radial], dtype=points.dtype)
        return features.reshape(*points.shape[:-1], self.size)

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        """Return those from each point to each centre; along chords for angles."""
        return cdist(
            circle_features(points, self.period),
            circle_features(self.centres, self.period),
            "sqeuclidean",
        )


def fit_encoding(
    points: np.ndarray, period: np.ndarray, max_centres: float, rng: np.random.Generator
) -> Encoding:
    """Place centres by k-means, each with the gap to its neighbours as its width."""
    points = points[rng.permutation(len(points))[:_MAX_ROWS]]
    features = rounded(circle_features(points, period))
    n_centres = min(int(max_centres), len(np.unique(features, axis=0)))
    if n_centres < 2:
        return Encoding(period, points[:1].astype(float), np.ones(1))
    # SciPy's iterations, because scikit-learn's start OpenMP threads.
    seeds = kmeans_plusplus(features, n_centres, random_state=rng.integers(2**31))[0]
    means = kmeans(features, seeds)[0]
    nearest = np.unique(cdist(means, features).argmin(axis=1))
    gaps = np.sort(cdist(features[nearest], features[nearest]), axis=1)
    widths = np.clip(gaps[:, 1:3].mean(axis=1), 1e-4, None)
    return Encoding(period, points[nearest].astype(float), widths)


def log_kernel_volume(widths: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Return the log of the integral of a kernel of each width."""
    circles = period[np.isfinite(period)]
    around = np.log(circles * i0e(_concentration(widths, circles))).sum(axis=1)
    return around + np.isinf(period).sum() * np.log(np.sqrt(2 * np.pi) * widths)


def kernel_noise(
    widths: np.ndarray, period: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a draw from a kernel of each width: Gaussian, or von Mises for angles."""
    circular = np.isfinite(period)
    noise = widths[:, None] * rng.standard_normal((len(widths), len(period)))
    angles = rng.vonmises(0, _concentration(widths, period[circular]))
    noise[:, circular] = angles * period[circular] / (2 * np.pi)
    return noise


def _concentration(widths: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Return the von Mises parameter for each width (rows) and period (columns)."""
    return (period / (2 * np.pi * widths[:, None])) ** 2
