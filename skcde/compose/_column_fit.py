"""Choose and fit the factor of one column of a `DensityChain`."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .._data import (
    Declaration,
    find_heaps,
    find_steps,
    fit_outcome,
    is_discrete,
    parsed_support,
    partition,
    tally,
    without_tie_warnings,
)
from .._engine import Recipe, Scores, Table, fit_factor, fit_weights
from ..base import Preset, fit_weighted
from ..distributions import Steps, constant_columns
from ._counts import JUDGED_ROWS, with_counts
from ._excess import ExcessFactor, find_floor
from ._factors import CategoryFactor, EstimatorFactor
from ._levels import LevelFactor, find_levels

_MIN_ROWS_FOR_TWO = 500  # To weigh a total against its excess on a tenth of them.


def _tally(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return tally(y, np.ones(len(y)))


def _steps(y: np.ndarray) -> Steps | None:
    is_whole = not np.modf(y)[0].any() and np.abs(y).max() < 1e15
    return find_steps(*_tally(y)) or (Steps(1.0, 0.0) if is_whole else None)


def _with_y(table: Table, y: np.ndarray) -> Table:
    column = y[:, None].astype(float)
    return table._replace(low=column, high=column)


def _with_inferred_types(estimator: Any, y: np.ndarray) -> Any:
    """Return a clone with the sign, steps and atoms that `estimator` leaves open."""
    declared, steps = Declaration.of(estimator), _steps(y)
    found: dict[str, Any] = {}
    if declared.support is None and not np.any(declared.periodic):
        found["support"] = (
            (0, np.inf) if y.min() >= 0 else (-np.inf, 0) if y.max() <= 0 else None
        )
    if declared.resolution is None or declared.resolution == "auto":
        is_stepped = steps and not np.any(declared.periodic)
        found["resolution"] = steps.size if steps and is_stepped else None
    if declared.atoms is None:
        heaps = find_heaps(*_tally(y), steps, isinstance(estimator, Preset))
        found["atoms"] = heaps.tolist() or None
    own = estimator.get_params(deep=False)
    return clone(estimator).set_params(**{k: v for k, v in found.items() if k in own})


def _spread(y: np.ndarray, estimator: Any) -> np.ndarray:
    """Spread a constant column, which no estimator would take, about its value."""
    declared = Declaration.of(estimator)
    support = parsed_support(declared.support, declared.periodic, y[:, None])
    offsets = max(1.0, 1e-9 * abs(y[0])) * np.linspace(-0.5, 0.5, len(y))
    return support.fold((y + offsets)[:, None])[:, 0]


@dataclass(frozen=True)
class ColumnPlan:
    """How to fit one column. The engine stands in for a default `estimator`."""

    name: Any
    estimator: Any
    is_default: bool
    is_category: bool
    infer_types: bool

    def _plain(self, estimator: Any, table: Table) -> Any:
        y, declared = table.low, Declaration.of(estimator)
        if self.is_default:
            support = parsed_support(declared.support, False, y)
            kind = support, *declared.discreteness(y, y, np.ones(len(y)), support)
            outcome = fit_outcome(y, y, table.weights, kind, None, warp=True, bulk=True)
            seed = check_random_state(estimator.random_state).randint(2**31 - 1)
            return fit_factor(table, outcome, Recipe(), seed)
        factor = EstimatorFactor(estimator, list(table.sizes))
        rows = estimator, factor.features(table.parents.values), y[:, 0], table.weights
        is_stepped = declared.resolution or is_discrete(*_tally(y[:, 0]))
        if table.groups is not None or is_stepped:
            fit_weighted(*rows, table.groups, table.places)
            return factor
        # Rows that agree here differ in other columns. A group for each keeps them from
        # being merged as copies, and a splitter is right to ignore such groups.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            fit_weighted(*rows, np.arange(len(y)), table.places)
        return factor

    def _typed(self, estimator: Any, table: Table, counted: bool = True) -> Any:
        y, some = table.low[:, 0], slice(JUDGED_ROWS)
        estimator = _with_inferred_types(estimator, y)
        factor, declared = self._plain(estimator, table), Declaration.of(estimator)
        if not (counted and declared.resolution) or np.any(declared.periodic):
            return factor
        steps = Steps.through(y[0], float(declared.resolution))
        logs = factor.log_density(table.parents.values[some], y[some])
        return with_counts(factor, table, np.exp(logs) * steps.size, steps)

    def _above(self, floor: int, table: Table, steps: Steps | None) -> ExcessFactor:
        y = table.low[:, 0]
        excess = y - table.parents.values[:, floor]
        excesses = _with_y(
            table, Steps(steps.size, 0.0).nearest(excess) if steps else excess
        )
        if len(y) < _MIN_ROWS_FOR_TWO or not (
            steps and len(find_heaps(*_tally(y), steps))
        ):
            return ExcessFactor(self._typed(self.estimator, excesses), floor, steps)
        folds = partition(len(y), table.groups, 10, np.random.RandomState(0))
        is_held = np.isin(np.arange(len(y)), min((test for _, test in folds), key=len))
        factor = self._typed(self.estimator, excesses.take(~is_held))
        total = self._typed(self.estimator, table.take(~is_held), counted=False)
        both = ExcessFactor(factor, floor, steps, total, 0.999)
        test = table.take(is_held)
        each = replace(both, total=None), both
        logs = np.column_stack(
            [f.log_density(test.parents.values, y[is_held]) for f in each]
        )
        shares = fit_weights(Scores(logs), test.weights, np.full(2, 2.0))
        return replace(both, share=both.share * shares[1])

    def _inferred(self, table: Table, recorded: Table) -> Any:
        estimator, y = self.estimator, table.low[:, 0]
        declared, steps = Declaration.of(estimator), _steps(y)
        settings = declared.support, declared.resolution, declared.atoms
        if any(s is not None for s in settings) or np.any(declared.periodic):
            return self._typed(estimator, table)
        takes_steps = {"support", "resolution"} <= set(estimator.get_params(deep=False))
        if takes_steps and not steps and (levels := find_levels(y, table.groups)):
            ranked = clone(estimator).set_params(support=(0, len(levels.values) - 1))
            return LevelFactor(
                self._typed(ranked, _with_y(table, levels.ranks(y))), levels
            )
        has_y = ~np.isnan(recorded.low[:, 0])
        floor = find_floor(recorded.parents[has_y], y[has_y], steps, _steps)
        if floor is None:
            return self._typed(estimator, table)
        has_both = has_y & ~np.isnan(recorded.parents.values[:, floor])
        return self._above(floor, table.take(has_both), steps)

    def fit(self, table: Table, recorded: Table) -> Any:
        """Return the factor, fitted on the rows that have a value.

        `recorded` has the same rows without imputed values, which may break a rule.
        """
        rows = ~np.isnan(table.low[:, 0])
        if rows.sum() < 2:
            raise ValueError(
                f"Column {self.name!r} of X has {rows.sum()} value(s); it needs 2."
            )
        table = table.take(rows)
        try:
            with without_tie_warnings():  # There has been one for all columns.
                if self.is_category:
                    factor, chances = CategoryFactor.of(self.estimator, table)
                    return with_counts(factor, table, chances)
                if constant_columns(table.low)[0]:
                    table = _with_y(table, _spread(table.low[:, 0], self.estimator))
                elif self.infer_types:
                    return self._inferred(table, recorded.take(rows))
                return self._plain(self.estimator, table)
        except ValueError as error:
            error.add_note(
                f"This is the factor for column {self.name!r} of X, as its y."
            )
            raise
