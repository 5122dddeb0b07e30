"""Gaussian mixture regression: a mixture of (x, y), conditioned on x.

Each component is a linear regression near its own rows (Ghahramani and Jordan 1994). In
a few columns it follows thin, folded shapes that a small network blurs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._linalg import log_sum_exp
from .._persistence import saved
from ._network import Mixtures

_N_STEPS = 50
# Tuned on simulated posteriors. Components are spent on y rather than on x, whose
# likelihood has this power; each starts with one row of this share of all variance.
_POWER_OF_X, _PRIOR_SPREAD = 0.7, 0.001


@saved("MixtureRegression")
@dataclass(frozen=True)
class MixtureRegression:
    """Components of so many `rows`; `roots` are lower Cholesky factors, with y last."""

    rows: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @cached_property
    def _affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The map from x to each component's whitened x, and then to its mean of y."""
        d = self.means.shape[1] - 1
        whiten = np.linalg.inv(self.roots[:, :d, :d])
        maps = np.concatenate([whiten, self.roots[:, d:, :d] @ whiten], axis=1)
        shifts = -maps @ self.means[:, :d, None]
        shifts[:, d] += self.means[:, d:]
        return maps.reshape(-1, d), shifts

    def __call__(self, X: np.ndarray) -> Mixtures:
        """Return the mixtures of y. Few rows give a component Student-t gates."""
        d, rows, (maps, shifts) = X.shape[1], self.rows[:, None], self._affine
        mapped = (maps @ X.T).reshape(len(rows), d + 1, -1) + shifts
        squares = np.einsum("kdn,kdn->kn", mapped[:, :d], mapped[:, :d])
        log_roots = np.log(self.roots.diagonal(axis1=1, axis2=2))
        gates = np.log(rows) - log_roots[:, :d].sum(1, keepdims=True)
        gates = (gates - (rows + d) / 2 * np.log1p(squares / rows)).T
        widening = (rows + 1 + squares) / np.maximum(rows - d - 1, 1)
        log_scales = log_roots[:, d:] + np.log(widening) / 2
        return Mixtures(
            gates - log_sum_exp(gates)[:, None], mapped[:, d].T, log_scales.T
        )


def _quadratic_forms(
    means: np.ndarray, covariances: np.ndarray, size: int
) -> np.ndarray:
    """Return A (k, size, size): z A z is -2 log density, for z = (point, ..., 1)."""
    (k, d), precisions = means.shape, np.linalg.inv(covariances)
    forms, linear = np.zeros((k, size, size)), (precisions @ means[..., None])[..., 0]
    forms[:, :d, :d], forms[:, :d, -1] = precisions, -linear
    forms[:, -1, -1] = np.vecdot(linear, means) + np.linalg.slogdet(covariances)[1]
    return forms


def fit_mixture_regression(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator
) -> MixtureRegression:
    """Return up to `k` components, by EM from the cells of random rows."""
    Z = np.column_stack([X, y])
    (n, d), (first, second) = Z.shape, np.triu_indices(Z.shape[1] + 1)
    padded = np.column_stack([Z, np.ones(n)])
    products, twice = padded[:, first] * padded[:, second], 1.0 + (first < second)
    prior = _PRIOR_SPREAD * np.cov(Z.T, aweights=weights) + 1e-8 * np.eye(d)
    centres = Z[rng.choice(n, k, replace=False)]
    logs = 1e3 * (centres @ Z.T - np.square(centres).sum(1, keepdims=True) / 2)
    sums = np.empty((k, d + 1, d + 1))
    for _ in range(_N_STEPS):
        shares = np.exp(np.maximum(logs - logs.max(0), -50))
        shares *= weights / shares.sum(0)
        sums[:, first, second] = sums[:, second, first] = shares @ products
        rows = sums[:, d, d] + 1e-6
        means = sums[:, :d, d] / rows[:, None]
        squares = sums[:, :d, :d] - sums[:, :d, d:] * means[:, None] + prior
        covariances = squares / (rows[:, None, None] + 1)
        of_x = _quadratic_forms(means[:, :-1], covariances[:, :-1, :-1], d + 1)
        forms = _quadratic_forms(means, covariances, d + 1) - (1 - _POWER_OF_X) * of_x
        logs = np.log(rows)[:, None] - forms[:, first, second] * twice / 2 @ products.T
    kept = rows > min(d + 1, rows.max() / 2)
    roots = np.linalg.cholesky(covariances[kept])
    return MixtureRegression(rows[kept], means[kept], roots)
