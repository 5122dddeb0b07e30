"""A kernel exponential family fitted to the target's values at past proposals.

log p = log q0 + f, where f is a weighted kernel ridge regression on a few centres. q0
is a Student-t, so the gradient fades away from the history. Near the history, log q0 is
a quartic polynomial instead where that predicts held-out values better.

Four is the lowest degree that can bend a Gaussian into a ridge. Gaussian kernels
extrapolate a thin ridge only a little way, so a chain would creep into its tails.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq, solve_triangular
from scipy.linalg.lapack import dpstrf

from .._kernels import Kernel
from .._linalg import RidgePath
from .._runtime import jit
from ._chain import History

_MOST_TERMS, _ROWS_PER_TERM = 500, 2  # Up to eight dimensions.
_REACH = 3.0  # In radii of the data. Beyond it the polynomial is not used.

_ROWS, _CANDIDATES, _CENTRES = 4000, 1000, 700
_KERNELS_PER_PATH = 60_000  # Bounds a proposal's cost, at about a millisecond.
_FOLDS = 5  # The first of them is held out.
_ALPHAS = 10.0 ** np.arange(-13, 1)
_DEGREES, _SCALE = 8.0, 1.5
_DEEPEST = 20.0  # In units of the bulk's depth. Lower values say nothing about it.


class Quartic(NamedTuple):
    """Term t is ``coefficients[t]`` times the entries ``factors[t]`` of (z, 1)."""

    factors: np.ndarray
    coefficients: np.ndarray
    radius: float


NO_QUARTIC = Quartic(np.zeros((0, 4), dtype=np.int64), np.zeros(0), 0.0)


def monomials(Z: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the terms' values without their coefficients, of shape (rows, terms)."""
    padded = np.column_stack([Z, np.ones(len(Z))])
    return math.prod(
        (padded[:, f] for f in factors.T[1:]), start=padded[:, factors[:, 0]]
    )


def fit_quartic(
    Z: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> Quartic | None:
    """Return the weighted least-squares fit, or None if it has too many terms."""
    n, d = Z.shape
    if math.comb(d + 4, 4) > min(_MOST_TERMS, n / _ROWS_PER_TERM):
        return None
    factors = np.array([*combinations_with_replacement(range(d + 1), 4)], np.int64)
    roots = np.sqrt(weights)
    design = monomials(Z, factors) * roots[:, None]
    coefficients = lstsq(design, values * roots, lapack_driver="gelsy")[0]
    return Quartic(factors, coefficients, _REACH * np.linalg.norm(Z, axis=1).max())


@jit
def add_quartic_gradient(
    total: np.ndarray, multiple: float, z: np.ndarray, quartic: Quartic
) -> None:
    """Add `multiple` times the polynomial's gradient at `z` to `total`."""
    for t, factors in enumerate(quartic.factors):
        for k in range(4):
            if factors[k] < len(z):
                term = multiple * quartic.coefficients[t]
                for other in range(4):
                    if other != k and factors[other] < len(z):
                        term *= z[factors[other]]
                total[factors[k]] += term


def log_base(Z: np.ndarray) -> np.ndarray:
    squares = np.square(Z / _SCALE).sum(1)
    return -(_DEGREES + Z.shape[1]) / 2 * np.log1p(squares / _DEGREES)


@jit
def _add_gradient(
    total: np.ndarray,
    multiple: float,
    z: np.ndarray,
    centres: np.ndarray,
    coefficients: np.ndarray,
    precision: float,
    quartic: Quartic,
) -> None:
    """Add `multiple` times the gradient of log q0 + f at `z` to `total`."""
    d, square = len(z), 0.0
    for j in range(d):
        square += z[j] ** 2
    if square < quartic.radius**2:
        add_quartic_gradient(total, multiple, z, quartic)
    else:
        decay = (_DEGREES + d) / (_DEGREES * _SCALE**2 + square)
        for j in range(d):
            total[j] -= multiple * decay * z[j]
    for m in range(len(centres)):
        square = 0.0
        for j in range(d):
            square += (centres[m, j] - z[j]) ** 2
        term = (
            multiple * precision * coefficients[m] * math.exp(-precision / 2 * square)
        )
        for j in range(d):
            total[j] += term * (centres[m, j] - z[j])


@jit
def _leapfrog(
    position: np.ndarray,
    momentum: np.ndarray,
    step: float,
    n_steps: int,
    centres: np.ndarray,
    coefficients: np.ndarray,
    precision: float,
    quartic: Quartic,
) -> None:
    """Do `leapfrog` in place, compiled: a thin ridge needs hundreds of steps."""
    for _ in range(n_steps):
        for j in range(len(position)):
            position[j] += step / 2 * momentum[j]
        _add_gradient(
            momentum, step, position, centres, coefficients, precision, quartic
        )
        for j in range(len(position)):
            position[j] += step / 2 * momentum[j]


@dataclass(frozen=True)
class RegressionSurrogate:
    bandwidth: float
    centres: np.ndarray
    coefficients: np.ndarray
    error: float
    quartic: Quartic = NO_QUARTIC

    @property
    def _terms(self) -> tuple[np.ndarray, np.ndarray, float, Quartic]:
        return self.centres, self.coefficients, self.bandwidth**-2, self.quartic

    @property
    def most_steps(self) -> int:
        return _KERNELS_PER_PATH // len(self.centres)

    def gradient(self, z: np.ndarray) -> np.ndarray:
        total = np.zeros(len(z))
        _add_gradient(total, 1.0, z, *self._terms)
        return total

    def path(
        self, position: np.ndarray, momentum: np.ndarray, duration: float, step: float
    ) -> tuple[np.ndarray, np.ndarray]:
        n_steps = min(math.ceil(duration / step), self.most_steps)
        position, momentum = position.copy(), momentum.copy()
        _leapfrog(position, momentum, duration / n_steps, n_steps, *self._terms)
        return position, momentum


def ridge_fit(
    Z: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
    bandwidth: float,
) -> RegressionSurrogate:
    """Return the fit with the penalty that best predicts the first fifth of rows.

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
    held_out, rest = np.split(table, [len(Z) // _FOLDS])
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
    values = history.proposal_logs[rows] - top
    n_centres = min(_CANDIDATES, len(Z))
    chosen = rng.choice(len(Z), n_centres, replace=False, p=weights / weights.sum())
    fit = partial(ridge_fit, Z, values - log_base(Z), weights, Z[chosen])
    middle = np.clip(previous.bandwidth if previous else 1.5 * np.sqrt(d), 0.2, 30)
    best = min(map(fit, middle * np.array([0.7, 1, 1.4])), key=lambda s: s.error)
    seen = slice(len(Z) // _FOLDS, None)
    if quartic := fit_quartic(Z[seen], values[seen], weights[seen]):
        residuals = values - monomials(Z, quartic.factors) @ quartic.coefficients
        rival = ridge_fit(Z, residuals, weights, Z[chosen], best.bandwidth)
        # No fit can halve the error of a noisy target. There the simpler one wins.
        roots, alone = np.sqrt(weights[: seen.start]), residuals[: seen.start]
        if rival.error < best.error / 2 or np.abs(roots * alone).mean() < best.error:
            return replace(rival, quartic=quartic)
    return best
