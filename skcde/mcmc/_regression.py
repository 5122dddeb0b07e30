"""A kernel exponential family fitted to the target's values at past proposals.

log p = log q0 + f, where f is a weighted kernel ridge regression on a few centres. q0
is a Student-t, so the gradient fades away from the history.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from .._kernels import Kernel
from .._linalg import RidgePath
from ._chain import History

_ROWS, _CANDIDATES, _CENTRES = 4000, 1000, 700
_ALPHAS = 10.0 ** np.arange(-13, 1)
_DEGREES, _SCALE = 8.0, 1.5
_DEEPEST = 20.0  # In units of the bulk's depth. Lower values say nothing about it.


def log_base(Z: np.ndarray) -> np.ndarray:
    squares = np.square(Z / _SCALE).sum(1)
    return -(_DEGREES + Z.shape[1]) / 2 * np.log1p(squares / _DEGREES)


@dataclass(frozen=True)
class RegressionSurrogate:
    bandwidth: float
    centres: np.ndarray
    coefficients: np.ndarray
    error: float

    def gradient(self, z: np.ndarray) -> np.ndarray:
        offsets, precision = self.centres - z, self.bandwidth**-2
        squares = np.einsum("md,md->m", offsets, offsets)
        terms = self.coefficients * np.exp(-precision / 2 * squares)
        pull = (_DEGREES + len(z)) / (_DEGREES * _SCALE**2 + z @ z)
        return precision * (terms @ offsets) - pull * z


def ridge_fit(
    Z: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
    bandwidth: float,
) -> RegressionSurrogate:
    """Return the fit with the penalty that best foretells the first fifth of rows.

    A pivoted Cholesky factor picks centres that cover the `candidates`, and makes the
    features orthonormal. That allows tiny penalties, which extrapolate best.
    """
    kernel = Kernel("gaussian", np.array(bandwidth))
    factor, order, rank, _ = dpstrf(kernel(candidates, candidates).T, 1e-12, lower=1)
    rank = min(rank, _CENTRES)
    centres, factor = candidates[order[:rank] - 1], factor[:rank, :rank]
    features = solve_triangular(factor, kernel(Z, centres).T, lower=True).T
    table = np.column_stack([features, values])
    table -= weights @ table / weights.sum()
    table *= np.sqrt(weights)[:, None]
    held_out, rest = np.split(table, [len(Z) // 5])
    sums = rest.T @ rest
    path = RidgePath(sums[:-1, :-1]).solve(sums[-1, :-1], _ALPHAS)
    errors = np.abs(held_out[:, :-1] @ path - held_out[:, -1:]).mean(0)
    sums += held_out.T @ held_out
    solution = RidgePath(sums[:-1, :-1]).solve(sums[-1, :-1], _ALPHAS[errors.argmin()])
    coefficients = solve_triangular(factor, solution, lower=True, trans="T")
    return RegressionSurrogate(bandwidth, centres, coefficients, errors.min())


def regression_surrogate(
    history: History, previous: RegressionSurrogate | None, rng: np.random.Generator
) -> RegressionSurrogate | None:
    """Return the fit to a whitened history, or None if it has too few useful values.

    Rows count for less the further their value lies below the chain's usual ones.
    """
    n, d = history.states.shape
    top = np.quantile(history.state_logs[n // 2 :], 0.9)
    depths = np.maximum(top - history.proposal_logs, 0) / (2 + np.sqrt(d))
    rows = rng.permutation(np.flatnonzero(depths < _DEEPEST))[:_ROWS]
    if len(rows) < 20 + 5 * d:
        return None
    Z, weights = history.proposals[rows], (1 + np.square(depths[rows])) ** -2
    values = history.proposal_logs[rows] - top - log_base(Z)
    n_centres = min(_CANDIDATES, len(Z))
    chosen = rng.choice(len(Z), n_centres, replace=False, p=weights / weights.sum())
    fit = partial(ridge_fit, Z, values, weights, Z[chosen])
    middle = np.clip(previous.bandwidth if previous else 1.5 * np.sqrt(d), 0.2, 30)
    return min(map(fit, middle * np.array([0.7, 1, 1.4])), key=lambda s: s.error)
