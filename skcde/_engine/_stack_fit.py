"""Fit a stack: its members, its tilts, their weights, and then the far folds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import softmax

from .._data import LEAST_ERROR, Compression, Responses, differences, winsorized
from .._learners import KernelRidge, Mixtures
from .._members import (
    ABRUPT,
    SLOW,
    SOME_ROWS,
    TREE_HANDICAP,
    Prediction,
    Sample,
    Stages,
    completed,
    densities_of,
)
from .._runtime import progress
from ..distributions import Densities, Support
from ._ensemble import Ensemble
from ._far_fit import fit_far
from ._far_folds import far_trials
from ._located import Entry, fit_tilts
from ._novelty import Layout, Novelty
from ._splits import HeldOut, cross_fitted, with_forecasts
from ._spread import spread_factor
from ._stack import Stack, disagreement
from ._trend import fit_trend, regressor_trend
from ._weights import Scores, fit_weights, merits, mixture_loss

# The weights' Dirichlet prior is worth this many rows, shared out in proportion to each
# member's held-out likelihood per row to this power. Tuned on the breadth tables.
_PRIOR_ROWS, _PRIOR_POWER = 16.0, 5.0
# Nats in all, on few rows. The other members fit their errors' shape to the rows that
# score them, so their scores are optimistic. Tuned on the design tables at 37 rows.
_PROCESS_HEAD_START = 12.0
_MIN_WEIGHT, _MIN_SLOW_WEIGHT = 0.01, 0.1
_NODES, _NODE_WEIGHTS = hermegauss(5)


def _member_entry(prediction: Prediction, rows: Responses, support: Support) -> Entry:
    assert prediction.mixtures is not None
    is_known = np.isfinite(prediction.mixtures.log_weights).all(1)
    mixtures = Mixtures(*map(np.nan_to_num, prediction.mixtures))
    law, n = densities_of(mixtures, support), len(rows)

    def widened(some: slice, factor: float) -> Densities:
        logs, means, log_scales = (part[some] for part in mixtures)
        return densities_of(Mixtures(logs, means, log_scales + np.log(factor)), support)

    return Entry(
        np.where(is_known, rows.log_likelihoods(law), np.nan),
        np.ones(n) if prediction.gate is None else prediction.gate,
        (law.means + law.scales * _NODES).reshape(n, -1),
        (law.weights[..., None] * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()).reshape(n, -1),
        widened,
    )


def _scores(
    entries: list[Entry], rows: Responses, support: Support, restore: Callable
) -> Scores:
    logs = np.column_stack([entry.logs for entry in entries])
    gates = np.column_stack([entry.gate for entry in entries])
    if not rows.are_closed or support.periodic[0]:  # No moments can be checked.
        return Scores(logs, gates)
    low, high = restore(rows.low), restore(rows.high)
    errors, variances = np.empty((2, *logs.shape))
    for k, (_, _, points, masses, _) in enumerate(entries):
        offsets = (
            restore(support.fold(points[..., None])[..., 0]) - (low + high)[:, None] / 2
        )
        errors[:, k] = np.vecdot(masses, offsets)
        variances[:, k] = np.vecdot(masses, np.square(offsets - errors[:, [k]]))
    return Scores(
        logs, gates, errors, variances + np.square(high - low)[:, None] / 12 + 1e-20
    )


def stack_weights(scores: Scores, weights: np.ndarray, names: list[str]) -> np.ndarray:
    """Return the members' weights, and 0 for those that gain nothing clear.

    Such a member would only slow the answers and roughen the density. So one that
    is light, or changes abruptly with x, must pay its way. The first is always kept,
    since its gate never closes.
    """
    if len(weights) < SOME_ROWS:
        is_process = np.array(names) == "gaussian_process"
        bonus = is_process * _PROCESS_HEAD_START / len(weights)
        scores = scores._replace(logs=scores.logs + bonus)
    prior = _PRIOR_ROWS * softmax(_PRIOR_POWER * merits(scores, weights))
    shares = fit_weights(scores, weights, prior + 1e-3)

    def loss(shares: np.ndarray) -> float:
        kept = shares > 0
        own = scores.take(np.s_[:, kept])
        return mixture_loss(np.log(shares[kept]), own, weights)[0]

    for member in np.argsort(shares[1:]) + 1:
        without = shares * (np.arange(len(shares)) != member)
        name, price = names[member], 1.0
        if name in ABRUPT:
            price = min(TREE_HANDICAP, weights.sum() / 60)
        least = _MIN_SLOW_WEIGHT if name in SLOW else _MIN_WEIGHT
        is_doubted = name in ABRUPT or shares[member] < least
        if is_doubted and loss(without) < loss(shares) + price:
            shares = without
    return shares / shares.sum()


def _truncated_weights(rows: Responses, rng: np.random.RandomState) -> Responses:
    """Return the rows with groups numbered at random, and no weight ruling the rest.

    Weights are truncated as in Ionides (2008).
    """
    usual = np.minimum(rows.weights, np.quantile(rows.weights, 0.95)).mean()
    weights, groups = np.minimum(rows.weights, np.sqrt(len(rows)) * usual), rows.groups
    if groups is not None:
        groups = rng.permutation(rows.units.max() + 1)[rows.units]
    return replace(rows, weights=weights / weights.mean(), groups=groups).regrouped()


def _far_tails(rows: Responses, restore: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the factor on far tails that keeps them from ruling a variance.

    Their part in it grows with the square of the ratio of the warp's slopes.
    """
    low, high = np.quantile(rows.y, [0.01, 0.99])
    slopes = np.diff(restore(np.linspace(low, high, 6))) + 1e-300
    return float(np.clip(10 * slopes.min() / slopes.max(), 1e-5, 1).round(6) ** 2)


