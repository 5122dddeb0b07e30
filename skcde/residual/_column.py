"""The density of one column: the average of a located and a direct tilt.

The *located* tilt models z = (y - m(x)) / s(x), and suits a sharp dependence on x. The
*direct* one models y itself, and suits modes, edges and gaps that stay in place, which
an error in m would blur. Held-out likelihood weighs the two. Beyond the range of x the
direct one fades out, since it would leave mass behind.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from .._data import Compression, Folds
from .._persistence import saved
from .._runtime import parallel_map, progress
from ..distributions import Densities, Located, Mixture, Support
from ._intervals import imputed, normal_scale
from ._location import Location, Predictions, fit_location
from ._responses import LEAST_ERROR, Inputs, Responses, differences, n_out_of_fold
from ._scale import Scale, fit_scale
from ._splits import cross_fit_location
from ._tilt import Tilt, fit_tilt

_FADE_DISTANCE = 0.25  # In ranges of a column. Set by judgement.
# Tuned on 50 and 300 rows of the tables of doc/accuracy.rst: the nats that each of the
# hyperparameters gains on the rows that chose it, and the log widening for such a nat.
_OPTIMISM, _WIDENING = 0.7, 0.7
_OTHER_HYPERPARAMETERS, _MAX_BANDWIDTHS, _MAX_OPTIMISM = 5, 30, 0.3
_FORECASTS = 0.9  # With this share of held-out rows beyond x's range, all new ones are.
_LEAST_LOG = -700.0


def _standardised_trees(
    predictions: Predictions, location: np.ndarray, scale: np.ndarray, support: Support
) -> np.ndarray:
    residuals = differences(predictions.per_tree, location[:, None, None], support)
    return residuals / scale[:, None, None]


def _presence(predictions: Predictions, scale: np.ndarray) -> np.ndarray:
    """Return how much of its weight the direct tilt keeps: all, within x's range."""
    moved = predictions.shift / scale * np.exp(predictions.log_stretch)
    return np.exp(-np.square(moved) - np.square(predictions.distance / _FADE_DISTANCE))


@saved("LocatedTilt")
@dataclass(frozen=True)
class LocatedTilt:
    """The located part, and its `share` of the average."""

    location: Location
    scale: Scale
    tilt: Tilt
    share: float


@saved("ResidualColumn")
@dataclass(frozen=True)
class Column:
    """A fitted column. It has no `located` part if there is nothing to regress on."""

    compression: Compression
    direct: Tilt
    located: LocatedTilt | None

    @property
    def floats_per_row(self) -> int:
        """The floats that a row takes: the tilts' cells, trees and features."""
        return (
            2 * self.direct.basis.family.floats_per_row
            + 1200
            + len(self.compression.gain)
        )

    def densities(self, inputs: Inputs) -> Densities:
        """Return the densities of a block of rows."""
        if self.located is None:
            X = self.compression(inputs.X)
            return self.direct.densities(X, np.empty((len(X), 0, 1)))
        model, support = self.located, self.direct.basis.support
        X = self.compression(model.location.nearest(inputs.X))
        predictions = model.location(inputs, self.compression)
        location = predictions.candidates @ model.location.stack
        scale = model.scale(X, location, predictions, inputs.log_scales)
        trees = _standardised_trees(predictions, location, scale, support)
        standard = model.tilt.densities(X, trees)
        located = Located(standard, location + predictions.shift, scale, support)
        if model.share == 1:
            return located
        parts = [located, self.direct.densities(X, predictions.per_tree)]
        direct = (1 - model.share) * _presence(predictions, scale)
        return Mixture(parts, np.column_stack([1 - direct, direct]))


class ColumnFit(NamedTuple):
    """A column, and the log-likelihoods of some `rows` that its parts did not see."""

    column: Column
    rows: np.ndarray
    held_out_logs: np.ndarray


