"""The estimator that `adapt` returns."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._data import Arguments, Columns, assembled, check_values, validated_weights
from .._persistence import saved
from .._tables import as_table, column_names
from ..base import (
    ConditionalDensityEstimator,
    Dataset,
    validated_table,
    validated_targets,
)
from ..distributions import Observations
from ._networks import TaskModel, TrainedNetworks


class Preprocessing(Protocol):
    """A frozen map from a user's raw rows to the features of a meta-learner."""

    def __call__(self, X: Any, *, is_context: bool) -> Any: ...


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
    """A meta-learner's frozen networks, conditioned on one task.

    It is an ordinary conditional estimator, made by :func:`skcde.adapt` or by a
    meta-learner's ``adapt``. `fit` trains nothing and only replaces the context, so a
    clone keeps the networks and can be cross-validated.

    Parameters
    ----------
    networks : object
        The trained networks, which refitting the meta-learner does not change.
    preprocessing : object or None, default=None
        The fitted steps of the pipeline that led to the meta-learner, likewise frozen.

    Examples
    --------
    >>> import skcde
    >>> X, y, _ = skcde.datasets.make_cosine_tasks(5, n_samples=20, random_state=0)
    >>> meta = skcde.MetaCDE(task_column=0, max_iter=5, random_state=0).fit(X, y)
    >>> isinstance(meta.adapt(X[:9, 1:], y[:9]), skcde.AdaptedEstimator)
    True
    """

    def __init__(
        self, networks: TrainedNetworks, *, preprocessing: Preprocessing | None = None
    ) -> None:
        self.networks = networks
        self.preprocessing = preprocessing

    def _encoded(self, X: Any, *, is_context: bool) -> np.ndarray:
        if self.preprocessing is None:
            table = validated_table(self, X, reset=False)
        else:
            table = self.preprocessing(X, is_context=is_context)
        if table is None:  # There are no rows.
            return np.empty((0, len(self.encoder_.sources)))
        return self.encoder_(self._columns(table))

    def _inputs(self, X: ArrayLike) -> tuple[np.ndarray, ...]:
        return (self._encoded(X, is_context=False),)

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
        features = self._encoded(X, is_context=True)
        n = len(features)
        if not n and not len(y):
            y, sample_weight = np.empty((0, target.support.n_columns)), None
        observed = validated_targets(self, y, n)
        weights = validated_weights(sample_weight, n)
        used = np.flatnonzero(weights)
        low, high = observed.low[used], observed.high[used]
        check_values(low, high, used, target.support, target.steps, target.atoms)
        return context_rows(self.networks, features, observed, weights)[used]

    def _fit(self, data: Dataset) -> TaskModel:
        return self.networks.condition(data)

    def _fit_with_atoms(self, data: Dataset) -> None:
        self.model_ = self._fit(data)
        self.atom_model_ = self.model_.atoms
