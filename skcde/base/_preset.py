"""The estimators of p(y | x) that are the engine with a choice of members."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data import (
    Dataset,
    Declaration,
    Needs,
    is_auto,
    validated_weights,
    without_tie_warnings,
)
from .._engine import Exposed, fit_exposed
from .._tables import as_table, column_position
from ..distributions import Distribution
from ._conditional import ConditionalDensityEstimator
from ._exposure import accruing, check_accruals, exposures
from ._validation import readable_table, validated_y


class Preset(ConditionalDensityEstimator):
    """Its `_fit` returns a `Chain`, which encodes X and models atoms by itself."""

    random_state: Any
    atoms: Any
    exposure: int | str | None

    def _declaration(self) -> Declaration:
        declared = super()._declaration()
        return declared if self.exposure is None else accruing(declared)

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        if self.exposure is None:
            return super()._dataset(X, y, sample_weight, groups)
        table = as_table(X)
        exposure = exposures(table, self.exposure)
        weights = validated_weights(sample_weight, len(exposure))
        check_accruals(validated_y(self, y, len(exposure)), exposure, weights > 0)
        if not exposure.all():  # Such rows say nothing.
            given = 1 if sample_weight is None else np.asarray(sample_weight, float)
            sample_weight = given * (exposure > 0)
        with without_tie_warnings():
            return super()._dataset(X, y, sample_weight, groups)

    def _exposed(self, data: Dataset, offsets: np.ndarray | None = None) -> Exposed:
        """Return the model of a y that accrues over the exposure."""
        assert self.exposure is not None
        column = column_position(as_table(data.user_X), self.exposure)
        if column in data.columns.labels or self.kept_features_ is not None:
            raise ValueError(
                f"The exposure in column {self.exposure!r} of X must be of a numeric "
                "type, in a table that is dense or has at most 1,000 columns."
            )
        model = fit_exposed(data, column, self._rng(), offsets)
        if self.atoms is not None and not is_auto(self.atoms) and np.size(self.atoms):
            model = replace(model, kind=replace(model.kind, atoms=np.zeros(1)))
        self._keep(
            replace(data.outcome, steps=model.kind.steps, atoms=model.kind.atoms)
        )
        return model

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
        table = readable_table(self, X)
        if isinstance(self.model_, Exposed):
            exposures(table, self.model_.column)
        return self.model_.distribution(self._columns(table), self._offsets(X))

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
