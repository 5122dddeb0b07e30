"""The user's regressor: its out-of-fold predictions, and a check that they are so."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._data import Dataset, Folds, Responses, winsorized
from .._learners import fit_forest, fit_linear_ridge
from .._members import expected_values, fit_line
from .._tables import as_table, column_position, with_column
from ..base import fit_weighted

# Set on simulated fits of trees, forests and boosting to seen and to unseen rows.
_SEEN_CORRELATION, _SEEN_ERROR_RATIO, _EXACT_ERROR_RATIO = 0.5, 0.7, 1e-6
_MIN_ROWS_TO_CHECK, _MAX_ROWS_TO_CHECK = 20, 2000


def checked_predictions(regressor: Any, X: Any) -> np.ndarray:
    predictions = np.asarray(regressor.predict(X), float).ravel()
    if not np.isfinite(predictions).all():
        raise ValueError(
            f"estimator={type(regressor).__name__} predicted NaN or infinity, "
            "so it cannot locate a density."
        )
    return predictions


def at_unit_exposure(X: Any, column: int | str) -> Any:
    table = as_table(X)
    return with_column(table, column_position(table, column), np.ones(table.shape[0]))


def as_rates(data: Dataset, column: int | str) -> Dataset:
    """Return the rows as a regressor of rates takes them: weighted by exposure."""
    exposure = data.columns.values[:, column_position(as_table(data.user_X), column)]
    return replace(
        data,
        user_X=at_unit_exposure(data.user_X, column),
        raw_y=data.raw_y / exposure[:, None],
        weights=data.weights * exposure,
    )


def has_seen(predictions: np.ndarray, X: np.ndarray, y: np.ndarray) -> bool:
    """Return whether `predictions` look as if they were fitted to these very rows.

    A model that is merely good differs from a rough one in ways that have nothing to
    do with its own errors. One that has seen a row has moved towards that row's noise.
    """
    X, y, predictions = (
        a[:_MAX_ROWS_TO_CHECK] for a in (X, winsorized(y), predictions)
    )
    ones, rng = np.ones(len(y)), np.random.RandomState(0)
    rivals = (
        fit_linear_ridge(X, y, ones, None)[1],
        fit_forest(X, y, ones, None, rng, n_pairs=20)[1].mean(1),
    )
    rough = min(rivals, key=lambda rival: np.abs(y - rival).mean())
    errors, gains = y - predictions, predictions - rough
    ratio = np.median(np.abs(errors)) / max(np.median(np.abs(y - rough)), 1e-6)
    if ratio < _EXACT_ERROR_RATIO:
        return bool(np.abs(y - rough).mean() > 1e-6)
    correlation = (
        errors @ gains / (np.linalg.norm(errors) * np.linalg.norm(gains) + 1e-300)
    )
    return bool(ratio < _SEEN_ERROR_RATIO and correlation > _SEEN_CORRELATION)


def cross_fit(
    regressor: Any, data: Dataset, column: int, folds: Folds
) -> tuple[Any, np.ndarray]:
    """Return a clone fitted to all rows, and out-of-fold predictions in y's units.

    Rows at atoms teach it nothing. A row that no fold holds out gets the former's
    prediction.
    """
    y, restore = data.raw_y[:, column], data.outcome.transform.restore
    is_open = np.isinf(data.high - data.low)[:, column]
    if is_open.any():  # A censored value stands in as its mean under a linear model.
        rows = Responses(data.Y[:, 0], data.low[:, 0], data.high[:, 0], data.weights)
        means = expected_values(rows, fit_line(data.X, rows)[1])
        y = np.where(is_open, restore(means[:, None])[:, 0], y)

    def fitted(rows: np.ndarray) -> Any:
        is_used = data.atom[rows] == len(data.outcome.atoms)
        if data.outcome.each:
            is_used = ~np.isin(y[rows], data.outcome.each[column][1])
        rows = rows[is_used] if is_used.any() else rows
        part = data[rows]
        return fit_weighted(
            clone(regressor),
            part.raw_X(),
            y[rows],
            part.weights,
            part.groups,
            part.rows,
        )

    whole = fitted(np.arange(len(data)))
    seen = checked_predictions(whole, data.raw_X())
    predictions = seen.copy()
    for train, held_out in folds:
        predictions[held_out] = checked_predictions(
            fitted(train), data[held_out].raw_X()
        )
    is_frozen = np.allclose(predictions, seen, 0, 1e-6 * np.ptp(seen))
    if is_frozen and len(y) >= _MIN_ROWS_TO_CHECK:
        centre, spread = np.median(y), y.std()
        if has_seen((seen - centre) / spread, data.X, (y - centre) / spread):
            warnings.warn(
                f"estimator={type(regressor).__name__} is not refitted, and seems to "
                "have been trained on these rows, so the densities will be far too "
                "narrow. Pass it unfrozen, or fit ResidualKCEF on other rows.",
                stacklevel=4,
            )
    return whole, predictions
