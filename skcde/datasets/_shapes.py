"""The ring and grid distributions, on which score estimates are compared."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.utils import check_array, check_random_state, check_scalar

from .._persistence import saved

_NOISE = 0.1
_RADII = np.array([1.0, 3.0, 5.0])
_SHARES = _RADII / _RADII.sum()


@saved("Ring")
@dataclass(frozen=True)
class Ring:
    """The true density of `make_ring`."""

    n_features: int

    def log_density(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x), of shape (n_samples,)."""
        X = _check_points(X, self.n_features)
        radius = np.hypot(X[:, 0], X[:, 1])
        radial = logsumexp(self._ring_terms(radius), axis=1)
        others = norm.logpdf(X[:, 2:], scale=_NOISE).sum(axis=1)
        return radial - np.log(2 * np.pi * radius) + others

    def grad_log_density(self, X: ArrayLike) -> np.ndarray:
        """Return the gradient of log p(x), of shape (n_samples, n_features)."""
        X = _check_points(X, self.n_features)
        radius = np.hypot(X[:, 0], X[:, 1])
        nearest = softmax(self._ring_terms(radius), axis=1) @ _RADII
        slope = (nearest - radius) / _NOISE**2 - 1 / radius
        plane = X[:, :2] * (slope / radius)[:, None]
        return np.hstack([plane, -X[:, 2:] / _NOISE**2])

    @staticmethod
    def _ring_terms(radius: np.ndarray) -> np.ndarray:
        return np.log(_SHARES) + norm.logpdf(radius[:, None], _RADII, _NOISE)


@saved("Grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """The true density of `make_grid`; ``centres`` has one row per component."""

    centres: np.ndarray

    def log_density(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x), of shape (n_samples,)."""
        n_components, n_features = self.centres.shape
        exponents = self._exponents(_check_points(X, n_features))
        log_volume = n_features * np.log(np.sqrt(2 * np.pi) * _NOISE)
        return logsumexp(exponents, axis=1) - np.log(n_components) - log_volume

    def grad_log_density(self, X: ArrayLike) -> np.ndarray:
        """Return the gradient of log p(x), of shape (n_samples, n_features)."""
        X = _check_points(X, self.centres.shape[1])
        return (softmax(self._exponents(X), axis=1) @ self.centres - X) / _NOISE**2

    def _exponents(self, X: np.ndarray) -> np.ndarray:
        return -cdist(X, self.centres, "sqeuclidean") / (2 * _NOISE**2)


def make_ring(
    n_samples: int = 500,
    n_features: int = 2,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[np.ndarray, Ring]:
    """Draw points near three concentric circles (Sutherland et al. 2018).

    The radii are 1, 3 and 5, each chosen in proportion to its length, with radial
    noise of standard deviation 0.1. Columns past the second are N(0, 0.1^2).

    Parameters
    ----------
    n_samples : int, default=500
        Number of rows.
    n_features : int, default=2
        Number of columns, at least 2.
    random_state : int, RandomState or None, default=None
        Seeds the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The points.
    truth : object
        Has ``log_density(X)`` and ``grad_log_density(X)``.

    Examples
    --------
    >>> from skcde.datasets import make_ring
    >>> X, truth = make_ring(100, random_state=0)
    >>> truth.grad_log_density(X).shape
    (100, 2)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=2)
    rng = check_random_state(random_state)
    radius = rng.normal(rng.choice(_RADII, n_samples, p=_SHARES), _NOISE)
    angle = rng.uniform(0, 2 * np.pi, n_samples)
    others = rng.normal(0, _NOISE, (n_samples, n_features - 2))
    X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), others])
    return X, Ring(n_features)


def make_grid(
    n_samples: int = 500,
    n_features: int = 2,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[np.ndarray, Grid]:
    """Draw from Gaussians at corners of the unit cube (Sutherland et al. 2018).

    The mixture has ``n_features`` components of equal weight and standard deviation
    0.1, at distinct random vertices. The vertices depend on ``random_state``, so
    draw training and test rows in one call and split them.

    Parameters
    ----------
    n_samples : int, default=500
        Number of rows.
    n_features : int, default=2
        Number of columns, and of components.
    random_state : int, RandomState or None, default=None
        Seeds the vertices and the draws.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The points.
    truth : object
        Has ``log_density(X)``, ``grad_log_density(X)`` and ``centres``.

    Examples
    --------
    >>> from skcde.datasets import make_grid
    >>> X, truth = make_grid(100, n_features=3, random_state=0)
    >>> truth.centres.shape
    (3, 3)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    rng = check_random_state(random_state)
    vertices: set[tuple[int, ...]] = set()
    while len(vertices) < n_features:
        vertices.add(tuple(rng.randint(2, size=n_features)))
    centres = np.array(sorted(vertices), dtype=float)
    X = rng.normal(centres[rng.randint(n_features, size=n_samples)], _NOISE)
    return X, Grid(centres)


def _check_points(X: ArrayLike, n_features: int) -> np.ndarray:
    points = check_array(X, dtype=np.float64)
    if points.shape[1] != n_features:
        raise ValueError(f"X has {points.shape[1]} columns; expected {n_features}.")
    return points
