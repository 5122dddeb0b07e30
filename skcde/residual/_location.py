"""The location m(x): a stack of smooth learners and two forests.

The *pilot* is an offset (the user's regressor, or zero) plus a stack of the smooth
learners. One forest predicts y and the other the pilot's residual.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data import Compression, winsorized
from .._learners import Forest, KernelRidge, LinearRidge, fit_forest, relevant_columns
from .._persistence import saved
from ..distributions import Support
from ._intervals import working_response
from ._pilot import AngleRegression, fit_line, fit_smoother
from ._responses import LEAST_ERROR, Inputs, Responses, differences, n_out_of_fold
from ._stacking import sparing_stack, stacking_weights
from ._trend import Trend, fit_trend

# Tuned on the tables of doc/accuracy.rst.
_N_PAIRS = 80
_N_DIRECTIONS = 4
_MAX_LOG_HANDICAP = 0.2  # Tuned on simulated clusters.
_RESIDUAL_COLUMN_SHARE = 0.5
# Leaving a row out moves the pilot a little away from it. Beside very narrow modes that
# shift would give the row's mode away, so trees are blurred by this many median errors.
_BLUR = 0.1
# The smoother's metric has seen every row, so beside further, cross-fitted learners
# its errors look too small. Then the pilot's stack is also evened out.
_SMOOTHER_HANDICAP, _STACK_RIDGE, _RIDGE_ROWS = 1.05, 0.05, 10


class Predictions(NamedTuple):
    """The learners' predictions at the nearest point of the training box, and beyond.

    Rows are on the first axis of each array.
    """

    candidates: np.ndarray  # The pilot, both forests, and the smooth learners.
    per_tree: np.ndarray  # (rows, 2, trees): values of y, from each forest
    variance: np.ndarray  # The kernel regression's, over that of the noise.
    shift: np.ndarray  # From there to the row itself.
    log_stretch: np.ndarray
    distance: np.ndarray
    log_unit: np.ndarray  # Of a past forecast's noise, over today's.

    def of(self, rows: np.ndarray) -> "Predictions":
        return Predictions(*(array[rows] for array in self))


@saved("TreeInputs")
@dataclass(frozen=True)
class TreeInputs:
    """The relevant `columns`, and `directions` in them along which y varies most."""

    columns: np.ndarray
    directions: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = X[:, self.columns]
        return np.hstack([X, X @ self.directions])


def _candidates(
    pilot: np.ndarray, per_tree: np.ndarray, members: np.ndarray, support: Support
) -> np.ndarray:
    columns = np.column_stack([pilot, per_tree.mean(2), members])
    return support.wrap(columns[..., None], pilot[:, None, None])[..., 0]


@saved("Location")
@dataclass(frozen=True)
class Location:
    """`pilot_stack` weighs the smooth learners, and `stack` the candidates.

    With neither `smoother` nor `line`, the offset is the one smooth learner.
    """

    smoother: KernelRidge | AngleRegression | None
    line: LinearRidge | None
    pilot_stack: np.ndarray
    tree_inputs: TreeInputs
    forests: tuple[Forest, Forest]
    stack: np.ndarray
    support: Support
    trend: Trend | None = None
    offset_range: tuple[float, float] = (-np.inf, np.inf)

    def nearest(self, X: np.ndarray) -> np.ndarray:
        """Return the nearest points of the training box."""
        return X if self.trend is None else X.clip(*self.trend.box)

    def __call__(self, inputs: Inputs, compression: Compression) -> Predictions:
        X, offset = self.nearest(inputs.X), inputs.offset.clip(*self.offset_range)
        compressed, members, variance = compression(X), [offset], np.zeros(len(X))
        if self.smoother is not None:
            smooth, variance = self.smoother.with_variance(compressed)
            members = [offset + smooth]
        if self.line is not None:
            members += [offset + self.line(X), *inputs.locations.T]
        stacked = np.column_stack(members)
        pilot, tree_inputs = stacked @ self.pilot_stack, self.tree_inputs(compressed)
        per_tree = np.stack([f.predict_per_tree(tree_inputs) for f in self.forests], 1)
        per_tree[:, 1] += pilot[:, None]
        candidates = _candidates(pilot, per_tree, stacked, self.support)
        beyond = np.zeros((3, len(X))) if self.trend is None else self.trend(inputs.X)
        shift = beyond[0] + (inputs.offset - offset)
        return Predictions(
            candidates,
            per_tree,
            variance,
            shift,
            beyond[1],
            beyond[2],
            np.zeros(len(X)),
        )

    def restacked(
        self, predictions: Predictions, rows: Responses, pilot_only: bool = False
    ) -> "Location":
        """Return the location with the stack that suits these out-of-fold rows best.

        With `pilot_only`, the smooth learners enter through the pilot alone.
        """
        if self.smoother is None:
            return self
        candidates = predictions.candidates + predictions.shift[:, None]
        y, weights = working_response(rows, candidates[:, 0])
        y = self.support.wrap(y[:, None], candidates[:, :1])
        is_smooth = ~np.isin(np.arange(candidates.shape[1]), (1, 2))
        errors = (candidates - y) * np.sqrt(weights / rows.weights)[:, None]
        weights = rows.counted(errors[:, 0]).weights
        stack, used = np.zeros(len(is_smooth)), slice(3 if pilot_only else None)
        stack[used] = sparing_stack(errors[:, used], weights, is_smooth[used])
        return replace(self, stack=stack)


def _tree_inputs(
    X: np.ndarray, columns: np.ndarray, smoother: KernelRidge | AngleRegression | None
) -> TreeInputs:
    if not isinstance(smoother, KernelRidge) or smoother.features.A.ndim == 1:
        return TreeInputs(columns, np.empty((len(columns), 0)))
    A = smoother.features.A[columns]
    axes = np.linalg.svd(X[:, columns] @ A, full_matrices=False)[2]
    return TreeInputs(columns, A @ axes[:_N_DIRECTIONS].T)


def fit_location(
    inputs: Inputs,
    compression: Compression,
    rows: Responses,
    refine: bool,
    support: Support,
    rng: np.random.RandomState,
) -> tuple[Location, Predictions]:
    """Return the location, and its out-of-fold predictions of the first rows.

    The rows are in random order. Unless the offset is to be refined it is the location,
    and the trees only describe the spread.
    """
    n, X, offset = n_out_of_fold(len(rows)), compression(inputs.X), inputs.offset
    rest, is_angle = rows.moved_to(rows.y - offset), support.periodic[0]
    line, linear = fit_line(inputs.X, rest)
    smoother, members, variance = None, offset[:, None], np.zeros(n)
    has_line = refine and not is_angle
    if refine:
        smoother, smooth, variance = fit_smoother(X, rest, linear, support)
        members = (offset + smooth)[:, None]
    if has_line:
        others = np.where(np.isnan(inputs.locations), members, inputs.locations)
        members = np.column_stack([members, offset + linear, others])
    y, weights = working_response(rows, members[:, 0])
    roots = np.sqrt(weights / rows.weights)
    errors = (members - y[:, None]) * roots[:, None]
    ridge = 0.0
    if inputs.locations.size:
        errors[:, 0] *= _SMOOTHER_HANDICAP
        ridge = max(_STACK_RIDGE, _RIDGE_ROWS / n)
    if rows.groups is not None:  # Few groups flatter the metric as few rows would.
        size = rows.counted(errors[:, 0]).weights.sum()
        errors[:, 0] *= np.exp(min((X.shape[1] + 1) / size, _MAX_LOG_HANDICAP))
    pilot_stack = stacking_weights(errors[:n], rows.weights[:n], ridge)
    pilot = members @ pilot_stack
    residuals, y = winsorized(differences(y, pilot, support)), winsorized(y)

    columns = np.flatnonzero(relevant_columns(X, y, weights, rows.groups, rng))
    tree_inputs = _tree_inputs(X[:n], columns, smoother)
    shared = {"n_pairs": min(_N_PAIRS, len(y)), "n_out_of_fold": n}
    direct, of_y = fit_forest(tree_inputs(X), y, weights, rows.groups, rng, **shared)
    correction, of_residuals = fit_forest(
        tree_inputs(X),
        residuals,
        weights,
        rows.groups,
        rng,
        column_share=_RESIDUAL_COLUMN_SHARE,
        blur=_BLUR * float(np.median(np.abs(residuals))),
        **shared,
    )
    per_tree = np.stack([of_y, pilot[:n, None] + of_residuals], 1)
    candidates = _candidates(pilot[:n], per_tree, members[:n], support)
    predictions = Predictions(candidates, per_tree, variance, *np.zeros((4, n)))
    location = Location(
        smoother,
        line if has_line else None,
        pilot_stack,
        tree_inputs,
        (direct, correction),
        np.eye(candidates.shape[1])[0],
        support,
    ).restacked(predictions, rows[:n], pilot_only=ridge > 0 or rows.groups is not None)

    errors = differences(y[:n], candidates @ location.stack, support) * roots[:n]
    squares = np.average(np.square(winsorized(errors)), weights=rows.weights[:n])
    noise = max(np.sqrt(squares), LEAST_ERROR)
    unexplained = winsorized(residuals + pilot - offset - linear) * roots
    counted = rows.counted(unexplained).weights
    trend = fit_trend(inputs.X, line, unexplained, counted, noise, columns)
    if not has_line:
        trend = replace(trend, slopes=np.zeros(trend.slopes.shape))
    offset_range = offset.min(), offset.max()
    return replace(location, trend=trend, offset_range=offset_range), predictions
