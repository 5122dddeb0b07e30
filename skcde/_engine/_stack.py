"""The density of one column: a mixture of members and tilts, weighed on held-out rows.

Besides the members' own densities there are two tilts. The *located* one models
z = (y - m(x)) / s(x), and suits a sharp dependence on x. The *direct* one models y
itself, and suits modes, edges and gaps that stay in place, which an error in m would
blur. Only the located one follows a trend, so beyond the range of x the others fade.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import softmax

from .._data import LEAST_ERROR, Compression, Responses, differences
from .._members import (
    PLAIN,
    TREE_HANDICAP,
    Prediction,
    Sample,
    Stages,
    densities_of,
    imputed,
    normal_scale,
)
from .._persistence import saved
from .._runtime import parallel_map, progress
from ..distributions import Densities, Located, Mixture, Support
from ._ensemble import Ensemble, Summary
from ._scale import Scale, fit_scale
from ._splits import HeldOut, cross_fitted
from ._tilt import Tilt, fit_tilt
from ._weights import Scores, fit_weights, merits, mixture_loss

_FADE_DISTANCE = 0.25  # In ranges of a column. Saved models depend on it.
# Tuned on the breadth tables. Members share some prior rows, by their held-out
# likelihoods per row under this power.
_PRIOR_ROWS, _PRIOR_POWER = 16.0, 5.0
_MIN_WEIGHT = 0.01
_NODES, _NODE_WEIGHTS = hermegauss(5)


def _standardised_trees(
    summary: Summary, location: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    residuals = differences(summary.per_tree, location[:, None, None], support)
    return residuals / scale[:, None, None]


def _fading(summary: Summary, scale: np.ndarray) -> np.ndarray:
    """Return the gate of densities that follow no trend: 1 within the range of x."""
    moved = summary.shift / scale * np.exp(summary.log_stretch)
    return np.exp(-np.square(moved) - np.square(summary.distance / _FADE_DISTANCE))


def _gate(prediction: Prediction, fading: np.ndarray) -> np.ndarray:
    return fading if prediction.gate is None else fading * prediction.gate


@saved("Stack")
@dataclass(frozen=True)
class Stack:
    """`weights` are by name: of `tilts`, and of members of the `ensemble`."""

    ensemble: Ensemble
    scale: Scale | None
    tilts: dict[str, Tilt]
    weights: dict[str, float]

    @property
    def floats_per_row(self) -> int:
        """The floats that a row takes: the tilts' cells, trees and features."""
        cells = sum(tilt.basis.family.floats_per_row for tilt in self.tilts.values())
        return (
            cells
            + 400 * len(self.ensemble.members)
            + len(self.ensemble.compression.gain)
        )

    def parts(
        self, X: np.ndarray, raw: np.ndarray, offset: np.ndarray
    ) -> dict[str, tuple[Densities, np.ndarray]]:
        """Return the densities that have a weight, each with its gate (rows,)."""
        features, predictions, summary = self.ensemble(X, raw, offset)
        parts, support, U = {}, self.ensemble.support, features.U
        fading, per_tree = np.ones(len(X)), np.empty((len(X), 0, 1))
        if summary is not None and self.scale is not None:
            location = summary.candidates @ self.ensemble.weights
            scale = self.scale(U, location, summary)
            trees = _standardised_trees(summary, location, scale, support)
            standard = self.tilts["located"].densities(U, trees)
            located = Located(standard, location + summary.shift, scale, support)
            parts["located"] = located, np.ones(len(X))
            fading, per_tree = _fading(summary, scale), summary.per_tree
        if "direct" in self.tilts:
            parts["direct"] = self.tilts["direct"].densities(U, per_tree), fading
        for name, prediction in predictions.items():
            if name in self.weights and prediction.mixtures is not None:
                own = densities_of(prediction.mixtures, support)
                parts[name] = own, _gate(prediction, fading)
        return parts  # type: ignore[return-value]

    def densities(
        self, X: np.ndarray, raw: np.ndarray, offset: np.ndarray
    ) -> Densities:
        parts = self.parts(X, raw, offset)
        weights = np.column_stack([self.weights[n] * g for n, (_, g) in parts.items()])
        laws = [law for law, _ in parts.values()]
        if len(laws) == 1:
            return laws[0]
        return Mixture(laws, weights / weights.sum(1, keepdims=True))


