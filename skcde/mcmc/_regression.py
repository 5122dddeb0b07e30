"""A kernel exponential family fitted to the target's values at past proposals.

log q = log q0 + f within a ball round the history. q0 is a fitted `BaseMeasure`, and f
is a kernel ridge regression of what it leaves, kept if that predicts held-out values.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from .._kernels import Kernel
from .._linalg import RidgePath
from .._runtime import jit
from ._base_fitting import (
    DEEPEST,
    LEAST_NOISE,
    depth_scale,
    squashed_errors,
    squashing_slopes,
)
from ._base_measure import BaseMeasure, log_base, workspace

_CANDIDATES, _CENTRES = 600, 300  # These bound the cost of a fit.
_FOLDS = 5  # The first of them is held out.
_ALPHAS = 10.0 ** np.arange(-7, 2)
_BANDWIDTHS = 0.15, 2.0  # Their range, in units of sqrt(dimensions).
_WORTHWHILE = 0.95  # The share of the held-out error that the kernels must get under.


class KernelExpansion(NamedTuple):
    """A weighted sum of Gaussian kernels."""

    centres: np.ndarray
    coefficients: np.ndarray
    bandwidth: float


class Surrogate(NamedTuple):
    """`error` is the mean size of the `squashed_errors`, in nats."""

    base: BaseMeasure
    kernels: KernelExpansion
    radius: float
    error: float

    def __call__(self, z: np.ndarray) -> float:
        return _log_density(
            z, self.base, self.kernels, np.empty(len(z)), workspace(self.base)
        )

    def gradient(self, z: np.ndarray) -> np.ndarray:
        gradient = np.empty(len(z))
        _log_density(z, self.base, self.kernels, gradient, workspace(self.base))
        return gradient


@jit
def _log_density(
    z: np.ndarray,
    base: BaseMeasure,
    kernels: KernelExpansion,
    gradient: np.ndarray,
    work: np.ndarray,
) -> float:
    """Return log q0 + f at `z`, and write its `gradient`."""
    value = log_base(z, base, gradient, work)
    centres, coefficients, bandwidth = kernels
    precision = 1 / bandwidth**2
    for m in range(len(centres)):
        square = 0.0
        for j in range(len(z)):
            square += (centres[m, j] - z[j]) ** 2
        term = coefficients[m] * math.exp(-precision / 2 * square)
        value += term
        for j in range(len(z)):
            gradient[j] += precision * term * (centres[m, j] - z[j])
    return value


@jit
def hamiltonian_chain(
    z: np.ndarray,
    surrogate: Surrogate,
    temperature: float,
    momenta: np.ndarray,
    steps: np.ndarray,
    n_steps: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Return the end of HMC on q^(1 / temperature), and the drop in its log density.

    The arrays have an entry for each path, and `thresholds` are standard exponential.
    """
    base, kernels, radius, _ = surrogate
    gradient, work = np.empty(len(z)), workspace(base)
    first = value = _log_density(z, base, kernels, gradient, work) / temperature
    for path, step in enumerate(steps):
        end, momentum = z.copy(), momenta[path].copy()
        for _ in range(n_steps[path]):
            for j in range(len(z)):
                end[j] += step / 2 * momentum[j]
            _log_density(end, base, kernels, gradient, work)
            for j in range(len(z)):
                momentum[j] += step * gradient[j] / temperature
                end[j] += step / 2 * momentum[j]
        reached = _log_density(end, base, kernels, gradient, work) / temperature
        kinetic = (np.sum(momentum**2) - np.sum(momenta[path] ** 2)) / 2
        if np.sum(end**2) < radius**2 and reached - value - kinetic > -thresholds[path]:
            z, value = end, reached
    return z, first - value


def ridge_fit(
    Z: np.ndarray, values: np.ndarray, weights: np.ndarray, bandwidth: float
) -> tuple[KernelExpansion, float]:
    """Return the fit that best predicts the first fifth of rows, and its error there.

    Errors are multiplied by `weights`. A pivoted Cholesky factor picks centres that
    cover the last rows, and makes the features orthonormal.
    """
    kernel, candidates = Kernel("gaussian", np.array(bandwidth)), Z[-_CANDIDATES:]
    factor, order, rank, _ = dpstrf(kernel(candidates, candidates).T, 1e-8, lower=1)
    rank = min(rank, _CENTRES)
    centres, factor = candidates[order[:rank] - 1], factor[:rank, :rank]
    features = solve_triangular(factor, kernel(Z, centres).T, lower=True).T
    table = np.column_stack([features, values]) * weights[:, None]
    held_out, rest = np.split(table, [len(Z) // _FOLDS])
    sums = rest.T @ rest
    path = RidgePath(sums[:-1, :-1]).solve(sums[-1, :-1], _ALPHAS)
    errors = np.abs(held_out[:, :-1] @ path - held_out[:, -1:]).mean(0)
    sums += held_out.T @ held_out
    solution = RidgePath(sums[:-1, :-1]).solve(sums[-1, :-1], _ALPHAS[errors.argmin()])
    coefficients = solve_triangular(factor, solution, lower=True, trans="T")
    return KernelExpansion(centres, coefficients, bandwidth), float(errors.min())


def fit_kernels(
    base: BaseMeasure,
    Z: np.ndarray,
    values: np.ndarray,
    bandwidth: float,
    rng: np.random.Generator,
) -> tuple[KernelExpansion, float]:
    """Return f, which is empty unless it earns its cost, and the held-out error.

    It tries `bandwidth` against a random one. The rows must be in random order.
    """
    d = Z.shape[1]
    errors, weights = squashed_errors(values, base(Z), d), squashing_slopes(values, d)
    useful = values > -DEEPEST * depth_scale(d)
    Z, errors, weights = Z[useful], errors[useful], weights[useful]
    kernels = KernelExpansion(np.empty((0, d)), np.empty(0), bandwidth)
    error = float(np.abs(errors * weights)[: len(Z) // _FOLDS].mean())
    if error > LEAST_NOISE:
        other = math.sqrt(d) * math.exp(rng.uniform(*np.log(_BANDWIDTHS)))
        fits = [
            ridge_fit(Z, errors / weights, weights**2, b) for b in (bandwidth, other)
        ]
        best = min(fits, key=lambda fit: fit[1])
        if best[1] < _WORTHWHILE * error:
            kernels, error = best
    return kernels, error
