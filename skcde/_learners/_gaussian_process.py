"""An average of exact Gaussian processes, each with a kernel learned on its own fold.

A kernel with hundreds of hyperparameters overfits them, and its leave-one-out errors
then look too small. So each fold learns a kernel without its held-out rows, and only
that kernel predicts them. Every process then conditions on all rows.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._linalg import inverse_and_log_det, solver
from .._persistence import saved
from .._runtime import parallel_map, row_blocks
from ._learned_kernel import Embedding, LearnedKernel, expected_squares, kernel_loss
from ._process_means import ProcessMeans
from ._rank_basis import N_RAMPS, RankBasis

Folds = list[tuple[np.ndarray, np.ndarray]]

# The kernel's start, steps and priors. Tuned on simulated and real small tables.
_BATCH = 280
_STRETCHES, _VARIANCES = (0.8, 0.3, 0.2), (1, 0.1, 0.1, 0.1)
_LEARNING_RATE = 0.12
_CURVE, _MAX_CURVED, _ROWS_FOR_CURVES = 0.035, 64, 60
_LOCAL_SHARES = 0.9, 0.6  # Without a projection, and with one.
_WHITENING_FLOOR = 0.02
_DEGREES = 5.0  # Of the Student-t noise.
_LOG_PRECISION = 0.1
_PROJECTION_PRECISION, _NOISE_PRECISION = 2.0, 4.0  # Both per column.
_PROJECTION_LASSO = 8.0
_FEW_ROWS = 250  # With fewer, the priors tighten.

_MAX_ROWS = 4000  # That one process conditions on.
_MAX_ROWS_FOR_ALL_VARIANCES = 1000  # Beyond this, one process's variance serves all.


def _initial_kernel(
    terms: np.ndarray, rank: int, rng: np.random.Generator
) -> LearnedKernel:
    d, some = len(terms), terms[:, :_BATCH, 0]
    curved = np.flatnonzero((np.diff(np.sort(some)) > 0).sum(1) > 1)
    if len(curved) > _MAX_CURVED or some.shape[1] < _ROWS_FOR_CURVES:
        curved = curved[:0]
    arrays = (
        np.tile([1.5, 1.0] + [np.log(6 / N_RAMPS)] * N_RAMPS, (d, 1)),
        np.log(np.outer(_STRETCHES, np.full(d, d**-0.5))),
        rng.normal(0, 0.1 / np.sqrt(d), (d, min(rank, d))),
        np.log(_VARIANCES),
        np.zeros(d),
        np.full(len(curved), np.log(_CURVE * d**-0.5)),
    )
    parts: list[Any] = [array.astype(np.float32) for array in arrays]
    return LearnedKernel(*[*parts, curved])


def _whitening(terms: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that decorrelates the columns."""
    Z = terms[:, :_MAX_ROWS, :2].mean(2)
    variances, axes = np.linalg.eigh(Z @ Z.T / Z.shape[1])
    return axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR) @ axes.T


def _unwhitened(kernel: LearnedKernel, whitening: np.ndarray | None) -> LearnedKernel:
    """Return the kernel, or a gradient, with every other direction mapped.

    Those are learned in decorrelated columns, where a small difference between two is
    as easily found as a column.
    """
    if whitening is None:
        return kernel
    projection = kernel.projection.copy()
    projection[:, 1::2] = whitening @ projection[:, 1::2]
    return replace(kernel, projection=projection)


def _prior_gradient(
    kernel: LearnedKernel, start: LearnedKernel, n_rows: int
) -> list[np.ndarray]:
    """Return that of the negative log prior, which favours `start` and sparsity."""
    A, stretches = kernel.projection, kernel.log_stretches
    lengths = np.sqrt(np.square(A).sum(1, keepdims=True) + 1e-4)
    assert kernel.log_curves is not None
    stiff = max(1, _FEW_ROWS / n_rows) ** 0.5
    return [
        stiff * (kernel.blend_logits - start.blend_logits),
        np.exp(stretches) / stiff
        + stiff * _LOG_PRECISION * (stretches - start.log_stretches),
        A * (_PROJECTION_PRECISION * len(A) + _PROJECTION_LASSO / lengths),
        stiff * _LOG_PRECISION * (kernel.log_variances - start.log_variances),
        stiff * _NOISE_PRECISION * len(A) * kernel.noise_slopes,
        stiff * np.exp(kernel.log_curves) * N_RAMPS / 2
        + stiff * _LOG_PRECISION * (kernel.log_curves - start.log_curves),
    ]