class _Entry(NamedTuple):
    """A density on the held-out rows: its logs, gate, and a rule for its moments."""

    logs: np.ndarray
    gate: np.ndarray
    points: np.ndarray  # (rows or 1, nodes)
    masses: np.ndarray  # (rows, nodes)


def _member_entry(
    prediction: Prediction, fading: np.ndarray, rows: Responses, support: Support
) -> _Entry:
    assert prediction.mixtures is not None
    is_known = np.isfinite(prediction.mixtures.log_weights).all(1)
    mixtures = type(prediction.mixtures)(*map(np.nan_to_num, prediction.mixtures))
    law, n = densities_of(mixtures, support), len(rows)
    return _Entry(
        np.where(is_known, rows.log_likelihoods(law), np.nan),
        _gate(prediction, fading),
        (law.means + law.scales * _NODES).reshape(n, -1),
        (law.weights[..., None] * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()).reshape(n, -1),
    )


def _optimism(n_rows: int, n_columns: int) -> float:
    """Return the optimism of the located tilt's held-out log-likelihood, per row.

    Its predictions leave a row out, but its bandwidths and averages have seen them all.
    Each such hyperparameter gains about 0.7 nats (Akaike 1974 would say 1).
    """
    return min(0.7 * (min(n_columns, 30) + 5) / n_rows, 0.3)


def _tilts(
    ensemble: Ensemble, held: HeldOut, sample: Sample, rng: np.random.RandomState
) -> tuple[Scale | None, dict[str, Tilt], dict[str, _Entry], Responses]:
    """Return the scale and the tilts, their entries, and the rows as they counted."""
    summary, rows, support = held.summary, held.rows, ensemble.support
    U, folds = sample.features.U[held.numbers], rows.tuning_folds()
    scored = np.hstack([test for _, test in folds])
    ones = np.ones(len(scored))

    def direct_part(per_tree: np.ndarray) -> tuple[Tilt, _Entry]:
        tilt, logs = fit_tilt(U, rows, per_tree, support, folds)
        return tilt, _Entry(logs, ones, *tilt.quadrature(U[scored], per_tree[scored]))

    if summary is None:
        rows = rows.counted(rows.y)
        tilt, entry = direct_part(np.empty((len(rows), 0, 1)))
        return None, {"direct": tilt}, {"direct": entry}, rows
    location = summary.candidates @ ensemble.weights
    centre, optimism = location + summary.shift, _optimism(*U.shape)
    if not rows.are_exact:
        near = rows.y - differences(rows.y, centre, support)
        rows = imputed(rows, near, normal_scale(rows, near), rng)
    errors = differences(rows.y, centre, support)
    errors += rng.normal(0, LEAST_ERROR, len(rows))  # An exact fit needs a density too.
    rows = rows.counted(errors)

    def located_part() -> tuple[Tilt, _Entry, Scale, np.ndarray]:
        residuals, inputs = rows.moved_to(errors), ensemble.members["forest"].inputs  # type: ignore[attr-defined]
        scale, scales = fit_scale(U, location, summary, residuals, inputs, rng)
        trees = _standardised_trees(summary, location, scales, support)
        z = residuals.moved_to(errors / scales, scales)
        tilt, logs = fit_tilt(
            U, z, trees, Support.unbounded(1), folds, sample.far_tails
        )
        logs -= np.where(rows.low == rows.high, np.log(scales), 0)[scored] + optimism
        nodes, masses = tilt.quadrature(U[scored], trees[scored])
        points = centre[scored, None] + scales[scored, None] * nodes
        # Stretching would move separate modes, and a user's regressor is cross-fitted.
        if not len(tilt.basis.gaps) and "kernel_ridge" in ensemble.members:
            scale = replace(scale, widening=np.exp(0.7 * optimism))
        return tilt, _Entry(logs, ones, points, masses), scale, scales

    jobs: list[Callable] = [located_part, lambda: direct_part(summary.per_tree)]
    (located, own, scale, scales), (direct, other) = parallel_map(lambda f: f(), jobs)
    entries = {
        "located": own,
        "direct": other._replace(gate=_fading(summary, scales)[scored]),
    }
    return scale, {"located": located, "direct": direct}, entries, rows


