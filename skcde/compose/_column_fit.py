"""Choose and fit the factor of one column of a `DensityChain`."""

from typing import Any

import numpy as np

from .._data import (
    Declaration,
    find_heaps,
    find_steps,
    parsed_support,
    tally,
    without_tie_warnings,
)
from ..base import fit_weighted, takes_censoring
from ..distributions import Steps, constant_columns
from ._factors import CategoryFactor, HeapedFactor

_MANY_HEAPS = 3  # From so many, heaps are a habit of rounding, and not special values.


def row_counts(weights: np.ndarray) -> np.ndarray:
    """Return how many rows each stands for, if the weights could be repeats."""
    counts = weights / weights.min()
    return counts if np.allclose(counts, counts.round()) else np.ones(len(weights))


def _with_inferred_types(estimator: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    """Set the sign, steps and atoms that it leaves open; or wrap it, for many heaps."""
    declared = Declaration.of(estimator)
    found: dict[str, Any] = {}
    if declared.support is None and not np.any(declared.periodic):
        found["support"] = (
            (0, np.inf) if y.min() >= 0 else (-np.inf, 0) if y.max() <= 0 else None
        )
    values, counts = tally(y, row_counts(weights))
    steps = find_steps(values, counts)
    if steps is None and not np.modf(values)[0].any() and np.abs(values).max() < 1e15:
        steps = Steps(1.0, 0.0)
    heaps = find_heaps(values, counts, steps)
    is_open = declared.resolution is None or declared.resolution == "auto"
    if (
        is_open
        and steps
        and len(heaps) >= _MANY_HEAPS
        and not np.any(declared.periodic)
        and takes_censoring(estimator)
    ):
        support = found.get("support", declared.support) or (-np.inf, np.inf)
        estimator.set_params(support=None, resolution=None, atoms=None)
        return HeapedFactor.unfitted(
            estimator, steps, np.ravel(support).astype(float), y, weights
        )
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
            if constant_columns(y[:, None])[0]:
                return fit_weighted(
                    estimator, X, _spread(y, estimator), weights, groups
                )
            factor = (
                _with_inferred_types(estimator, y, weights)
                if infer_types
                else estimator
            )
            is_heaped = isinstance(factor, HeapedFactor)
            fit_weighted(
                estimator, X, factor.bounds(y) if is_heaped else y, weights, groups
            )
            return factor
    except ValueError as error:
        error.add_note(f"This is the factor for column {name!r} of X, as its y.")
        raise
