"""Split-conformal highest-density regions."""

import warnings
from math import ceil
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._compat import HasMethods, Interval
from .._persistence import saved
from .._tables import as_table
from .._wrappers import predict_distribution
from ..base import Estimator, validated_y
from ..distributions import (
    Distribution,
    check_coverage,
    conforming_regions,
    conformity_scores,
)
from ..metrics import log_likelihood


@saved("ConformalRegion")
class ConformalRegion(MetaEstimatorMixin, RegressorMixin, Estimator):
    """Highest-density regions with a finite-sample guarantee of coverage.

    The estimator is fitted on some rows, and the others show how much of its mass a
    region needs in order to hold the stated share of real values (HPD-split; Izbicki
    et al. 2022). If new rows are exchangeable with the n calibration rows, coverage is
    at least the stated one, and, without ties, at most 1 / (n + 1) more. That holds
    for any model, on average over rows and calibration sets, not for each x. A better
    model gives shorter regions.

    Parameters
    ----------
    estimator : estimator
        A conditional estimator, or a pipeline or search that ends in one. It is
        cloned. Wrap a fitted one in ``FrozenEstimator`` to calibrate it on all the
        rows given to `fit`, which it must not have seen.
    calibration_size : float, default=0.25
        The share of the rows that is held out, at random, for calibration.
    random_state : int, RandomState or None, default=None
        Draws those rows.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    conformity_scores_ : ndarray of shape (calibration rows,)
        In increasing order: about the log of one minus each row's HPD value.

    Examples
    --------
    >>> import numpy as np
    >>> from skcde import ConformalRegion, EpsilonKDE
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(2, 4, (500, 1))
    >>> y = rng.choice([-1, 1], 500) * X[:, 0] + rng.normal(0, 0.3, 500)
    >>> model = ConformalRegion(EpsilonKDE(), random_state=0).fit(X, y)
    >>> model.predict_region([[3.0]], coverage=0.9)[0].mean(axis=1).round()
    array([-3.,  3.])
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [HasMethods(["fit"])],
        "calibration_size": [Interval(Real, 0, 1, closed="neither")],
    }

    def __init__(
        self,
        estimator: Any,
        *,
        calibration_size: float = 0.25,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.calibration_size = calibration_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the estimator and calibrate it. If this fails, nothing has changed.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,)

        Returns
        -------
        self
        """
        with self._fitting():
            table = as_table(X)
            validate_data(self, table, skip_check_array=True)
            Y = validated_y(self, y, table.shape[0]).exact(
                "Calibration", "Use pit_values."
            )
            if Y.shape[1] > 1:
                raise ValueError(
                    f"A region is made of intervals, so y must have one column, not "
                    f"{Y.shape[1]}. Fit one ConformalRegion a column."
                )
            column_or_1d(y, warn=True)
            self.estimator_ = clone(self.estimator)
            if not isinstance(self.estimator, FrozenEstimator):
                X_fit, table, Y_fit, Y = train_test_split(
                    table,
                    Y,
                    test_size=self.calibration_size,
                    random_state=self.random_state,
                )
                self.estimator_.fit(X_fit, Y_fit[:, 0])
            distribution = predict_distribution(self.estimator_, table)
            self.conformity_scores_ = np.sort(conformity_scores(Y[:, 0], distribution))
        return self

    def _distribution(self, X: ArrayLike) -> Distribution:
        check_is_fitted(self)
        return predict_distribution(self.estimator_, X)

    def predict_region(self, X: ArrayLike, coverage: float = 0.9) -> list[np.ndarray]:
        """Return a region for each row. It grows with `coverage`.

        With too few calibration rows for `coverage`, only the whole support is
        guaranteed: that is returned, with a warning.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        coverage : float, default=0.9

        Returns
        -------
        list of ndarray of shape (k, 2)
            Each row's disjoint intervals, as from :meth:`Distribution.hdr`.
        """
        distribution = self._distribution(X)
        check_coverage(coverage)
        n = len(self.conformity_scores_)
        n_covered = max(ceil((n + 1) * coverage - 1e-9), 1)
        if n_covered <= n:
            return conforming_regions(distribution, self.conformity_scores_[-n_covered])
        warnings.warn(
            f"coverage={coverage} needs {ceil(coverage / (1 - coverage) - 1e-9)} "
            f"calibration rows and there are {n}, so each region is the whole support.",
            stacklevel=2,
        )
        return conforming_regions(distribution, -np.inf)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the estimator's mean of y, of shape (rows,)."""
        return self._distribution(X).mean()

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the estimator's mean log density; higher is better."""
        return log_likelihood(y, self._distribution(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # `score` is not R^2.
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
