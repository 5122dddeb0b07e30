"""The density of one column: the average of a located and a direct tilt.

The *located* tilt models z = (y - m(x)) / s(x), and suits a sharp dependence on x. The
*direct* one models y itself, and suits modes, edges and gaps that stay in place, which
an error in m would blur. Held-out likelihood weighs the two.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from .._data import Compression, tuning_folds
from .._persistence import saved
from .._runtime import progress
from ..distributions import Densities, Located, Mixture, Support
from ._location import Location, Predictions, differences, fit_location
from ._rows import LEAST_ERROR, n_honest
from ._scale import Scale, fit_scale
from ._tilt import Tilt, fit_tilt


def _standardised_trees(
    predictions: Predictions, scale: np.ndarray, support: Support
) -> np.ndarray:
    return (
        differences(predictions.per_tree, predictions.location[:, None], support)
        / scale[:, None]
    )


def _no_trees(n_rows: int) -> np.ndarray:
    return np.empty((0, n_rows, 1))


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
    """A fitted column. It has no `regression` if there is nothing to regress on."""

    compression: Compression
    direct: Tilt
    regression: LocatedTilt | None

    @property
    def floats_per_row(self) -> int:
        """The floats that a row takes: the tilts' cells, per_tree and features."""
        return (
            2 * self.direct.basis.family.floats_per_row
            + 4000
            + len(self.compression.gain)
        )

    def densities(self, X: np.ndarray, offset: np.ndarray) -> Densities:
        """Return the densities of a block, whose predictions `offset` are (rows,)."""
        X, regression = self.compression(X), self.regression
        if regression is None:
            return self.direct.densities(X, _no_trees(len(X)))
        support = self.direct.basis.base.support
        predictions = regression.location(X, offset)
        scale = regression.scale(X, predictions)
        standard = regression.tilt.densities(
            X, _standardised_trees(predictions, scale, support)
        )
        parts = [
            Located(standard, predictions.location, scale, support),
            self.direct.densities(X, predictions.per_tree),
        ]
        return Mixture(parts, np.array([regression.share, 1 - regression.share]))


def mixing_share(first: np.ndarray, second: np.ndarray) -> float:
    """Return the likeliest weight of the first of two log densities in their average.

    A Beta(2, 2) prior keeps some of each, so that either covers the other's blunders.
    """

    def loss(share: float) -> float:
        logs = np.log([share, 1 - share])
        return -np.logaddexp(logs[0] + first, logs[1] + second).sum() - logs.sum()

    return float(minimize_scalar(loss, bounds=(1e-4, 1 - 1e-4), method="bounded").x)


def fit_column(
    X: np.ndarray,
    y: np.ndarray,
    offset: np.ndarray,
    refine: bool,
    support: Support,
    rng: np.random.RandomState,
    verbose: bool,
) -> Column:
    """Return the model of `y`; the arguments are as for `fit_location`."""
    compression, n = Compression.of(X), n_honest(len(y))
    X = compression(X)
    folds = tuning_folds(n, None, rng, n, max(1500, n // 5))
    if refine and not X.any():
        direct = fit_tilt(X[:n], y[:n], _no_trees(n), support, folds, rng)[0]
        return Column(compression, direct, None)

    stages = iter(progress(range(4), "Location, scale and tilts", verbose))
    next(stages)
    location, predictions = fit_location(X, y, offset, refine, support, rng)
    X, y = X[:n], y[:n]
    next(stages)
    residuals = differences(y, predictions.location, support)
    residuals += rng.normal(0, LEAST_ERROR, n)  # Even an exact fit needs a density.
    scale, scales = fit_scale(X, residuals, predictions, location.tree_inputs, rng)
    next(stages)
    per_tree, line = (
        _standardised_trees(predictions, scales, support),
        Support.unbounded(1),
    )
    tilt, located_logs = fit_tilt(X, residuals / scales, per_tree, line, folds, rng)
    located_logs -= np.log(scales[np.hstack([held_out for _, held_out in folds])])
    next(stages)
    direct, direct_logs = fit_tilt(X, y, predictions.per_tree, support, folds, rng)
    next(stages, None)
    share = mixing_share(located_logs, direct_logs)
    return Column(compression, direct, LocatedTilt(location, scale, tilt, share))