def _student_factors(noise_ratios: np.ndarray) -> np.ndarray:
    """Return the factors on the noise variances that make the noise Student-t."""
    return (_DEGREES + noise_ratios) / (_DEGREES + 1)


@dataclass(frozen=True)
class _ProcessRows:
    """Training rows in single precision, with `terms` (columns, rows, terms)."""

    terms: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    def __getitem__(self, rows: np.ndarray) -> "_ProcessRows":
        groups = None if self.groups is None else self.groups[rows]
        return _ProcessRows(
            self.terms[:, rows], self.Y[rows], self.weights[rows], groups
        )


def _learn_kernel(
    data: _ProcessRows,
    rank: int,
    n_steps: int,
    rng: np.random.Generator,
    local_share: float = 0.0,
) -> LearnedKernel:
    """Minimise the loss of batches of rows, by Adam with a short memory."""
    d, n, _ = data.terms.shape
    start = _initial_kernel(data.terms, rank, rng)
    free, whitening = deepcopy(start), _whitening(data.terms) if rank else None
    values = free.parameters
    means, squares = ([np.zeros_like(value) for value in values] for _ in range(2))
    narrow = min(1, 8 / d) ** 0.5
    rates = _LEARNING_RATE * np.array([1.5, 1, 0.25 * narrow, 1.5, 0.4 * narrow, 1])
    factors = np.ones(n, np.float32)
    for step in range(1, n_steps + 1):
        rows, kernel = rng.permutation(n), _unwhitened(free, whitening)
        if n > 1.5 * _BATCH and step > n_steps / 3:
            # Neighbours show the fine structure that a random batch is too thin for.
            rows = rows[:_MAX_ROWS]
            U = kernel.embed(data.terms[:, rows]).U
            rows = rows[np.square(U - U[0]).sum(1).argsort(kind="stable")]
        rows = rows[:_BATCH]
        batch = data[rows]
        noise = factors[rows] / batch.weights
        _, gradient, ratios = kernel_loss(
            kernel, batch.terms, batch.Y, noise, batch.groups, local_share
        )
        factors[rows] = _student_factors(ratios * batch.weights)
        decay = min(1, 2.5 * (1 - (step - 1) / n_steps))
        by_prior = _prior_gradient(free, start, n)
        for j, by_rows in enumerate(_unwhitened(gradient, whitening).parameters):
            slope = by_rows * (n / len(rows)) + by_prior[j]
            means[j] += 0.3 * (slope - means[j])
            squares[j] += 0.1 * (np.square(slope) - squares[j])
            spread = np.sqrt(squares[j] / (1 - 0.9**step)) + 1e-6
            values[j] -= decay * rates[j] / (1 - 0.7**step) * means[j] / spread
    return _unwhitened(free, whitening)


def _covariance(kernel: LearnedKernel, rows: Embedding) -> np.ndarray:
    """Return the kernel matrix, with temporary arrays of a few rows only."""
    K = np.empty((len(rows.Z),) * 2, rows.Z.dtype)
    for block in row_blocks(len(K), 8 * len(K)):
        K[block] = kernel(Embedding(*(part[block] for part in rows)), rows)
    np.fill_diagonal(K, kernel.prior_variance(rows))
    return K


@saved("GaussianProcess")
@dataclass(frozen=True)
class GaussianProcess:
    """A process given the training `rows`, with their `noise` and weights `dual`."""

    kernel: LearnedKernel
    rows: np.ndarray
    noise: np.ndarray
    dual: np.ndarray
    unexplained: float = 0.0  # The variance of f, over that given the nearest row.


