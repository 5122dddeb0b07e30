"""The density of one column: a mixture of members, weighted by held-out likelihood.

The learners see y on its best scale. Their out-of-fold locations and scales feed a
residual model on that scale and another on y's own, and their own densities are
members too. Beyond the range of x only the residual models remain.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Folds
from .._learners import Mixtures
from .._persistence import saved
from .._runtime import parallel_map, progress
from ..compose._stacked import stacking_weights
from ..distributions import Densities, LogWarp, Mixture, Support, Transformed
from ..residual import Column, Inputs, Responses, fit_column
from ._classifier import PooledClassifier, fit_classifier
from ._learners import (
    Learners,
    Outputs,
    fit_learners,
    gaussian_mixtures,
    log_likelihoods,
)
from ._plan import MIN_ROWS, Plan
from ._warp import best_warp, warped_rows

# Set by judgement, and checked on the tuning tables that doc/auto.rst describes.
_MAX_CLASSES, _ROWS_PER_CLASS = 64, 4
_MAX_ROWS_FOR_TWO_SCALES = 50_000
_PRIOR_ROWS, _FEW_ROWS = 2.0, 150  # Per member; more if there are fewer rows than this.
# Nats, summed over the rows: a residual model's scale and shape have seen each of them.
_OPTIMISM = 5.0
_MIN_WEIGHT = 0.01
_FADE_DISTANCE = 0.5  # In ranges of a column.
_WORST_LOG = -50.0


def _with_outputs(inputs: Inputs, outputs: Outputs, unwarp: LogWarp | None) -> Inputs:
    """Return `inputs` with the learners' outputs, taken back through `unwarp`."""
    locations, log_scales, _ = outputs
    if unwarp is not None:
        locations = unwarp.restore(locations[..., None])[..., 0]
        log_scales = log_scales - unwarp.log_slope(locations[..., None])
    return replace(inputs, locations=locations, log_scales=log_scales)


def _uniform(n_rows: int, support: Support) -> Densities:
    """Return Gaussians so wide that, folded into a finite support, they are flat."""
    zeros = np.zeros((n_rows, 1))
    middle, width = support.low + support.length / 2, 2 * support.length
    parts = zeros, zeros + middle, zeros + np.log(width)
    return gaussian_mixtures(Mixtures(*parts), support)


def _few_steps(rows: Responses) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the edges (2, steps) and each row's step, if y takes only a few."""
    lows, first, labels = np.unique(rows.low, return_index=True, return_inverse=True)
    if not 1 < len(lows) <= min(_MAX_CLASSES, len(rows) / _ROWS_PER_CLASS):
        return None
    highs = rows.high[first]
    are_steps = (highs[labels] == rows.high).all() and np.isfinite(highs - lows).all()
    are_apart = (lows < highs).all() and (highs[:-1] <= lows[1:] + 1e-5).all()
    return (np.array([lows, highs]), labels) if are_steps and are_apart else None


@saved("Blend")
@dataclass(frozen=True)
class Blend:
    """`columns` are the residual models. `steps` are the edges of the classes.

    The residual models ask the learners about the nearest point of `box`, and add their
    own trend from there.
    """

    weights: dict[str, float]
    columns: dict[str, Column]
    learners: Learners
    classifier: PooledClassifier | None
    steps: np.ndarray
    warp: LogWarp | None
    warped_support: Support
    support: Support
    box: np.ndarray

    @property
    def floats_per_row(self) -> int:
        return sum(column.floats_per_row for column in self.columns.values()) + 4000

    def _unwarped(self, densities: Densities) -> Densities:
        if self.warp is None:
            return densities
        return Transformed(densities, self.warp, self.support)

    def _presence(self, X: np.ndarray, outputs: Outputs) -> np.ndarray:
        """Return how much weight the members that follow no trend keep."""
        located = next(iter(self.columns.values())).located
        if located is None or located.location.trend is None:
            return np.ones(len(X))
        shift, _, distance = located.location.trend(X)
        moved = (
            shift * np.exp(-outputs.log_scales.mean(1)) if len(outputs.mixtures) else 0
        )
        return np.exp(-np.square(distance / _FADE_DISTANCE) - np.square(moved / 2))

    def densities(self, inputs: Inputs) -> Densities:
        X = inputs.X.clip(-1e6, 1e6)
        outputs, nearest = self.learners(X), X.clip(*self.box)
        is_outside = (nearest != X).any(1)
        if is_outside.any():
            at_box = self.learners(nearest[is_outside])
            outputs.locations[is_outside] = at_box.locations
            outputs.log_scales[is_outside] = at_box.log_scales

        def member(name: str) -> Densities:
            if name == "residual":
                return self.columns[name].densities(
                    _with_outputs(inputs, outputs, self.warp)
                )
            if name == "warped_residual":
                given = _with_outputs(inputs, outputs, None)
                return self._unwarped(self.columns[name].densities(given))
            if name == "uniform":
                return _uniform(len(X), self.support)
            if name == "classifier":
                assert self.classifier is not None
                # Six standard deviations from a step's middle to its edges.
                log_scales = np.log(np.diff(self.steps, axis=0) / 12)
                parts = np.log(self.classifier(X)), self.steps.mean(0), log_scales
                return gaussian_mixtures(
                    Mixtures(*np.broadcast_arrays(*parts)), self.support
                )
            return self._unwarped(
                gaussian_mixtures(outputs.mixtures[name], self.warped_support)
            )

        parts = [member(name) for name in self.weights]
        if len(parts) == 1:
            return parts[0]
        stays = np.isin(list(self.weights), list(self.columns))
        presence = np.where(stays, 1, self._presence(X, outputs)[:, None])
        weights = presence * list(self.weights.values())
        return Mixture(parts, weights / weights.sum(1, keepdims=True))


