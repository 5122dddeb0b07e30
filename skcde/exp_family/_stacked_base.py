"""A base measure of Student-t mixtures, stacked by held-out likelihood.

Mixtures of several sizes are fitted to each fold, and weighted as in Smyth and Wolpert
(1999). A fold's measure has not seen its held-out rows, so it can judge a kernel too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .._data import Folds, median_gap, robust_scale
from .._linalg import log_sum_exp
from ..base import effective_rows, robust_mean
from ..distributions import BaseMeasure
from ._base_measure import student_measure

#: The total held-out log-likelihood that the best of many fits gains by chance.
CHANCE_GAIN = 2.5
_SIZES, _ROWS_PER_COMPONENT = (1, 2, 4, 8, 16, 32, 64), 4
_EM_STEPS, _EM_DEGREES, _EM_PRIOR_ROWS = 10, 8.0, 1.5
# Held-out rows choose: the prior rows that draw a component's covariance to the pooled
# one, and the diagonal's share in it; then the degrees of freedom, and a factor on it.
_SHRINKAGES = list(product([1.0, 5.0, 1e4], [0.0, 0.05, 0.3, 1.0]))
_TAILS = list(product([4.0, 10.0, 30.0, 1000.0], [0.7, 0.85, 1.0, 1.2, 1.5]))


class _Moments(NamedTuple):
    """Each component's weighted rows, mean and scatter; and the least variances."""

    counts: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    floor: np.ndarray

    def roots(self, prior_rows: float, diagonal: float) -> np.ndarray:
        """Return the Cholesky factors of the shrunken covariances."""
        spare = np.maximum(self.counts - 1, 0)
        pooled = self.scatters.sum(0) / max(spare.sum(), 1)
        shapes = self.scatters + prior_rows * pooled
        shapes /= (spare + prior_rows)[:, None, None]
        shapes *= 1 - diagonal + (diagonal + 1e-9) * np.eye(len(pooled))
        return np.linalg.cholesky(shapes + np.diag(self.floor))

    def placed(self, roots: np.ndarray, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the squared distances (k, rows), and log weights over volumes."""
        white = np.linalg.inv(roots) @ (Z.T - self.means[:, :, None])
        volumes = np.log(np.einsum("kii->ki", roots)).sum(1)
        logs = np.log(self.counts / self.counts.sum()) - volumes
        return np.einsum("kdn,kdn->kn", white, white), logs[:, None]


def _student_logs(
    squares: np.ndarray, logs: np.ndarray, d: int, degrees: float, factor: float = 1.0
) -> np.ndarray:
    constant = gammaln((degrees + d) / 2) - gammaln(degrees / 2)
    constant -= d / 2 * np.log(degrees * factor * np.pi)
    return logs + constant - (degrees + d) / 2 * np.log1p(squares / (degrees * factor))


def _clusters(Z: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return memberships (size, rows) by k-means. The rows are in random order.

    Columns are half whitened, so that thin directions count but noise does not rule.
    """
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(Z.T, aweights=weights, ddof=0)))
    Z, rng = Z @ axes * values.clip(1e-8) ** -0.25, np.random.RandomState(size)
    norms, chosen = np.vecdot(Z, Z), [0]
    gaps = np.square(Z - Z[0]).sum(1)
    for draws in rng.random((size - 1, 3)):  # Greedy k-means++
        totals = np.cumsum(gaps * weights)
        some = np.searchsorted(totals, draws * totals[-1])
        trials = (norms[some, None] + norms - 2 * Z[some] @ Z.T).clip(0, gaps)
        best = np.argmin(trials @ weights)
        gaps, chosen = trials[best], [*chosen, some[best]]
    centres = Z[chosen]
    for _ in range(3):
        labels = (np.vecdot(centres, centres) - 2 * Z @ centres.T).argmin(1)
        masses = (labels == np.arange(size)[:, None]) * weights
        centres = masses @ Z / (masses.sum(1, keepdims=True) + 1e-9)
    return masses


def _student_mixture(
    Z: np.ndarray, weights: np.ndarray, size: int, floor: np.ndarray
) -> _Moments:
    """Return the moments after a few steps of EM (Peel and McLachlan 2000)."""
    d, masses = Z.shape[1], _clusters(Z, weights, size)
    scaled = masses  # Times each row's expected precision.
    for step in range(_EM_STEPS + 1):
        means = scaled @ Z / (scaled.sum(1, keepdims=True) + 1e-9)
        offsets = Z.T - means[:, :, None]
        scatters = offsets * scaled[:, None] @ offsets.mT
        moments = _Moments(masses.sum(1) + 1e-9, means, scatters, floor)
        if step < _EM_STEPS:
            squares, logs = moments.placed(moments.roots(_EM_PRIOR_ROWS, 0.0), Z)
            logs = _student_logs(squares, logs, d, _EM_DEGREES)
            masses = np.exp(np.maximum(logs - logs.max(0), -100))
            masses *= weights / masses.sum(0)
            scaled = masses * (_EM_DEGREES + d) / (_EM_DEGREES + squares)
    return moments


