"""One statistic of the predicted distribution, as a regressor."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._compat import HasMethods, Interval, StrOptions
from .._data import validated_groups, validated_weights
from .._persistence import saved
from .._wrappers import predict_distribution
from ..base import Estimator, fit_weighted, validated_table


@saved("StatisticRegressor")
class StatisticRegressor(MetaEstimatorMixin, RegressorMixin, Estimator):
    """A regressor whose `predict` is a statistic of the distribution of y.

    With it, ``partial_dependence``, ``permutation_importance`` and SHAP explain the
    spread or a tail. `score` is R^2, so give ``permutation_importance`` the statistic
    itself, ``model.predict(X)``, in the place of y.

    Parameters
    ----------
    estimator : estimator
        A conditional estimator, or a pipeline or search that ends in one. It is
        cloned; wrap a fitted one in ``FrozenEstimator`` to use it as it is.
    statistic : {"std", "median", "mean"}, float or callable
        A name, the level of a quantile, or a function from a :class:`Distribution` to
        an array of shape (rows,).

    Attributes
    ----------
    estimator_ : estimator

    Examples
    --------
    Only the second feature moves the spread:

    >>> import numpy as np
    >>> from sklearn.inspection import permutation_importance
    >>> from skcde import ResidualKCEF, StatisticRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(300, 2))
    >>> y = rng.normal(X[:, 0], 0.05 + X[:, 1])
    >>> spread = StatisticRegressor(ResidualKCEF(random_state=0), "std").fit(X, y)
    >>> result = permutation_importance(spread, X, spread.predict(X), n_repeats=1)
    >>> int(result.importances_mean.argmax())
    1
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [HasMethods(["fit"])],
        "statistic": [
            StrOptions({"std", "median", "mean"}),
            Interval(Real, 0, 1, closed="neither"),
            callable,
        ],
    }

    def __init__(self, estimator: Any, statistic: Any) -> None:
        self.estimator = estimator
        self.statistic = statistic

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator. If this fails, nothing has changed.

        Parameters
        ----------
        X : table of shape (rows, features)
        y : array-like of shape (rows,)
        sample_weight, groups : array-like of shape (rows,), optional

        Returns
        -------
        self
        """
        with self._fitting():
            table = validated_table(self, X, reset=True)
            weights = None
            if sample_weight is not None:
                weights = validated_weights(sample_weight, table.shape[0])
            labels = validated_groups(groups, table.shape[0])
            copy = clone(self.estimator)
            self.estimator_ = fit_weighted(copy, table, y, weights, labels)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the statistic for each row of `X`, of shape (rows,)."""
        check_is_fitted(self)
        distribution = predict_distribution(self.estimator_, X)
        if isinstance(self.statistic, str):
            return getattr(distribution, self.statistic)()
        if not callable(self.statistic):
            return distribution.quantile(self.statistic)[:, 0]
        values = np.asarray(self.statistic(distribution), dtype=float)
        if values.shape not in ((len(distribution),), (len(distribution), 1)):
            raise ValueError(
                f"statistic must return one number per row, got shape {values.shape}."
            )
        return values.ravel()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        tags.target_tags.multi_output = (
            isinstance(self.statistic, str) and self.statistic != "median"
        )
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
