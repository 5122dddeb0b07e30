"""The estimators of p(y | x) that are the engine with a choice of members."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import Dataset, Needs
from ..distributions import Distribution
from ._conditional import ConditionalDensityEstimator
from ._validation import readable_table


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
        columns = self._columns(readable_table(self, X))
        return self.model_.distribution(columns, self._offsets(X))

    def novelty(self, X: ArrayLike) -> np.ndarray:
        """Return how unlike the training rows each row is, from 0 to 1.

        It is the share of training rows that lie nearer to the other training rows than
        this one does, in a metric that weighs columns by how much they matter. So it is
        about uniform on rows like the old ones, and 1 beyond them all. A complete row
        that training had gets 0, as most do in a table of categories. See :doc:`/rows`.

        Parameters
        ----------
        X : table of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> import numpy as np
        >>> from skcde import ResidualKCEF
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 1))
        >>> model = ResidualKCEF(random_state=0).fit(X, (X + noise).ravel())
        >>> model.novelty([X[0], [9.0]])
        array([0., 1.])
        """
        check_is_fitted(self)
        return self.model_.novelty(self._columns(readable_table(self, X)))