def _near_stack(
    ensemble: Ensemble,
    held: HeldOut,
    sample: Sample,
    restore: Callable,
    rng: np.random.RandomState,
) -> Stack:
    """Return the stack for rows like the training rows."""
    scale, tilts, entries, rows = fit_tilts(ensemble, held, sample, rng)
    scored = np.hstack([test for _, test in rows.tuning_folds()])
    rows = rows[scored]
    for name, prediction in held.predictions.items():
        entries[name] = _member_entry(prediction.take(scored), rows, sample.support)
    scores = _scores(list(entries.values()), rows, sample.support, restore)
    known, names = ~np.isnan(scores.logs).any(1), list(entries)
    shares = stack_weights(scores.take(known), rows.weights[known], names).tolist()
    weights = {
        name: share for name, share in zip(entries, shares, strict=True) if share
    }
    kept = {*weights, *ensemble.locating}
    members = {name: model for name, model in ensemble.members.items() if name in kept}
    tilts = {name: tilt for name, tilt in tilts.items() if name in kept}
    used = [entries[name] for name in weights]
    factor = spread_factor(used, np.array([*weights.values()]), rows)
    return Stack(
        replace(ensemble, members=members), scale, tilts, weights, spread=factor
    )


def _kernel_metric(ensemble: Ensemble) -> np.ndarray | None:
    kernel = getattr(ensemble.members.get("kernel_ridge"), "regression", None)
    return kernel.features.A if isinstance(kernel, KernelRidge) else None


def importances(ensemble: Ensemble, sample: Sample) -> np.ndarray:
    """Return how much each column matters, to the forest or to the line.

    It counts for more if the kernel ridge finds that small steps in it change y.
    """
    X, spread = sample.features.X, winsorized(sample.rows.y).std()
    if "forest" not in ensemble.members:
        return np.zeros(X.shape[1])
    rises = np.abs(ensemble.members["ridge"].line.slopes) * winsorized(X).std(0)
    rises = np.minimum(rises / max(spread, LEAST_ERROR), 1)
    sizes = np.maximum(ensemble.members["forest"].importances, rises / 2)
    if (metric := _kernel_metric(ensemble)) is None:
        return sizes
    return sizes * np.maximum(np.linalg.norm(metric.reshape(len(sizes), -1), axis=1), 1)


def with_far(stack: Stack, held: HeldOut, sample: Sample, layout: Layout) -> Stack:
    """Return the stack with the trend and the `Far` model that far folds support."""
    ensemble, (X, _, raw, offset), rng = stack.ensemble, sample.features, sample.rng()
    if held.summary is None or not sample.has_features:
        return stack
    line = ensemble.members["ridge"].line
    location = held.summary.candidates @ ensemble.weights
    sample = replace(sample, rows=completed(sample.rows, offset + line(X), rng))
    y = winsorized(sample.rows.y)
    errors = differences(y[held.numbers], location, sample.support)
    novelty = Novelty.of(layout, raw, importances(ensemble, sample), sample.rows.groups)
    metric = _kernel_metric(ensemble)
    trials = far_trials(sample, layout, novelty, ensemble.compression, metric)
    if trials and not sample.support.periodic[0]:
        noise = max(winsorized(errors).std(), LEAST_ERROR)
        if offset.any():
            trend = regressor_trend(X)
        else:
            trend = fit_trend(trials, y, X, line.slopes, novelty.columns, noise)
        ensemble = replace(ensemble, trend=trend)
    tolerance = max(1.5 * disagreement(held.summary, location).max(), y.std())
    far = fit_far(trials, sample, layout, novelty, errors)
    return replace(stack, ensemble=ensemble, far=far, tolerance=tolerance)


def fit_stack(
    sample: Sample,
    layout: Layout,
    compression: Compression,
    stages: Stages,
    restore: Callable[[np.ndarray], np.ndarray],
    verbose: bool = False,
) -> Stack:
    """Return the stack of the members in `stages`.

    `restore` takes y to the scale on which users ask for its mean. If the user's splits
    are forecasts they are far folds, and otherwise they judge the members.
    """
    rng, layout = sample.rng(), with_forecasts(layout, sample.splits)
    sample = replace(
        sample,
        rows=_truncated_weights(sample.rows, rng),
        splits=None if layout.forecasts else sample.splits,
        far_tails=_far_tails(sample.rows, restore),
    )
    steps = iter(progress(range(3), "Fitting", verbose))
    next(steps)
    ensemble, held = cross_fitted(sample, compression, stages)
    next(steps)
    stack = _near_stack(ensemble, held, sample, restore, rng)
    next(steps)
    stack = with_far(stack, held, sample, layout)
    next(steps, None)
    return stack
