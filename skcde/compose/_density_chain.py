"""A joint density as a product of conditional ones."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._compat import HasMethods, StrOptions
from .._data import (
    Arguments,
    Calendar,
    Columns,
    Declaration,
    is_discrete,
    prepared,
    row_labels,
    tally,
    validated_weights,
    warn_of_ties,
)
from .._engine import Chain, Factor, Table
from .._persistence import saved
from .._runtime import parallel_map, progress
from .._tables import as_rows, as_table
from ..base import Dataset, DensityEstimator, Needs, seeded_clone, validated_table
from ..distributions import Observations, constant_columns
from ..residual import ResidualKCEF
from . import _particles as particles
from ._column_fit import ColumnPlan
from ._copies import recur_by_chance
from ._factors import EstimatorFactor
from ._gaps import completed
from ._parents import ancestral_order, parent_positions, position_of
from ._schema import Schema


def _as_estimator(factor: Any, plan: ColumnPlan) -> Any:
    """Return a factor as the estimator that it stands for, if there is one."""
    if isinstance(factor, EstimatorFactor):
        return factor.estimator
    return plan.estimator._holding(factor) if isinstance(factor, Factor) else factor


@saved("DensityChain")
class DensityChain(DensityEstimator):
    """A joint density p(x) = prod_j p(x_j | parents of j).

    Every factor is a density of one column, so the product is normalised in any
    dimension, is sampled column by column, and shows which column makes a row unlikely.

    X may be a table with text, categories, booleans and gaps. A categorical column's
    factor is a classifier, and its term is a log probability. Counts among similar
    rows keep links such as that of a city to its country. Gaps are imputed for the
    fit, and integrated out of a score. Samples carry no guarantee of privacy.

    A date, a duration or a time of day is a number of days. If its values lie whole
    days, hours, minutes or seconds apart, that is its factor's ``resolution``. Whole
    days are those of the local clock.

    Parameters
    ----------
    estimator : conditional density estimator or mapping, default=None
        Any of skcde's, cloned for each numeric column; None means ``ResidualKCEF()``.
        A mapping gives one for some columns, by name or position, and may give a
        classifier for a categorical one.
    parents : {"full", "markov"} or mapping, default="full"
        What a column is conditioned on: all columns before it, the one before it, or
        those that the mapping lists for it, by name or position. A column that the
        mapping omits has no parents.
    n_jobs : int, default=None
        How many factors joblib fits at once.
    random_state : int, RandomState or None, default=None
        Seeds the factors, unless `estimator` has a seed of its own.
    verbose : bool, default=False
        Whether to show progress.
    infer_types : bool, default=False
        Whether to find each numeric column's sign, steps (even or not) and heaps, and
        a parent that it is never below, so that samples keep to them. A column of one
        or two values is then categorical.

    Attributes
    ----------
    estimators_ : list of estimators
        Each column's fitted factor. Those of categories, and some that `infer_types`
        chooses, are internal objects.
    parents_ : list of list of int
        The positions of each column's parents.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (columns,)
        Only if X has string column names.

    Examples
    --------
    Each value of the row (1, -1) is common, but the second is odd given the first:

    >>> import numpy as np
    >>> from skcde import DensityChain
    >>> rng = np.random.default_rng(0)
    >>> X = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 300)
    >>> chain = DensityChain(random_state=0).fit(X)
    >>> chain.log_density_by_column([[1, 1], [1, -1]]) < -4
    array([[False, False],
           [False,  True]])
    >>> chain.sample(5, random_state=0).shape
    (5, 2)
    """

    _parameter_constraints = {
        "estimator": [
            HasMethods(["fit", "log_density", "predict_distribution"]),
            Mapping,
            None,
        ],
        "infer_types": ["boolean"],
        "parents": [StrOptions({"full", "markov"}), Mapping],
    }
    model_: Any

    def __init__(
        self,
        estimator: Any = None,
        parents: Any = "full",
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        infer_types: bool = False,
    ) -> None:
        self.estimator = estimator
        self.parents = parents
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.infer_types = infer_types

    def _table(self, X: Any, *, reset: bool) -> Any:
        if issparse(X):
            raise TypeError("DensityChain takes no sparse X. Pass X.toarray().")
        return validated_table(self, X, reset=reset)

    def _dataset(self, X: Any, sample_weight: Any, groups: Any) -> Dataset:
        table = self._table(X, reset=True)
        no_y = np.zeros((table.shape[0], 1))
        observed = Observations(no_y, no_y, None)
        used = np.flatnonzero(validated_weights(sample_weight, len(no_y)))
        columns = Calendar.of(table, used).in_days(table)
        given = Arguments(table, columns, no_y, observed, sample_weight, groups)
        # As the levels of a single category, equal rows all count as rows.
        codes, kind = row_labels(columns.values), (Declaration(), Needs(delegates=True))
        as_one = Columns(1.0 * codes[:, None], {0: np.arange(codes.max() + 1)})
        data = prepared(replace(given, columns=as_one), *kind)[0]
        are_distinct = len(data) == len(np.unique(data.rows))
        if are_distinct or recur_by_chance(columns[data.rows]):
            return data
        return prepared(given, *kind)[0]

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.schema_.read(self._table(X, reset=False))

    @property
    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _plans(
        self, schema: Schema, X: np.ndarray, rng: np.random.RandomState
    ) -> list[ColumnPlan]:
        given = self.estimator
        own = given if isinstance(given, Mapping) else {}
        own = {position_of(key, self._names, "estimator"): own[key] for key in own}
        shared, plans = None if isinstance(given, Mapping) else given, []
        for j, name in enumerate(self._names):
            is_category = j in schema.labels
            factor = own.get(j, None if is_category else shared)
            method = "predict_proba" if is_category else "predict_distribution"
            if j in own and not hasattr(factor, method):
                raise ValueError(
                    f"estimator gives {factor!r} for the column {name!r}, which needs "
                    f"one with {method}."
                )
            is_default = factor is None
            factor = ResidualKCEF() if is_default and not is_category else factor
            factor = None if factor is None else seeded_clone(factor, rng)
            step = getattr(schema.calendar.columns.get(j), "step", None)
            is_whole = step == 1 and not np.modf(np.nan_to_num(X[:, j]))[0].any()
            is_inferred = self.infer_types and is_whole
            if step and not is_inferred and getattr(factor, "resolution", 0) is None:
                factor = clone(factor).set_params(resolution=step)
            plans.append(
                ColumnPlan(name, factor, is_default, is_category, self.infer_types)
            )
        return plans

    def _check_ties(
        self, data: Dataset, X: np.ndarray, plans: list[ColumnPlan]
    ) -> None:
        if len(data.user_X) < 2:
            raise ValueError("Found 1 sample, but a density needs at least 2.")
        if constant_columns(np.nan_to_num(X)).all():
            raise ValueError("X is constant, so it has no density.")
        tied = []
        for j, plan in enumerate(plans):
            kind, y = Declaration.of(plan.estimator), X[~np.isnan(X[:, j]), j]
            is_declared = kind.resolution is not None or kind.atoms is not None
            if is_declared or plan.infer_types or plan.is_category or not len(y):
                continue
            if is_discrete(*tally(y, np.ones(len(y)))):
                tied.append(j)
        has_types = self.infer_types or any(plan.is_category for plan in plans)
        remedy = "infer_types=True models steps and heaps as such."
        values = {self._names[j]: X[~np.isnan(X[:, j]), j] for j in tied}
        warn_of_ties("X", values, remedy, len(X), 0 if has_types else len(data.user_X))

    def _fit(self, data: Dataset) -> Any:
        schema = Schema.of(data.user_X, data.rows, max_values=2 * self.infer_types)
        X, rng = schema.read(data.raw_X()), check_random_state(self.random_state)
        plans = self._plans(schema, X, rng)
        self._check_ties(data, X, plans)
        self.schema_ = schema
        self.parents_ = parent_positions(self.parents, self._names)
        order = ancestral_order(self.parents_, self._names)

        def table(values: np.ndarray, j: int, parents: list[int]) -> Table:
            labels = {
                i: schema.labels[k] for i, k in enumerate(parents) if k in schema.labels
            }
            features, y = Columns(values[:, parents], labels), values[:, [j]]
            return Table(features, y, y, data.weights, data.groups, places=data.rows)

        filled = completed(X, self.parents_, plans, table, rng)

        def tables(j: int) -> tuple[Table, Table]:
            own = table(filled, j, self.parents_[j])
            return own, own if filled is X else table(X, j, self.parents_[j])

        columns = progress(range(X.shape[1]), "Factors", self.verbose)
        if self.estimator is None and self.n_jobs is None and not self.verbose:
            # Ours are safe in threads.
            factors = parallel_map(lambda j: plans[j].fit(*tables(j)), columns)
        else:
            factors = Parallel(self.n_jobs)(
                delayed(plans[j].fit)(*tables(j)) for j in columns
            )
        self.estimators_ = list(map(_as_estimator, factors, plans))
        return Chain(factors, self.parents_, order, schema.labels)

    def log_density(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x), of shape (rows,), with each row's gaps integrated out."""
        return self.log_density_by_column(X).sum(1)

    def _condition(self, given: Mapping[Any, Any]) -> np.ndarray:
        """Return the row (1, columns) that has the given values, and NaN elsewhere."""
        cells = np.full((1, self.n_features_in_), None)
        for key, value in given.items():
            cells[0, position_of(key, self._names, "given")] = value
        row = self.schema_.read(cells)
        for key, value in given.items():
            j = position_of(key, self._names)
            is_new = j in self.schema_.labels and row[0, j] < 0
            if is_new or np.isnan(row[0, j]) or self._on_steps(row[0], j) != row[0, j]:
                raise ValueError(
                    f"given has {value!r} for the column {key!r}, which is impossible: "
                    "that is none of its categories or steps."
                )
        return row

    def _on_steps(self, X: np.ndarray, j: int) -> np.ndarray:
        factor = self.estimators_[j]
        steps = getattr(getattr(factor, "target_", factor), "steps", None)
        y = X[..., j]
        return y if steps is None else np.where(steps.holds(y), y, steps.nearest(y))

    def sample(
        self,
        n_samples: int = 1,
        random_state: Any = None,
        given: Mapping[Any, Any] | None = None,
        as_frame: bool = False,
    ) -> Any:
        """Draw rows from the fitted density.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or None, default=None
        given : mapping of column to value, optional
            Values that every row has. The columns before them are drawn by importance
            resampling, with an error or a warning if few effective draws are left.
        as_frame : bool, default=False
            Whether to return the kind of table that `fit` got, with its names, types
            and categories; pandas if that was an array.

        Returns
        -------
        ndarray or table of shape (n_samples, columns)
            An array holds objects if any category is no number, or if there are times.
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        row = self._condition(given) if given else None
        X = particles.sample(
            self.model_, n_samples, check_random_state(random_state), row
        )
        return self.schema_.frame(X) if as_frame else self.schema_.array(X)

    def impute(self, X: ArrayLike) -> Any:
        """Return a copy of `X` with its gaps filled, given each row's other values.

        A number becomes its mean, on its column's steps, and a category its mode. A
        number that serves as a code becomes the likely value nearest to its mean.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        table of shape (rows, columns)
            Of the same kind as `X`.
        """
        values = self._inputs(X)
        filled = particles.imputed(self.model_, values)
        filled = np.column_stack(
            [self._on_steps(filled, j) for j in range(len(self._names))]
        )
        return self.schema_.filled(as_table(as_rows(X, self)), np.isnan(values), filled)

    def log_density_by_column(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x_j | parents of j) for each column: the terms of `log_density`.

        A term far below what is usual for its column marks the value that makes a row
        anomalous, given that value's parents. A gap's term is 0.

        Parameters
        ----------
        X : array-like of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows, columns)
        """
        inputs = self._inputs(X)
        return particles.terms(self.model_, inputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
