"""Choose the scale on which y is modelled, by the likelihood of rows left out.

The candidates are y's own scale, shifted logarithms and their mirror images, and for a
y on steps its normal scores, under which a heap is a wide step (Hoff 2007). A y
that is nearly a sum of columns or of their logs, or a product of their powers, gets the
scale on which that law is a line.
"""

from dataclasses import replace

import numpy as np
from scipy.special import digamma, ndtr, ndtri, stdtr
from scipy.stats import rankdata
from scipy.stats import t as student

from .._data import (
    Logarithms,
    Outcome,
    Responses,
    bulk_units,
    rounded,
    tally,
    winsorized,
)
from .._learners import leave_one_out_errors
from .._members import fit_line
from ..distributions import LogWarp, ScoreWarp, Steps, Units

_SHIFTS = (0.03, 0.1, 0.3, 1.0, 3.0)  # From y's extreme to the logarithm's pole.
_MIN_GAIN = 0.02  # Nats per row. Tuned on tables of 750 rows.
_SHAPE_PRICE = 0.1  # The same, for errors of any shape over Student-t ones.
_DEGREES = 8.0
_N_KNOTS = 100
_LINE_PRICE = 0.1  # Nats per row, by which a line must beat all warps of y's bulk.

Warp = Units | LogWarp | ScoreWarp


def _logarithms(y: np.ndarray, bulk: np.ndarray, unit: float) -> list[LogWarp]:
    """Return logarithms that go on as lines beyond the range of `y`, less outliers."""
    warps = []
    for sign, end in (1.0, bulk.min()), (-1.0, bulk.max()):
        sizes = sign * (y - end)
        reach = min(sizes.max(), 4 * np.ptp(bulk))
        # For a y that spans decades.
        near = np.quantile(sizes[sizes > 1e-7 * unit], 0.05)
        shifts = [
            *np.multiply(_SHIFTS, unit),
            *[near] * bool(near < _SHIFTS[0] * unit / 2),
        ]
        plain = Units.identity(1)
        warps += [LogWarp(sign, end - sign * s, s, s + reach, plain) for s in shifts]
    return warps


