"""The estimators of p(y | x) that are the engine with a choice of members."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._data import Dataset, Needs
from ..distributions import Distribution
from ._conditional import ConditionalDensityEstimator
from ._validation import validated_table


class Preset(ConditionalDensityEstimator):
    """Its `_fit` returns a `Chain`, which encodes X and models atoms by itself."""

    random_state: Any

    def _needs(self) -> Needs:
        return Needs(
            bulk_units=True,
            takes_censoring=True,
            warps_steps=True,
            encoded_features=False,
        )

    def _rng(self) -> np.random.RandomState:
        # A fresh seed, since the rows were shuffled by the commonest one.
        return np.random.RandomState(
            check_random_state(self.random_state).randint(2**31 - 1)
        )

    def _categorical(self) -> Collection[int] | None:
        return self.model_.labels if hasattr(self, "model_") else None

    def _fit_with_atoms(self, data: Dataset) -> None:
        self.model_ = self._fit(data)

    def _offsets(self, X: ArrayLike) -> np.ndarray | None:
        """Return a regressor's predictions (rows, columns), if there is one."""
        return None

    def _predicted(self, X: ArrayLike) -> Distribution:
        columns = self._columns(validated_table(self, X, reset=False))
        return self.model_.distribution(columns, self._offsets(X))
