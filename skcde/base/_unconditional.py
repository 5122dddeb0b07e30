"""The public methods of every estimator of p(x)."""

from abc import ABCMeta, abstractmethod
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._data import Arguments, Columns, Dataset, Declaration, Needs, prepared
from .._runtime import serial_blas
from ..distributions import Observations
from ._life_cycle import Estimator
from ._validation import mean_score, validated_X


class JointModel(Protocol):
    """An unconditional estimator's fitted state, in standardised units."""

    def logpdf(self, X: np.ndarray) -> np.ndarray:
        """Return the normalised log density, (rows,), working in blocks of rows."""

    def sample(self, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        """Return draws, (n_samples, columns)."""


class DensityEstimator(DensityMixin, Estimator, metaclass=ABCMeta):
    """Base of the estimators of p(x). A subclass writes `_fit`."""

    @abstractmethod
    def _fit(self, data: Dataset) -> JointModel:
        """Return the model of ``data.Y``."""

    def _needs(self) -> Needs:
        return Needs()

    def _dataset(self, X: Any, sample_weight: Any, groups: Any) -> Dataset:
        values = validated_X(self, X, reset=True)
        observed, no_features = Observations(values, values, None), values[:, :0]
        given = Arguments(X, Columns(no_features), X, observed, sample_weight, groups)
        return prepared(given, Declaration(), self._needs(), "X")[0]

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.x_units_.standardise(validated_X(self, X, reset=False))

    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Estimate p(x). If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (rows, columns)
        y : ignored
        sample_weight : array-like of shape (rows,), optional
            Only their proportions matter. A whole number is the same as repeating the
            row, and zero as leaving it out.
        groups : array-like of shape (rows,), optional
            Each row's cluster, if predictions are for new clusters.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._dataset(X, sample_weight, groups)
            self.x_units_: Any = data.outcome.transform
            self.model_ = self._fit(data)
        return self

    def log_density(self, X: ArrayLike) -> np.ndarray:
        """Return log p(x): normalised, in nats, in the units of X.

        Parameters
        ----------
        X : array-like of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
        """
        inputs = self._inputs(X)
        with serial_blas():
            return self.model_.logpdf(inputs) + self.x_units_.log_jacobian

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return `log_density`, of shape (rows,), under scikit-learn's name for it."""
        return self.log_density(X)

    def score(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean of `log_density`; higher is better.

        Parameters
        ----------
        X : array-like of shape (rows, columns)
        y : ignored
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        return mean_score(self.log_density(X), sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw from the fitted density.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or None, default=None

        Returns
        -------
        ndarray of shape (n_samples, columns)
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        with serial_blas():
            draws = self.model_.sample(n_samples, check_random_state(random_state))
        return self.x_units_.restore(draws)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
