"""The public methods of every estimator of p(y | x)."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data import (
    Arguments,
    Calendar,
    Columns,
    Dataset,
    Declaration,
    FeatureEncoder,
    Needs,
    Outcome,
    prepared,
    read_columns,
    validated_weights,
)
from .._engine import AtomModel
from .._runtime import serial_blas
from .._tables import as_rows
from ..distributions import Distribution, is_censored
from ._chain_of_clones import ChainOfClones
from ._fallback import Fallback
from ._life_cycle import Estimator
from ._observed import ObservedModel, distribution_of
from ._validation import (
    mean_score,
    readable_table,
    validated_table,
    validated_targets,
    validated_y,
)

_MAX_SPARSE_COLUMNS = 1000  # Estimators work on dense rows.


class ConditionalDensityEstimator(RegressorMixin, Estimator, metaclass=ABCMeta):
    """Base of the estimators of p(y | x).

    A subclass writes `_fit`, and takes whichever it likes of the parameters `support`,
    `periodic`, `resolution`, `atoms` and `cv`.
    """

    encoder_: FeatureEncoder
    model_: Any
    fallback_: Fallback | None = None

    @abstractmethod
    def _fit(self, data: Dataset) -> Any:
        """Return the `ConditionalModel` of the rows that are at no atom."""

    def _needs(self) -> Needs:
        return Needs()

    def _declaration(self) -> Declaration:
        return Declaration.of(self)

    def _requested(self, X: Any) -> Any:
        return as_rows(X, self)

    def _inputs(self, X: ArrayLike) -> tuple[np.ndarray, ...]:
        """Return the arguments of the model's `densities`; the encoded X is first."""
        return (self.encoder_(self._columns(readable_table(self, X))),)

    def _predicted(self, X: ArrayLike) -> Distribution:
        inputs, model = self._inputs(X), self.model_
        if not isinstance(model, ChainOfClones):
            model = ObservedModel(model, self.target_, self.atom_model_, self.fallback_)
        zeros = np.zeros(len(inputs[0]), int)
        return distribution_of([model], zeros, inputs, self.encoder_)

    def _task_position(self, table: Any) -> int | None:
        """Return the column that is no feature, for a meta-learner."""
        return None

    def _task_codes(self, table: Any) -> np.ndarray | None:
        return None

    def _categorical(self) -> Collection[int] | None:
        """Return the labels of what `fit` read as categories, or None before that."""
        if not hasattr(self, "encoder_"):
            return None
        return {j: codes.labels for j, codes in self.encoder_.categories.items()}

    def _columns(self, table: Any) -> Columns:
        """Read a validated table: as in `fit`, if there has been one."""
        if self.kept_features_ is not None:
            table = table.tocsr() if issparse(table) else table
            table = table[:, self.kept_features_]
        categorical, skip = self._categorical(), self._task_position(table)
        if self._needs().delegates:
            return read_columns(table, categorical, skip=skip, anything=True)
        calendar = getattr(self, "calendar_", Calendar())  # Formats 1 and 2 have none.
        return calendar.with_cycles(table, categorical, skip)

    def _fullest_columns(self, table: Any, sample_weight: Any) -> np.ndarray | None:
        """Return which columns of a very wide sparse matrix to use, or None for all."""
        is_wide = issparse(table) and table.shape[1] > _MAX_SPARSE_COLUMNS
        if not is_wide or self._needs().delegates:
            return None
        warnings.warn(
            f"Of X's {table.shape[1]:,} sparse columns, only the "
            f"{_MAX_SPARSE_COLUMNS:,} with the most entries are used. To use all, "
            "put TruncatedSVD before the estimator.",
            stacklevel=4,
        )
        counts = validated_weights(sample_weight, table.shape[0]) @ (table != 0)
        return np.sort(np.argsort(-counts, kind="stable")[:_MAX_SPARSE_COLUMNS])

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        """Check `fit`'s arguments, and learn how features and y are encoded."""
        table, needs = validated_table(self, X, reset=True), self._needs()
        self.kept_features_ = self._fullest_columns(table, sample_weight)
        observed = validated_y(self, y, table.shape[0])
        if not needs.delegates:
            used = np.flatnonzero(validated_weights(sample_weight, table.shape[0]))
            self.calendar_ = Calendar.of(table, used, self._task_position(table))
        columns = self._columns(table)
        if observed.low is not observed.high and not needs.takes_censoring:
            raise ValueError(
                f"{type(self).__name__} cannot be fitted to a censored y. Use "
                "AutoCDE, ResidualKCEF or MixtureDensityNetwork, which maximise its "
                "likelihood."
            )
        cv, tasks = getattr(self, "cv", None), self._task_codes(table)
        given = Arguments(table, columns, y, observed, sample_weight, groups, cv, tasks)
        data, encoder = prepared(given, self._declaration(), needs)
        if encoder is not None:
            self.encoder_ = encoder
        return data

    def _fit_with_atoms(self, data: Dataset) -> None:
        self.atom_model_: AtomModel | None = None
        if data.outcome.each:
            self.model_ = ChainOfClones.of(self, data)
            return
        if len(data.outcome.atoms):
            self.atom_model_ = AtomModel.of(data)
            data = data[data.atom == len(data.outcome.atoms)]
        self.model_, needs = self._fit(data), self._needs()
        # A given bandwidth asks for a paper's method as it is.
        if needs.unskewed_features and not needs.delegates:
            self.fallback_ = Fallback.of(data)

    def _keep(self, target: Outcome) -> None:
        self.target_, self.support_ = target, target.support
        self.resolution_, self.atoms_ = target.kind.step_sizes, target.kind.all_atoms
        self.target_names_in_ = target.names

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate p(y | x). If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : table of shape (rows, features)
            An array, a sparse matrix, or a pandas, polars or pyarrow table. It may
            hold text, categories, booleans, dates, durations and gaps. A date, which
            may be ISO 8601 text, gives elapsed time and the daily, weekly and yearly
            cycles that the rows can support.
        y : array-like of shape (rows,) or (rows, columns)
        sample_weight : array-like of shape (rows,), optional
            A whole number is the same as repeating the row, and zero as leaving it
            out. Of other weights only the proportions matter.
        groups : array-like of shape (rows,), optional
            Each row's cluster, if predictions are for new clusters.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._dataset(X, y, sample_weight, groups)
            self._keep(data.outcome)
            self._fit_with_atoms(data)
        return self

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Return the distribution of y for each row.

        Parameters
        ----------
        X : table of shape (rows, features)

        Returns
        -------
        Distribution
        """
        check_is_fitted(self)
        with serial_blas():
            return self._predicted(self._requested(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the mean of y for each row.

        Parameters
        ----------
        X : array-like of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,) or (rows, columns)
        """
        return self.predict_distribution(X).mean()

    def log_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return log p(y | x): normalised, in nats, in the units of y.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        distribution = self.predict_distribution(X)
        observed = validated_targets(self, y, len(distribution))
        return distribution.logpdf(y if is_censored(y) else observed.low)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean of `log_density`; higher is better.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        return mean_score(self.log_density(X, y), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # `score` is not R^2.
        tags.target_tags.multi_output = True
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = True
        return tags
