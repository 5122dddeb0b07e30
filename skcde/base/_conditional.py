"""The public methods of every estimator of p(y | x)."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..distributions import (
    ConditionalModel,
    Distribution,
    Support,
    Units,
    constant_columns,
)
from ._life_cycle import Estimator
from ._parameters import parsed_support
from ._ties import without_ties
from ._validation import (
    mean_score,
    target_names,
    validated_targets,
    validated_X,
    validated_y,
)


class ConditionalDensityEstimator(RegressorMixin, Estimator, metaclass=ABCMeta):
    """Base of the estimators of p(y | x).

    A subclass takes `support` and `periodic`, and writes `_fit`.
    """

    support: Any
    periodic: Any

    @abstractmethod
    def _fit(self, X: np.ndarray, Y: np.ndarray, support: Support) -> ConditionalModel:
        """Return the model of standardised `X` and `Y`, each (rows, columns).

        Angles come within half a turn of their circular mean, so a cluster on the
        seam is in one piece and may reach beyond `support`.
        """

    def _units(self, X: np.ndarray, Y: np.ndarray) -> tuple[Units, Units]:
        """Return what standardises the features and the targets."""
        return Units.of(X), Units.of(Y)

    def _learn_units(
        self, X: np.ndarray, y: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, Support]:
        """Check `y`, store its units and validated `X`'s; return `_fit`'s input."""
        Y = validated_y(self, y, len(X))
        self.target_names_in_ = target_names(y)
        self.support_ = parsed_support(self.support, self.periodic, Y)
        if self.support_.periodic.any():
            centre = self.support_.circular_mean(Y, np.full(len(Y), 1 / len(Y)))
            Y = self.support_.wrap(Y, centre)
        constant = np.flatnonzero(constant_columns(Y)).tolist()
        if constant:
            where = f" in column(s) {constant}" if Y.shape[1] > 1 else ""
            raise ValueError(f"y is constant{where}, so it has no density.")
        units, self.y_units_ = self._units(X, Y)
        # Nothing is learnt of a constant feature, so any later value of it becomes 0.
        scale = np.where(constant_columns(X), np.inf, units.scale)
        self.x_units_ = Units(units.mean, scale)
        X, Y = self.x_units_.standardise(X), self.y_units_.standardise(Y)
        support = self.support_.standardised(self.y_units_)
        return X, without_ties(Y, support, "y", X), support

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        """Return the rows that the model's `densities` takes, for a user's `X`."""
        return self.x_units_.standardise(validated_X(self, X, reset=False))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Estimate p(y | x). If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._learn_units(validated_X(self, X, reset=True), y)
            self.model_ = self._fit(*data)
        return self

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Return the distribution of y for each row.

        Parameters
        ----------
        X : array-like of shape (rows, features)

        Returns
        -------
        Distribution
        """
        check_is_fitted(self)
        inputs = self._inputs(X)
        owner = np.zeros(len(inputs), int)
        return Distribution([self.model_], owner, inputs, self.y_units_, self.support_)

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
        return distribution.logpdf(validated_targets(self, y, len(distribution)))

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
        return tags