def _joined(measures: Sequence[BaseMeasure], shares: np.ndarray) -> BaseMeasure:
    """Return the mixture of those `measures` that have a share."""
    parts = [
        (share * each.weights, each.means, each.roots, each.degrees)
        for each, share in zip(measures, shares, strict=True)
        if share
    ]
    return BaseMeasure(*map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[arg-type]


def bagged(measures: Sequence[BaseMeasure]) -> BaseMeasure:
    """Return the mean of the folds' measures, with their broad component once."""
    whole = _joined(measures, np.full(len(measures), 1 / len(measures)))
    ends = np.cumsum([len(each.weights) for each in measures]) - 1
    weights = whole.weights.copy()
    weights[-1] *= len(measures)
    arrays = weights, whole.means, whole.roots, whole.degrees
    return BaseMeasure(*(np.delete(a, ends[:-1], axis=0) for a in arrays))  # type: ignore[arg-type]


@dataclass(frozen=True)
class FoldMeasures:
    """A measure for each fold, and their log densities at the held-out rows in turn."""

    measures: list[BaseMeasure]
    logs: np.ndarray


def _of_size(
    Z: np.ndarray, weights: np.ndarray, folds: Folds, size: int, floor: np.ndarray
) -> FoldMeasures:
    d, held = Z.shape[1], np.hstack([weights[b] for _, b in folds])
    fits = [_student_mixture(Z[a], weights[a], size, floor) for a, _ in folds]

    def placed(shrinkage: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        each = [
            np.broadcast_arrays(*fit.placed(fit.roots(*shrinkage), Z[b]))
            for fit, (_, b) in zip(fits, folds, strict=True)
        ]
        squares, logs = map(np.hstack, zip(*each, strict=True))
        return squares, logs

    def logs_of(places: tuple[np.ndarray, np.ndarray], *tails: float) -> np.ndarray:
        return log_sum_exp(_student_logs(*places, d, *tails).T)

    options = [
        s for s in _SHRINKAGES if (size > 1 or s[0] == 1) and (d > 1 or s[1] == 0)
    ]
    shrinkage = max(
        options, key=lambda s: robust_mean(logs_of(placed(s), _EM_DEGREES), held)
    )
    places = placed(shrinkage)
    degrees, factor = max(_TAILS, key=lambda t: robust_mean(logs_of(places, *t), held))
    measures = [
        BaseMeasure(
            fit.counts / fit.counts.sum(),
            fit.means,
            np.sqrt(factor) * fit.roots(*shrinkage),
            np.full(size, degrees),
        )
        for fit in fits
    ]
    return FoldMeasures(measures, logs_of(places, degrees, factor))


def _stacked(logs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the shares of the columns of `logs` by EM, and their total likelihood."""
    top = logs.max(1)
    heights, shares = np.exp((logs - top[:, None]).clip(-300)), np.ones(logs.shape[1])
    for _ in range(60):
        shares *= weights / (heights @ shares) @ heights / weights.sum()
    total = robust_mean(np.log(heights @ shares) + top, weights)
    return shares, float(total) * effective_rows(weights)


def stacked_base(Z: np.ndarray, weights: np.ndarray, folds: Folds) -> FoldMeasures:
    """Return the stack of those sizes that gain more than chance would.

    A size that gains nothing would only roughen the gradient, and a larger one more so.
    Each measure's last component is a broad Student-t, which weighs one row.
    """
    held, first = np.hstack([weights[b] for _, b in folds]), folds[0][0]
    floor = np.square(np.maximum(median_gap(Z), 1e-3 * robust_scale(Z[first])))
    members: list[FoldMeasures] = []
    totals: list[float] = []

    def stack(some: Sequence[FoldMeasures]) -> tuple[np.ndarray, float]:
        return _stacked(np.column_stack([each.logs for each in some]), held)

    for size in _SIZES:
        is_stalled = len(totals) > 3 and totals[-1] < totals[-4] + CHANCE_GAIN
        too_many = _ROWS_PER_COMPONENT * size > min(len(a) for a, _ in folds)
        if members and (is_stalled or too_many):
            break
        members.append(_of_size(Z, weights, folds, size, floor))
        totals.append(stack(members)[1])
    for member in members[::-1]:
        others = [each for each in members if each is not member]
        price = CHANCE_GAIN * np.log2(2 * len(member.measures[0].weights))
        if others and stack(others)[1] > stack(members)[1] - price:
            members = others
    broad, share = student_measure(Z, weights), 1 / (effective_rows(weights) + 1)
    logs = broad.logpdf(Z[np.hstack([b for _, b in folds])])
    shares = np.append((1 - share) * stack(members)[0], share)
    members.append(replace(members[0], measures=[broad] * len(folds), logs=logs))
    each_fold = zip(*(each.measures for each in members), strict=True)
    table = np.column_stack([each.logs for each in members])
    return FoldMeasures(
        [_joined(measures, shares) for measures in each_fold],
        log_sum_exp(table + np.log(shares + 1e-300)),
    )
