"""The estimator that `adapt` returns."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._data import (
    Arguments,
    Columns,
    assembled,
    check_values,
    factorized,
    places_among,
    validated_weights,
)
from .._persistence import saved
from .._tables import as_named_rows, as_table, column_names
from ..base import (
    ConditionalDensityEstimator,
    Dataset,
    distribution_of,
    validated_table,
    validated_targets,
)
from ..distributions import Distribution, Observations
from ._episodes import rows_of_tasks
from ._networks import Conditioned, TrainedNetworks
from ._task_column import check_labels


class Preprocessing(Protocol):
    """A frozen map from a user's raw rows to the features of a meta-learner."""

    def __call__(self, X: Any) -> tuple[Any, Any]:
        """Return the features and the task column. What `X` lacks is None."""


def context_rows(
    networks: TrainedNetworks,
    X: np.ndarray,
    observed: Observations,
    weights: np.ndarray,
) -> Dataset:
    """Return rows with encoded features `X` as the meta-learner saw its own.

    A gap or a category that training did not teach takes the column's centre.
    """
    if observed.low is not observed.high and networks.marginal is None:
        raise ValueError(
            "This meta-learner cannot be conditioned on a censored y. Use MetaCDE with "
            'loss="likelihood", or NeuralProcess, on one column that is no angle.'
        )
    given, rows = Arguments(None, Columns(X), None, observed), np.arange(len(X))
    target, encoder = networks.target, networks.encoder
    return assembled(given, rows, np.nan_to_num(X), weights, target, encoder)


@saved("AdaptedEstimator")
class AdaptedEstimator(ConditionalDensityEstimator):
    """A meta-learner's frozen networks, conditioned on one task or on several.

    It is an ordinary conditional estimator, made by :func:`skcde.adapt` or by a
    meta-learner's ``adapt``. `fit` trains nothing and only replaces the context, so a
    clone keeps the networks and can be cross-validated.

    Parameters
    ----------
    networks : object
        The trained networks, which refitting the meta-learner does not change.
    preprocessing : object or None, default=None
        The fitted steps of the pipeline that led to the meta-learner, likewise frozen.

    Attributes
    ----------
    tasks_ : list or None
        The labels of the context, if it had several. X then needs the task column,
        and a row with any other label gets the density of all tasks pooled.

    Examples
    --------
    >>> import skcde
    >>> X, y, _ = skcde.datasets.make_cosine_tasks(5, n_samples=20, random_state=0)
    >>> meta = skcde.MetaCDE(task_column=0, max_iter=5, random_state=0).fit(X, y)
    >>> isinstance(meta.adapt(X[:9, 1:], y[:9]), skcde.AdaptedEstimator)
    True
    """

    tasks_: list[Hashable] | None = None

    def __init__(
        self, networks: TrainedNetworks, *, preprocessing: Preprocessing | None = None
    ) -> None:
        self.networks = networks
        self.preprocessing = preprocessing

    def _encoded(self, X: Any) -> tuple[np.ndarray, Any]:
        """Return the encoded features, and the task column or None."""
        if self.preprocessing is None:
            table, column = validated_table(self, X, reset=False), None
        else:
            table, column = self.preprocessing(X)
        if table is None:  # There are no rows.
            return np.empty((0, len(self.encoder_.sources))), None
        return self.encoder_(self._columns(table)), column

    def _requested(self, X: Any) -> Any:
        """A request may leave out the task column, as a frame may."""
        if self.tasks_ is None and self.preprocessing is not None:
            return as_named_rows(X, getattr(self, "feature_names_in_", None), True)
        return super()._requested(X)

    def _inputs(self, X: ArrayLike) -> tuple[np.ndarray, ...]:
        return self._encoded(X)[:1]

    def _predicted(self, X: ArrayLike) -> Distribution:
        if self.tasks_ is None or not as_table(X).shape[0]:
            return super()._predicted(X)
        features, column = self._encoded(X)
        if column is None:
            raise ValueError(
                f"This estimator is adapted to {len(self.tasks_)} tasks, so X needs "
                "the task column to say which one each row belongs to."
            )
        labels, task = factorized(column)
        check_labels(labels)
        places = places_among(labels, self.tasks_, "of tasks")
        models = [
            (self.model_ if k is None else self.models_[k]).observed() for k in places
        ]
        return distribution_of(models, task, (features,), self.encoder_)

    def _keep_columns(self, X: Any) -> None:
        """Expect the meta-learner's features, or after preprocessing the raw ones."""
        encoder, names = self.networks.encoder, self.networks.feature_names
        self.encoder_, self.kept_features_ = encoder, None
        self.calendar_ = self.networks.calendar
        self.n_features_in_ = encoder.n_features - len(self.calendar_.sources)
        if self.preprocessing is not None:
            self.n_features_in_ = as_table(X).shape[1]
            names = np.array(column_names(X), object) if column_names(X) else None
        if names is not None:
            self.feature_names_in_ = names

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        target = self.networks.target
        self._keep(target)
        self._keep_columns(X)
        features, column = self._encoded(X)
        n = len(features)
        if not n and not len(y):
            y, sample_weight = np.empty((0, target.support.n_columns)), None
        observed = validated_targets(self, y, n)
        weights = validated_weights(sample_weight, n)
        used = np.flatnonzero(weights)
        low, high = observed.low[used], observed.high[used]
        check_values(low, high, used, target.support, target.steps, target.atoms)
        data = context_rows(self.networks, features, observed, weights)
        if column is not None:
            labels, task = factorized(column)
            if len(labels) > 1:
                check_labels(labels)
                self.tasks_ = [labels[code] for code in np.unique(task[used])]
                data = replace(data, tasks=task)
        return data[used]

    def _fit(self, data: Dataset) -> Conditioned:
        return self.networks.condition(data)

    def _fit_with_atoms(self, data: Dataset) -> None:
        """Condition on each task's rows. With several tasks, `model_` is given none."""
        if data.tasks is not None:
            task = np.unique(data.tasks, return_inverse=True)[1]
            self.models_ = [self._fit(data[rows]) for rows in rows_of_tasks(task)]
            data = data[:0]
        self.model_ = self._fit(data)
        self.atom_model_ = self.model_.atoms
