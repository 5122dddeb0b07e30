"""The estimator that `adapt` returns."""

from typing import Any

import numpy as np

from .._data import Arguments, assembled, check_values, validated_weights
from .._persistence import saved
from ..base import (
    AtomModel,
    ConditionalDensityEstimator,
    Dataset,
    validated_table,
    validated_targets,
)
from ._networks import Networks, TaskModel


@saved("AdaptedEstimator")
class AdaptedEstimator(ConditionalDensityEstimator):
    """A meta-learner's frozen networks, conditioned on one task.

    It is an ordinary conditional estimator. `fit` trains nothing and only replaces
    the context, so a clone keeps the networks and can be cross-validated.

    Parameters
    ----------
    networks : object
        The trained networks, which refitting the meta-learner does not change.

    Examples
    --------
    >>> import skcde
    >>> X, y, _ = skcde.datasets.make_cosine_tasks(5, n_samples=20, random_state=0)
    >>> meta = skcde.MetaCDE(task_column=0, max_iter=5, random_state=0).fit(X, y)
    >>> isinstance(meta.adapt(X[:9, 1:], y[:9]), skcde.AdaptedEstimator)
    True
    """

    def __init__(self, networks: Networks) -> None:
        self.networks = networks

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        """Encode a context as the meta-learner's rows were encoded."""
        encoder, target = self.networks.encoder, self.networks.target
        self.encoder_, self.kept_features_ = encoder, None
        self.n_features_in_ = len(encoder.units.mean) + len(encoder.categories)
        if self.networks.feature_names is not None:
            self.feature_names_in_ = self.networks.feature_names
        self._keep(target)
        table = validated_table(self, X, reset=False)
        columns, observed = self._columns(table), validated_targets(self, y, len(table))
        weights, rows = (
            validated_weights(sample_weight, len(table)),
            np.arange(len(table)),
        )
        check_values(*observed[:2], rows, target.support, target.steps, target.atoms)
        given, X = (
            Arguments(table, columns, y, observed),
            np.nan_to_num(encoder(columns)),
        )
        return assembled(given, rows, X, weights, target, encoder)[weights > 0]

    def _fit_atoms(self, data: Dataset) -> AtomModel:
        assert self.networks.atom_model is not None
        return self.networks.atom_model

    def _fit(self, data: Dataset) -> TaskModel:
        return self.networks.condition(data.X, data.Y)
