"""A mixture of Gaussians with full covariances, fitted to weighted points."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from .._linalg import log_sum_exp
from .._normal import LOG_ROOT_TWO_PI
from ._panels import effective_size
from ._roots import chosen_indices

_MAX_COMPONENTS, _N_STEPS = 8, 20


class Gaussians(NamedTuple):
    """`roots` (components, d, d) are the lower Cholesky factors of the covariances."""

    shares: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def standard(cls, d: int) -> "Gaussians":
        return cls(np.ones(1), np.zeros((1, d)), np.eye(d)[None])

    def whitened(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's error given the earlier ones, and its log density.

        Both are (components, points, d).
        """
        errors = (points - self.means[:, None]) @ np.linalg.inv(self.roots).mT
        scales = self.roots.diagonal(axis1=1, axis2=2)[:, None]
        return errors, -np.square(errors) / 2 - np.log(scales) - LOG_ROOT_TWO_PI

    def terms(self, points: np.ndarray) -> np.ndarray:
        """Return the logs of the components' parts of the density, (points, k)."""
        return self.whitened(points)[1].sum(2).T + np.log(self.shares)

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        return log_sum_exp(self.terms(points))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Return points made from `uniforms` (points, 1 + d)."""
        chosen = chosen_indices(self.shares[None], uniforms[None, :, 0])[0]
        noise = self.roots[chosen] @ ndtri(uniforms[:, 1:, None])
        return self.means[chosen] + noise[..., 0]


def _matched(points: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> Gaussians:
    """Return the moments under `counts` (k, points), with one row of the `prior`'s."""
    sizes = counts.sum(1) + 1e-9
    means = counts @ points / sizes[:, None]
    errors = points - means[:, None]
    squares = (errors * counts[..., None]).mT @ errors + prior
    roots = np.linalg.cholesky(squares / (sizes[:, None, None] + 1))
    return Gaussians(sizes / sizes.sum(), means, roots)


def _split(mixture: Gaussians) -> Gaussians:
    """Return it with each component parted along its longest axis."""
    axes, lengths, _ = np.linalg.svd(mixture.roots)
    moves = axes[..., 0] * lengths[:, :1]
    means = np.vstack([mixture.means - moves, mixture.means + moves])
    roots = np.vstack([mixture.roots] * 2) * 0.6
    return Gaussians(np.tile(mixture.shares / 2, 2), means, roots)


def fit_gaussians(points: np.ndarray, weights: np.ndarray) -> Gaussians:
    """Return the mixture of least BIC, by EM, for `weights` that sum to 1."""
    n, d, used = effective_size(weights), points.shape[1], weights > 1e-9
    points, counts = points[used], n * weights[used]
    root = _matched(points, counts[None], 1e-9 * np.eye(d)).roots[0]
    prior = root @ root.T + 1e-12 * np.eye(d)
    fits = [_matched(points, counts[None], prior)]
    size = (d + 1) * (d + 2) / 2
    while len(fits[-1].shares) < min(_MAX_COMPONENTS, n / size / 4):
        mixture = _split(fits[-1])
        for _ in range(_N_STEPS):
            shares = softmax(mixture.terms(points), axis=1).T
            mixture = _matched(points, counts * shares, prior / len(shares))
        fits.append(mixture)
    return max(
        fits, key=lambda f: counts @ f.logpdf(points) - len(f[0]) * size * np.log(n) / 2
    )