def _scores(
    entries: list[_Entry], rows: Responses, support: Support, restore: Callable
) -> Scores:
    logs, gates = (np.column_stack([entry[k] for entry in entries]) for k in (0, 1))
    if not rows.are_closed or support.periodic[0]:  # No moments can be checked.
        return Scores(logs, gates)
    low, high = restore(rows.low), restore(rows.high)
    errors, variances = np.empty((2, *logs.shape))
    for k, (_, _, points, masses) in enumerate(entries):
        offsets = (
            restore(support.fold(points[..., None])[..., 0]) - (low + high)[:, None] / 2
        )
        errors[:, k] = np.vecdot(masses, offsets)
        variances[:, k] = np.vecdot(masses, np.square(offsets - errors[:, [k]]))
    return Scores(
        logs, gates, errors, variances + np.square(high - low)[:, None] / 12 + 1e-20
    )


def stack_weights(
    scores: Scores, weights: np.ndarray, is_plain: np.ndarray
) -> np.ndarray:
    """Return the members' weights, and 0 for those that gain nothing clear.

    Such a member would only slow the answers and roughen the density. So a plain or a
    light one must pay its way. The first is always kept, since its gate never closes.
    """
    prior = _PRIOR_ROWS * softmax(_PRIOR_POWER * merits(scores, weights))
    shares = fit_weights(scores, weights, prior + 1e-3)

    def loss(shares: np.ndarray) -> float:
        kept = shares > 0
        return mixture_loss(np.log(shares[kept]), scores.of(kept), weights)[0]

    for member in np.argsort(shares[1:]) + 1:
        without = shares * (np.arange(len(shares)) != member)
        price = min(TREE_HANDICAP, weights.sum() / 60) if is_plain[member] else 1
        is_doubted = is_plain[member] or shares[member] < _MIN_WEIGHT
        if is_doubted and loss(without) < loss(shares) + price:
            shares = without
    return shares / shares.sum()


def _evened(rows: Responses, rng: np.random.RandomState) -> Responses:
    """Return the rows with groups numbered at random, and no weight ruling the rest.

    Weights are truncated as in Ionides (2008).
    """
    usual = np.minimum(rows.weights, np.quantile(rows.weights, 0.95)).mean()
    weights, groups = np.minimum(rows.weights, np.sqrt(len(rows)) * usual), rows.groups
    if groups is not None:
        groups = rng.permutation(rows.units.max() + 1)[rows.units]
    return replace(rows, weights=weights / weights.mean(), groups=groups).regrouped()


def _far_tails(rows: Responses, restore: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the factor on far tails that keeps a warp from making them rule a variance.

    Their part in it grows with the square of the ratio of the warp's slopes.
    """
    slopes = (
        np.diff(restore(np.linspace(*np.quantile(rows.y, [0.01, 0.99]), 6))) + 1e-300
    )
    return float(np.clip(10 * slopes.min() / slopes.max(), 1e-5, 1).round(6) ** 2)


def fit_stack(
    sample: Sample,
    compression: Compression,
    stages: Stages,
    restore: Callable[[np.ndarray], np.ndarray],
    verbose: bool = False,
) -> Stack:
    """Return the stack of the members in `stages`.

    `restore` takes y to the scale on which users ask for its mean.
    """
    rng, steps = sample.rng(), iter(progress(range(2), "Members, then tilts", verbose))
    sample = replace(
        sample,
        rows=_evened(sample.rows, rng),
        far_tails=_far_tails(sample.rows, restore),
    )
    next(steps)
    ensemble, held = cross_fitted(sample, compression, stages)
    next(steps)
    scale, tilts, entries, rows = _tilts(ensemble, held, sample, rng)
    next(steps, None)
    scored = np.hstack([test for _, test in rows.tuning_folds()])
    rows, fading = rows[scored], entries["direct"].gate
    for name, prediction in held.predictions.items():
        entries[name] = _member_entry(
            prediction.take(scored), fading, rows, sample.support
        )
    scores = _scores(list(entries.values()), rows, sample.support, restore)
    known = ~np.isnan(scores.logs).any(1)
    scores = Scores(*(None if part is None else part[known] for part in scores))  # type: ignore[index, arg-type]
    shares = zip(
        entries,
        stack_weights(
            scores, rows.weights[known], np.isin(list(entries), PLAIN)
        ).tolist(),
        strict=True,
    )
    weights = {name: share for name, share in shares if share}
    members = {
        n: m
        for n, m in ensemble.members.items()
        if n in weights or n in ensemble.locating
    }
    tilts = {name: tilt for name, tilt in tilts.items() if name in weights}
    return Stack(replace(ensemble, members=members), scale, tilts, weights)
