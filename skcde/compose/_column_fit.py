"""Choose and fit the factor of one column of a `DensityChain`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._data import (
    Declaration,
    find_heaps,
    find_steps,
    is_discrete,
    parsed_support,
    partition,
    row_counts,
    tally,
    without_tie_warnings,
)
from ..base import fit_weighted, takes_censoring
from ..distributions import Steps, constant_columns
from ._excess import ExcessFactor
from ._factors import CategoryFactor
from ._heaps import HeapedFactor, HurdleFactor, count_peaks, marginal_scores
from ._levels import LevelFactor, find_levels
from ._stacked import stacking_weights

_MANY_HEAPS = 3  # From so many, heaps are a habit of rounding, and not special values.
_COMMON_SHARE = 0.05  # Among many heaps, one so common is a class of its own.
_MIN_REST = 50  # Rows left for the other values, without which there are no classes.
# An order between two columns is a rule if no row breaks it, though by chance this
# share of the rows would, and this many of them.
_CHANCE_SHARE, _CHANCE_ROWS = 0.1, 20
_MIN_ROWS_FOR_TWO, _N_FOLDS = 500, 10  # To weigh a total against its excess on a fold.


def _steps(y: np.ndarray, weights: np.ndarray) -> Steps | None:
    is_whole = not np.modf(y)[0].any() and np.abs(y).max() < 1e15
    found = find_steps(*tally(y, row_counts(weights)))
    return found or (Steps(1.0, 0.0) if is_whole else None)


def _floor(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, steps: Steps | None
) -> int | None:
    """Return the feature that y is never below, as an end is never before its start.

    It must keep y's sign and steps. Of several, the one that binds most is taken.
    """
    ordered, chances = np.sort(y), {}
    for k, column in enumerate(X.T):
        if column.dtype == object and not all(isinstance(v, float) for v in column):
            continue
        x = column.astype(float)
        known = ~np.isnan(x)
        x, excess = x[known], (y - x)[known]
        if known.mean() < 0.9 or excess.min() < 0 or x.min() < 0 <= y.min():
            continue
        fits = steps.holds(x).all() if steps else _steps(x, weights[known]) is None
        if fits and y.max() > 0 and not constant_columns(excess[:, None])[0]:
            chances[k] = np.searchsorted(ordered, x).mean() / len(y)
    least = max(_CHANCE_SHARE, _CHANCE_ROWS / len(y))
    chance, best = max(((c, k) for k, c in chances.items()), default=(0, None))
    return best if chance >= least else None


def _with_inferred_types(estimator: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    """Set the sign, steps and atoms that it leaves open; or wrap it, for many heaps."""
    declared = Declaration.of(estimator)
    found: dict[str, Any] = {}
    if declared.support is None and not np.any(declared.periodic):
        found["support"] = (
            (0, np.inf) if y.min() >= 0 else (-np.inf, 0) if y.max() <= 0 else None
        )
    values, counts = tally(y, row_counts(weights))
    steps = _steps(y, weights)
    heaps = find_heaps(values, counts, steps)
    is_open = declared.resolution is None or declared.resolution == "auto"
    if (
        is_open
        and steps
        and max(len(heaps), count_peaks(values, counts, steps)) >= _MANY_HEAPS
        and not np.any(declared.periodic)
        and takes_censoring(estimator)
    ):
        support = found.get("support", declared.support) or (-np.inf, np.inf)
        estimator.set_params(support=None, resolution=None, atoms=None)
        return HeapedFactor.unfitted(estimator, steps, support)
    if is_open:
        found["resolution"] = (
            None if steps is None or np.any(declared.periodic) else steps.size
        )
    if declared.atoms is None:
        found["atoms"] = heaps.tolist() or None
    own = estimator.get_params(deep=False)
    return estimator.set_params(**{k: v for k, v in found.items() if k in own})


def _spread(y: np.ndarray, estimator: Any) -> np.ndarray:
    """Spread a constant column, which no estimator would take, about its value."""
    declared = Declaration.of(estimator)
    support = parsed_support(declared.support, declared.periodic, y[:, None])
    offsets = max(1.0, 1e-9 * abs(y[0])) * np.linspace(-0.5, 0.5, len(y))
    return support.fold((y + offsets)[:, None])[:, 0]


class _Rows(NamedTuple):
    """The arguments of `fit_weighted`."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "_Rows":
        groups = None if self.groups is None else self.groups[rows]
        return _Rows(self.X[rows], self.y[rows], self.weights[rows], groups)


def _fitted_heaps(heaped: HeapedFactor, rows: _Rows) -> HeapedFactor:
    X, y, weights, groups = rows
    knots, scores = marginal_scores(heaped.steps.nearest(y), weights, heaped.steps)
    heaped = replace(heaped, knots=knots, scores=scores)
    fit_weighted(heaped.estimator, X, heaped.bounds(y), weights, groups)
    return heaped


