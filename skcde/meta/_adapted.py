"""The estimator that `adapt` returns."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._persistence import saved
from ..base import (
    ConditionalDensityEstimator,
    parsed_support,
    validated_targets,
    validated_X,
)
from ..distributions import Support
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
    """

    def __init__(self, networks: Networks) -> None:
        self.networks = networks

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Condition on the rows of a task; one row is enough.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            The meta-learner's columns, without the task column.
        y : array-like of shape (rows,) or (rows, columns)

        Returns
        -------
        self
        """
        networks, support = self.networks, self.networks.support
        with self._fitting():
            self.x_units_, self.y_units_ = networks.x_units, networks.y_units
            self.support_, self.n_features_in_ = support, len(networks.x_units.mean)
            self.target_names_in_ = networks.target_names
            if networks.feature_names is not None:
                self.feature_names_in_ = networks.feature_names
            features = self.x_units_.standardise(validated_X(self, X, reset=False))
            Y = validated_targets(self, y, len(features))
            parsed_support(
                np.c_[support.low, support.high].tolist(), support.periodic, Y
            )
            self.model_ = self._fit(features, self.y_units_.standardise(Y), support)
        return self

    def _fit(self, X: np.ndarray, Y: np.ndarray, support: Support) -> TaskModel:
        return self.networks.condition(X, Y)
