"""The public methods of every estimator of p(x)."""

from abc import ABCMeta, abstractmethod
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..distributions import Support, Units, constant_columns
from ._life_cycle import Estimator
from ._ties import without_ties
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
    def _fit(self, X: np.ndarray) -> JointModel:
        """Return the model of standardised `X` (rows, columns)."""

    def _learn_units(self, X: np.ndarray) -> np.ndarray:
        """Store the units of validated `X`, and return `_fit`'s input."""
        if constant_columns(X).all():
            raise ValueError("X is constant, so it has no density.")
        self.x_units_ = Units.of(X)
        support = Support.unbounded(X.shape[1])
        return without_ties(self.x_units_.standardise(X), support, "X")

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.x_units_.standardise(validated_X(self, X, reset=False))

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Estimate p(x). If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (rows, columns)
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting():
            self.model_ = self._fit(self._learn_units(validated_X(self, X, reset=True)))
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
        draws = self.model_.sample(n_samples, check_random_state(random_state))
        return self.x_units_.restore(draws)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