def _typed_factor(estimator: Any, rows: _Rows) -> Any:
    """Return the fitted factor, of the types that the column turns out to have."""
    X, y, weights, groups = rows
    factor = _with_inferred_types(estimator, y, weights)
    if not isinstance(factor, HeapedFactor):
        return fit_weighted(factor, *rows)
    y = factor.steps.nearest(y)
    values, masses = tally(y, weights)
    common = values[masses >= _COMMON_SHARE * weights.sum()]
    rest = ~np.isin(y, common)
    if rest.all() or rest.sum() < _MIN_REST or np.ptp(y[rest]) == 0:
        return _fitted_heaps(factor, rows)
    codes = np.where(rest, len(common), np.searchsorted(common, y))
    choice = CategoryFactor.of(None, X, codes, weights, groups)
    return HurdleFactor(common, choice, _fitted_heaps(factor, rows.take(rest)))


def _excess_factor(
    estimator: Any, rows: _Rows, floor: int, steps: Steps | None
) -> ExcessFactor:
    rows = rows.take(~np.isnan(rows.X[:, floor].astype(float)))
    y = rows.y - rows.X[:, floor].astype(float)
    excess = rows._replace(y=y if steps is None else Steps(steps.size, 0.0).nearest(y))
    total = _with_inferred_types(clone(estimator), rows.y, rows.weights)
    if len(y) < _MIN_ROWS_FOR_TWO or not isinstance(total, HeapedFactor):
        return ExcessFactor(_typed_factor(estimator, excess), floor, steps)
    folds = partition(len(y), rows.groups, _N_FOLDS, np.random.RandomState(0))
    train, held_out = min(folds, key=lambda fold: len(fold[1]))
    factor = ExcessFactor(_typed_factor(estimator, excess.take(train)), floor, steps)
    total, (X, y, weights, _) = (
        _fitted_heaps(total, rows.take(train)),
        rows.take(held_out),
    )
    both = replace(factor, total=total, share=0.999)
    logs = np.column_stack([each.log_density(X, y) for each in (factor, both)])
    return replace(both, share=both.share * stacking_weights(logs, weights)[1])


def _numeric_factor(estimator: Any, rows: _Rows) -> Any:
    declared = Declaration.of(estimator)
    settings = declared.support, declared.resolution, declared.atoms
    is_open = all(s is None for s in settings) and not np.any(declared.periodic)
    steps = _steps(rows.y, rows.weights)
    takes_steps = {"support", "resolution"} <= set(estimator.get_params(deep=False))
    if is_open and takes_steps and not steps and (levels := find_levels(*rows[1:])):
        estimator.set_params(support=(0, len(levels.values) - 1))
        ranks = rows._replace(y=1.0 * levels.ranks(rows.y))
        return LevelFactor(_typed_factor(estimator, ranks), levels)
    floor = _floor(*rows[:3], steps) if is_open else None
    if floor is None:
        return _typed_factor(estimator, rows)
    return _excess_factor(estimator, rows, floor, steps)


def _own_groups(
    estimator: Any, y: np.ndarray, weights: np.ndarray, infer_types: bool
) -> np.ndarray | None:
    """Return a group for each row, unless y is discrete.

    Rows that agree in a factor's columns differ in others, so they are no copies and
    must not be merged. The factor of a discrete y keeps them apart by itself.
    """
    has_steps = Declaration.of(estimator).resolution or (
        infer_types and _steps(y, weights)
    )
    if has_steps or is_discrete(*tally(y, row_counts(weights))):
        return None
    return np.arange(len(y))


def fitted_factor(
    estimator: Any,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    *,
    name: Any,
    is_category: bool,
    infer_types: bool,
) -> Any:
    """Return the factor of the column `y`, fitted on the rows that have a value."""
    rows = ~np.isnan(y)
    if rows.sum() < 2:
        raise ValueError(f"Column {name!r} of X has {rows.sum()} value(s); it needs 2.")
    X, y, weights = X[rows], y[rows], weights[rows] / weights[rows].mean()
    groups = None if groups is None else groups[rows]
    try:
        with without_tie_warnings():  # There has been one for all columns.
            if is_category:
                return CategoryFactor.of(estimator, X, y, weights, groups)
            if groups is None:
                groups = _own_groups(estimator, y, weights, infer_types)
            if constant_columns(y[:, None])[0]:
                y = _spread(y, estimator)
            elif infer_types:
                return _numeric_factor(estimator, _Rows(X, y, weights, groups))
            return fit_weighted(estimator, X, y, weights, groups)
    except ValueError as error:
        error.add_note(f"This is the factor for column {name!r} of X, as its y.")
        raise