class BlendFit(NamedTuple):
    column: Blend


def _kept_weights(logs: dict[str, np.ndarray], weights: np.ndarray) -> dict[str, float]:
    """Return the weights of the members worth keeping, among them a residual model."""
    table = np.column_stack(list(logs.values()))
    known = ~np.isnan(table).any(1)
    prior = _PRIOR_ROWS * max(1, _FEW_ROWS / max(known.sum(), 1))
    shares = stacking_weights(table[known].clip(_WORST_LOG), weights[known], prior)
    is_kept = shares >= _MIN_WEIGHT
    is_kept[np.argmax(shares * [name.endswith("residual") for name in logs])] = True
    total = shares[is_kept].sum()
    order = np.argsort(-shares, kind="stable")
    return {list(logs)[j]: float(shares[j] / total) for j in order if is_kept[j]}


def fit_blend(
    inputs: Inputs,
    rows: Responses,
    support: Support,
    rng: np.random.RandomState,
    *,
    splits: Folds | None = None,
    refine: bool = True,
    verbose: bool = False,
    effort: float = 1.0,
) -> BlendFit:
    """Return the mixture for one column; the arguments are as for `fit_column`."""
    X, seeds = inputs.X, rng.randint(2**30, size=5).tolist()
    # No learner models an angle, so for one the plan gets no columns to learn from.
    plan = Plan(X[:, :0] if support.periodic[0] else X, rows, splits, effort)
    stages = iter(progress(range(3), "Scale of y, learners, then densities", verbose))
    next(stages)
    warp, warped, warped_support, jacobians = None, rows, support, np.zeros(len(rows))
    if plan.may_warp:
        warp = best_warp(X, rows.y, plan.steps(25), seeds[0])
    if warp is not None:
        warped, warped_support, jacobians = warped_rows(warp, rows, support)
    next(stages)
    learners, outputs, logs = fit_learners(plan, warped, warped_support, seeds[1])
    logs = {name: values + jacobians for name, values in logs.items()}
    if np.isfinite(support.length[0]):
        logs["uniform"] = log_likelihoods(_uniform(len(rows), support), rows)
    next(stages)
    steps = _few_steps(rows) if len(rows) >= MIN_ROWS and plan.X.any() else None

    def fit(name: str) -> tuple[Any, np.ndarray]:
        if name == "classifier":
            assert steps is not None
            return fit_classifier(plan, steps[1], steps[0].shape[1], seeds[2])
        is_warped = name == "warped_residual"
        column, held_out, values = fit_column(
            _with_outputs(inputs, outputs, None if is_warped else warp),
            warped if is_warped else rows,
            warped_support if is_warped else support,
            np.random.RandomState(seeds[3 + is_warped]),
            splits=splits,
            refine=refine,
        )
        own = np.full(len(rows), np.nan)
        own[held_out] = values - _OPTIMISM / len(rows) + is_warped * jacobians[held_out]
        return column, own

    takes_part = {
        "warped_residual": warp is not None,
        "classifier": steps is not None,
        "residual": warp is None or len(rows) <= _MAX_ROWS_FOR_TWO_SCALES,
    }
    names = [name for name in takes_part if takes_part[name]]
    fits = dict(zip(names, parallel_map(fit, names), strict=True))
    next(stages, None)
    weights = _kept_weights(
        {n: own for n, (_, own) in fits.items()} | logs, rows.weights
    )
    models = {name: model for name, (model, _) in fits.items() if name in weights}
    classifier = models.pop("classifier", None)
    # With the user's folds, the residual models were fitted to the learners' forecasts.
    box = np.array([X.min(0), X.max(0)] if splits is None else [[-np.inf], [np.inf]])
    edges = np.empty((2, 0)) if steps is None else steps[0]
    return BlendFit(
        Blend(
            weights,
            models,
            learners,
            classifier,
            edges,
            warp,
            warped_support,
            support,
            box,
        )
    )