def _conditioned(
    kernel: LearnedKernel, data: _ProcessRows, rows: np.ndarray, invert: bool = True
) -> tuple[GaussianProcess, np.ndarray]:
    """Return the process given `rows`, and if asked their covariance's inverse."""
    data = data[rows]
    embedded = kernel.embed(data.terms)
    K, noise = _covariance(kernel, embedded), kernel.noise(embedded) / data.weights
    for block in np.array_split(np.arange(len(K)), 1 + len(K) // 1000):
        groups = None if data.groups is None else data.groups[block]
        part = kernel.add_noise(K[np.ix_(block, block)], noise[block], groups)
        inverse = inverse_and_log_det(part)[0]
        dual = inverse @ data.Y[block]
        squares = expected_squares(noise[block], dual, inverse.diagonal())
        noise[block] *= _student_factors(squares / noise[block])
    kernel.add_noise(K, noise, data.groups)
    inverse = inverse_and_log_det(K)[0] if invert else np.empty((0, 0))
    solve = inverse.dot if invert else solver(K)
    dual, blocks = solve(data.Y), row_blocks(len(K), 8 * len(K))
    fitted = np.vstack([K[block] @ dual.astype(float) for block in blocks])
    dual += solve((data.Y - fitted).astype(np.float32))
    return GaussianProcess(kernel, rows.astype(np.int32), noise, dual), inverse


def _predictions(
    process: GaussianProcess,
    known: Embedding,
    inverse: np.ndarray | None,
    terms: np.ndarray,
) -> np.ndarray:
    """Return columns of means, the noise, and with `inverse` the variance of f."""
    kernel = process.kernel
    out = np.full((terms.shape[1], process.dual.shape[1] + 2), np.nan)
    for block in row_blocks(terms.shape[1], 8 * len(process.rows)):
        new = kernel.embed(terms[:, block])
        K = kernel(new, known)
        out[block, :-2], out[block, -2] = K @ process.dual, kernel.noise(new)
        if inverse is not None:
            explained = np.einsum("ij,ij->i", K @ inverse, K)
            out[block, -1] = np.maximum(kernel.prior_variance(new) - explained, 0)
    return out


def _means_of(processes: Sequence[GaussianProcess], terms: np.ndarray) -> ProcessMeans:
    return ProcessMeans(
        [(p.kernel, terms[:, p.rows], p.dual, p.unexplained) for p in processes]
    )


@saved("ProcessEnsemble")
@dataclass(frozen=True)
class ProcessEnsemble:
    """Processes of (Y - `center`) / `spread` on the training rows `X`.

    The function's own variance costs ten times as much as its mean. So unless it
    `has_variance`, that is estimated from the nearest training row.
    """

    basis: RankBasis
    X: np.ndarray
    groups: np.ndarray | None
    processes: tuple[GaussianProcess, ...]
    center: np.ndarray
    spread: float
    has_variance: bool = True

    @cached_property
    def _means(self) -> ProcessMeans:
        return _means_of(self.processes, self.basis(self.X.astype(float)))

    @cached_property
    def _posteriors(self) -> list[tuple[Embedding, np.ndarray | None]]:
        """Each process's rows, and their inverse covariance in double precision."""
        terms = self.basis(self.X.astype(float))
        posteriors: list[tuple[Embedding, np.ndarray | None]] = []
        for process in self.processes:
            known, inverse = process.kernel.embed(terms[:, process.rows]), None
            if not posteriors or len(self.X) <= _MAX_ROWS_FOR_ALL_VARIANCES:
                groups = None if self.groups is None else self.groups[process.rows]
                K = _covariance(process.kernel, known)
                process.kernel.add_noise(K, process.noise, groups)
                inverse = inverse_and_log_det(K)[0]
            posteriors.append((known, inverse))
        return posteriors

    def summary(self, predictions: np.ndarray) -> np.ndarray:
        """Return the means and the log scale, from `_predictions`."""
        means = self.center + self.spread * predictions[:, :-2]
        log_scale = np.log(self.spread * np.sqrt(predictions[:, -2:].sum(1)))
        return np.column_stack([means, log_scale])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the means of Y and their log scale, shape (rows, outputs + 1)."""
        return self.of_terms(self.basis(X))

    def of_terms(self, terms: np.ndarray) -> np.ndarray:
        if not self.has_variance:
            return self.summary(self._means(terms))
        each = [
            _predictions(process, *posterior, terms)
            for process, posterior in zip(self.processes, self._posteriors, strict=True)
        ]
        return self.summary(np.nanmean(each, axis=0))


def fit_processes(
    X: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    folds: Folds,
    *,
    independent: bool,
    rank: int,
    n_steps: int,
    seed: int,
    has_variance: bool = True,
) -> tuple[ProcessEnsemble, np.ndarray]:
    """Return the ensemble for `Y` (rows, outputs), and its out-of-fold predictions.

    A row that no fold holds out gets NaN. If the rows are `independent`, a held-out row
    is predicted from all others; if not, from its fold's training rows. `rank` is that
    of the kernel's projection.
    """
    (n, k), center = Y.shape, np.average(Y, axis=0, weights=weights)
    spread = np.average(np.square(Y - center).mean(1), weights=weights) ** 0.5 or 1.0
    X = X.astype(np.float32).astype(float)  # As it is stored.
    basis = RankBasis.of(X, weights)
    arrays = basis(X), (Y - center) / spread, (weights / weights.mean()).clip(1e-3)
    terms, standard, relative = (array.astype(np.float32) for array in arrays)
    data = _ProcessRows(terms, standard, relative, groups)

    # A row's own group would predict it, and few rows' errors are soon overfitted.
    local_share = _LOCAL_SHARES[rank > 0] * (groups is None and n >= _FEW_ROWS)

    def fit(index: int) -> tuple[GaussianProcess, np.ndarray]:
        (train, test), rng = folds[index], np.random.default_rng([seed, index])
        kernel = _learn_kernel(data[train], rank, n_steps, rng, local_share)
        own = np.sort(rng.permutation(train)[:_MAX_ROWS])
        rows = own if len(own) == _MAX_ROWS else np.sort(rng.permutation(n)[:_MAX_ROWS])
        is_known = np.isin(test, rows) & independent
        invert = has_variance or bool(is_known.any())
        process, inverse = given = _conditioned(kernel, data, rows, invert)
        if not independent and rows is not own:
            given = _conditioned(kernel, data, own, has_variance)
        held_out, unknown = np.zeros((len(test), k + 2)), terms[:, test[~is_known]]
        if has_variance:
            known = kernel.embed(terms[:, given[0].rows])
            held_out[~is_known] = _predictions(given[0], known, given[1], unknown)
        else:
            held_out[~is_known] = _means_of(given[:1], terms)(unknown)
        at = np.searchsorted(rows, test[is_known])
        variance = 1 / inverse.diagonal()[at]  # Of y, leaving its own row out.
        means = standard[rows[at]] - process.dual[at] * variance[:, None]
        noise = kernel.noise(kernel.embed(terms[:, rows[at]]))
        of_f = np.maximum(variance - process.noise[at], 0)
        if len(at) and not has_variance:
            unit = _means_of([replace(process, unexplained=1.0)], terms)
            nearest = unit(terms[:, rows[at]], at)[:, -1]
            process = replace(process, unexplained=of_f.sum() / nearest.sum())
            of_f = process.unexplained * nearest
            held_out[~is_known] = _means_of([process], terms)(unknown)
        held_out[is_known] = np.column_stack([means, noise, of_f])
        return process, held_out

    processes, held_out = zip(*parallel_map(fit, range(len(folds))), strict=True)
    tests, out = np.hstack([test for _, test in folds]), np.zeros((n, k + 2))
    np.add.at(out, tests, np.vstack(held_out))
    counts = np.bincount(tests, minlength=n)
    out /= np.where(counts, counts, np.nan)[:, None]
    ensemble = ProcessEnsemble(
        basis, X.astype(np.float32), groups, processes, center, spread, has_variance
    )
    return ensemble, ensemble.summary(out)


def leave_one_out_errors(
    X: np.ndarray, y: np.ndarray, targets: np.ndarray, n_steps: int
) -> np.ndarray:
    """Return the errors for `targets` (rows, k) under one kernel, learned for `y`.

    This is a quick way to compare transforms of a standardised y on a few hundred rows.
    """
    ones = np.ones(len(y), np.float32)
    terms = RankBasis.of(X, ones)(X).astype(np.float32)
    data = _ProcessRows(terms, y.astype(np.float32)[:, None], ones, None)
    kernel = _learn_kernel(data, 0, n_steps, np.random.default_rng(0))
    inverse = _conditioned(kernel, data, np.arange(len(y)))[1]
    return inverse @ (targets - targets.mean(0)) / inverse.diagonal()[:, None]