def _score_warp(
    y: np.ndarray, weights: np.ndarray, steps: Steps, least: int = 2
) -> ScoreWarp:
    """Return the map from y to its normal score.

    A value of at `least` so many rows gets a range of scores as wide as its frequency.
    The others are smoothed, so that no rare value is copied.
    """
    values, counts = tally(y, np.ones(len(y)))
    masses, half = tally(y, weights)[1] / weights.sum(), steps.size / 2
    is_heap = counts >= least
    heaps, others = values[is_heap], values[~is_heap]
    every = max(len(others) // _N_KNOTS, 4)
    ends = [values[0] - half, values[-1] + half]
    smooth = np.unique(np.r_[ends, others[every::every] - half])
    below = np.append(0, np.cumsum(masses[~is_heap]))[np.searchsorted(others, smooth)]
    knots = (
        np.unique(steps.nearest(np.r_[smooth, heaps - half, heaps + half] + half))
        - half
    )
    levels = np.interp(knots, smooth, below)
    levels += np.append(0, np.cumsum(masses[is_heap]))[np.searchsorted(heaps, knots)]
    # One row's worth is spread evenly, so that every step has some mass.
    even = 0.25 + 0.5 * (knots - knots[0]) / np.ptp(knots)
    return ScoreWarp(knots, ndtri((levels * len(y) + even) / (len(y) + 1)))


def _likeliest_scores(
    y: np.ndarray, weights: np.ndarray, steps: Steps
) -> tuple[ScoreWarp, float]:
    """Return the normal scores whose heaps held-out rows confirm, and their optimism.

    That is the nats per row that they gain by having seen the rows.
    """
    folds, everything = np.arange(len(y)) % 5, np.ones(len(y), bool)

    def logs(least: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        warp = _score_warp(y[train], weights[train], steps, least)
        ends = warp.standardise(y[test, None] + steps.size * np.r_[-0.5, 0.5])
        return np.log(np.ptp(ndtr(ends), axis=1) + 1e-12)

    held_out = {
        least: np.hstack([logs(least, folds != k, folds == k) for k in range(5)]).mean()
        for least in (2, 3, 5, 9, 17, 33)
    }
    least = max(held_out, key=lambda least: round(held_out[least], 3))
    optimism = logs(least, everything, everything).mean() - held_out[least]
    return _score_warp(y, weights, steps, least), optimism


def _entropies(errors: np.ndarray) -> np.ndarray:
    """Return each column's entropy, from its m-spacings (Vasicek 1976)."""
    ordered, n, m = np.sort(errors, axis=0), len(errors), 3
    spacings = ordered[m:] - ordered[:-m]
    if not spacings.all():
        return np.full(errors.shape[1], np.inf)
    return np.log(spacings).mean(0) + digamma(n + 1) - digamma(m) + 3 * m / n


def _log_likelihoods(errors: np.ndarray, widths: np.ndarray | None) -> np.ndarray:
    """Return each column's mean under Student-t laws, as densities of its intervals.

    Errors of another shape, such as two modes, are no reason for a warp.
    """
    scales = 1.1 * np.abs(errors).mean(0) + 1e-12
    z, peak = errors / scales, student.pdf(0, _DEGREES)
    logs = -np.log(scales) - (_DEGREES + 1) / 2 * np.log1p(np.square(z) / _DEGREES)
    logs += np.log(peak)
    if widths is not None:
        half = widths / scales / 2
        masses = stdtr(_DEGREES, half - np.abs(z)) - stdtr(_DEGREES, -half - np.abs(z))
        logs = np.where(half > 0.01, np.log(masses / widths + 1e-300), logs)
        errors = errors + widths * np.random.RandomState(0).uniform(
            -0.5, 0.5, (len(z), 1)
        )
    # An entropy is a noisy estimate, and a warp must beat y's own scale by more.
    doubts = (np.arange(z.shape[1]) > 0) / np.sqrt(len(z))
    return np.maximum(logs.mean(0), -_entropies(errors) - _SHAPE_PRICE - doubts)


def _line_errors(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the leave-one-out errors of least squares, on X if it is not too wide."""
    design = np.column_stack(
        [np.ones(len(X)), X if 2 * X.shape[1] < len(X) else X[:, :0]]
    )
    U, roots, _ = np.linalg.svd(design, full_matrices=False)
    U = U[:, roots > 1e-9 * roots[0]]
    freedom = np.maximum(1 - np.square(U).sum(1, keepdims=True), 1e-3)
    return (targets - U @ (U.T @ targets)) / freedom


def _targets(
    warps: list[Warp], Y: np.ndarray, steps: Steps | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Return `Y` under each warp, its steps' widths, and the mean log Jacobians."""
    if steps is None:
        gains = np.array([np.mean(warp.log_slope(Y)) for warp in warps])
        return np.hstack([warp.standardise(Y) for warp in warps]), None, gains
    edges = steps.nearest(Y)[..., None] + steps.size * np.r_[-0.5, 0.5][:, None]
    ends = np.dstack([warp.standardise(edges) for warp in warps])
    widths = np.ptp(ends, axis=1) + 1e-300
    return ends.mean(1), widths, np.log(widths).mean(0)


def _merit_of_line(
    warp: Warp, X: np.ndarray, Y: np.ndarray, steps: Steps | None
) -> float:
    """Return the held-out log-likelihood of a robust line, with no value drawn in."""
    targets, widths, gains = _targets([warp], Y, steps)
    y = targets[:, 0]
    errors = y - fit_line(X, Responses(y, y, y, np.ones(len(y))))[1]
    return (gains + _log_likelihoods(errors[:, None], widths))[0]


def best_warp(
    outcome: Outcome,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    work: tuple[int, int],
    logarithms: Logarithms | None = None,
) -> Outcome:
    """Return the outcome on the scale of likeliest leave-one-out errors.

    `y` holds recorded values in random order. The errors are a line's or a Gaussian
    process's, with the rows and the training steps that `work` allows.
    """
    own, steps, first = bulk_units(y[:, None], weights), outcome.steps, slice(work[0])
    bulk = own.restore(winsorized(own.standardise(y[:, None])))[:, 0]
    if (
        np.ptp(bulk[first]) < 1e-6 * own.scale[0]
        or not 1e-100 < np.abs(y).max() < 1e100
    ):
        return outcome
    logs, Y = _logarithms(y, bulk, own.scale[0]), bulk[first, None]
    if isinstance(outcome.transform, LogWarp):  # From a declared bound.
        logs.append(outcome.transform.with_units(Units.identity(1)))
    warps: list[Warp] = [own]
    warps += [warp.with_units(Units.of(warp.standardise(Y))) for warp in logs]
    prices = np.r_[0, np.full(len(logs), max(_MIN_GAIN, 2 / len(Y)))]
    if steps is not None:
        scored, optimism = _likeliest_scores(y, weights, steps)
        warps.append(scored)
        prices = np.append(prices, prices[-1] + optimism)
    targets, widths, gains = _targets(warps, Y, steps)
    errors = [_line_errors(A, targets) for A in (X[first], X[first, :0])]
    if X.any():
        scores = ndtri((rankdata(Y) - 0.5) / len(Y))
        errors.append(
            leave_one_out_errors(rounded(X[first], 20), scores, targets, work[1])
        )
    merits = np.max([_log_likelihoods(each, widths) for each in errors], axis=0)
    merits = list(gains + merits - prices)
    laws: list[tuple[Warp, np.ndarray]] = [(own, X[first])]
    if logarithms is not None:
        laws.append((own, logarithms(X[first])))
    if logarithms is not None and y.min() > 0:
        log = LogWarp(1.0, 0.0, y.min(), y.max(), Units.of(np.log(y[:, None])))
        laws.append((log, logarithms(X[first])))
    for warp, design in laws:
        warps.append(warp)
        merits.append(_merit_of_line(warp, design, y[first, None], steps) - _LINE_PRICE)
    best = warps[np.argmax(merits)]
    if isinstance(best, LogWarp):
        best = best.with_units(Units.identity(1))
        best = best.with_units(bulk_units(best.standardise(y[:, None]), weights))
    return replace(outcome, transform=best)