def mixing_share(
    located: np.ndarray, direct: np.ndarray, weights: np.ndarray, presence: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the likeliest weight of the first log densities, and those of the mixture.

    A Beta(2, 2) prior keeps some of each, so that either covers the other's blunders.
    """
    located, direct = located.clip(_LEAST_LOG), direct.clip(_LEAST_LOG)

    def mixed(share: float) -> np.ndarray:
        rest = np.maximum((1 - share) * presence, 1e-300)
        return np.logaddexp(np.log1p(-rest) + located, np.log(rest) + direct)

    def loss(share: float) -> float:
        return -weights @ mixed(share) - np.log(share * (1 - share))

    share = float(minimize_scalar(loss, bounds=(1e-4, 1 - 1e-4), method="bounded").x)
    return share, mixed(share)


def _optimism(n_rows: int, n_columns: int) -> float:
    """Return the nats per row by which the located part flatters itself.

    Its predictions leave a row out, but its bandwidths and stacks have seen them all.
    """
    count = min(n_columns, _MAX_BANDWIDTHS) + _OTHER_HYPERPARAMETERS
    return min(_OPTIMISM * count / n_rows, _MAX_OPTIMISM)


def _prepared(rows: Responses, rng: np.random.RandomState) -> Responses:
    """Return the rows with groups numbered at random, and no weight ruling the rest.

    Weights are truncated as in Ionides (2008).
    """
    usual = np.minimum(rows.weights, np.quantile(rows.weights, 0.95)).mean()
    weights, groups = np.minimum(rows.weights, np.sqrt(len(rows)) * usual), rows.groups
    if groups is not None:
        labels, groups = np.unique(groups, return_inverse=True)
        groups = rng.permutation(len(labels))[groups]
    return replace(rows, weights=weights / weights.mean(), groups=groups).regrouped()


def fit_column(
    inputs: Inputs,
    rows: Responses,
    support: Support,
    rng: np.random.RandomState,
    *,
    splits: Folds | None = None,
    refine: bool = True,
    verbose: bool = False,
) -> ColumnFit:
    """Return the model of one standardised column, whose rows are in random order.

    Errors are learned from the held-out rows of `splits` if there are any, and else by
    leaving out rows or groups. Without `refine`, the offset is the location.
    """
    compression, rows = Compression.of(inputs.X, unskew=True), _prepared(rows, rng)
    used = np.arange(n_out_of_fold(len(rows)))
    if refine and not compression.gain.any():
        rows = rows[used].counted(rows.y[used])
        folds, no_trees = rows.tuning_folds(), np.empty((len(used), 0, 1))
        direct, logs = fit_tilt(0 * inputs.X[used], rows, no_trees, support, folds)
        held_out = np.hstack([held_out for _, held_out in folds])
        return ColumnFit(Column(compression, direct, None), held_out, logs)

    stages = iter(progress(range(2), "Location, then scale and tilts", verbose))
    next(stages)
    if splits is None:
        model, predictions = fit_location(
            inputs, compression, rows, refine, support, rng
        )
        rows = rows[used]
    else:
        model, predictions, used, rows = cross_fit_location(
            inputs, compression, rows, splits, refine, support, rng
        )
    next(stages)
    X, location = compression(inputs.X[used]), predictions.candidates @ model.stack
    centre = location + predictions.shift
    if not rows.are_exact:
        near = rows.y - differences(rows.y, centre, support)
        rows = imputed(rows, near, normal_scale(rows, near), rng)
    errors = differences(rows.y, centre, support)
    errors += rng.normal(0, LEAST_ERROR, len(used))  # An exact fit needs a density too.
    rows = rows.counted(errors)
    residuals, folds = rows.moved_to(errors), rows.tuning_folds()
    held_out = np.hstack([held_out for _, held_out in folds])

    def located_part() -> tuple[Scale, np.ndarray, Tilt, np.ndarray]:
        log_scales = inputs.log_scales[used]
        scale, scales = fit_scale(
            X, location, predictions, log_scales, residuals, model.tree_inputs, rng
        )
        z = residuals.moved_to(errors / scales, scales)
        trees = _standardised_trees(predictions, location, scales, support)
        tilt, logs = fit_tilt(X, z, trees, Support.unbounded(1), folds)
        jacobians = np.where(rows.low == rows.high, np.log(scales), 0)
        return scale, scales, tilt, logs - jacobians[held_out]

    def direct_part() -> tuple[Tilt, np.ndarray]:
        return fit_tilt(X, rows, predictions.per_tree, support, folds)

    parts: list[Any] = parallel_map(lambda part: part(), [located_part, direct_part])
    (scale, scales, tilt, located_logs), (direct, direct_logs) = parts
    next(stages, None)
    presence = _presence(predictions, scales)[held_out]
    optimism = _optimism(*X.shape)
    located_logs -= optimism
    if len(tilt.basis.gaps) == 0 and refine:  # Stretching would move separate modes.
        scale = replace(scale, widening=np.exp(_WIDENING * optimism))
    if np.mean(predictions.distance > 0) > _FORECASTS and splits is not None:
        presence = 0 * presence
    share, logs = mixing_share(
        located_logs, direct_logs, rows.weights[held_out], presence
    )
    share = share if presence.any() else 1.0
    column = Column(compression, direct, LocatedTilt(model, scale, tilt, share))
    return ColumnFit(column, used[held_out], logs)
