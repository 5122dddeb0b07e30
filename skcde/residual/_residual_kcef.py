"""A kernel conditional exponential family around a regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.utils import check_random_state

from .._compat import HasMethods
from .._persistence import saved
from ..base import ConditionalDensityEstimator, robust_scale, seeded_clone, validated_X
from ..distributions import ConditionalModel, Support, Units
from ._chain import fit_links
from ._rows import copy_groups, finely_rounded

_FOLDS = 5


@saved("ResidualKCEF")
class ResidualKCEF(ConditionalDensityEstimator):
    """A kernel conditional exponential family, located and scaled by a regressor.

    With z = (y - m(x)) / s(x), the density is q0(z) exp f(x, z) / (s(x) Z(x)). The
    location m and the scale s are regressions, q0 is a mixture fitted to their held-out
    residuals, and the kernel tilt f, which gives skew and modes that change with x, is
    fitted by penalised maximum likelihood. The result is averaged with the same family
    on y itself, by weights chosen on held-out rows. There is nothing to tune.

    Several columns of y are modelled in order, each given x and those before it.

    Parameters
    ----------
    estimator : regressor or pipeline, default=None
        The location m. It is cloned, cross-fitted on five folds so that the rest of
        the model sees honest residuals, and fitted again on all rows. It gets X as you
        pass it, and one column of y at a time in your units. None stacks kernel ridge
        regression under a learned metric with extremely randomised trees.
    support : (low, high) or list of such pairs, default=None
        The range of y, or of each of its columns. A bound may be infinite.
    periodic : bool or list of bool, default=False
        Whether y, or each of its columns, is an angle. The period is `support`, or
        2 pi without one.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the trees, and `estimator` where it has no seed of its own.
    verbose : bool, default=False
        Whether to show progress.

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted clones of `estimator`, one a column of y; empty if it is None.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (features,)
        Only if X has string column names.

    See Also
    --------
    KCEF : The same family fitted by score matching, with no regressor.
    DensityChain : A joint density made of these.

    Examples
    --------
    A linear model becomes a density whose two modes have weights 0.8 and 0.2:

    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from skcde import ResidualKCEF
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> y = rng.normal(3 + 2 * X[:, 0] + 4 * (rng.random(500) < 0.2), 0.3)
    >>> model = ResidualKCEF(LinearRegression(), random_state=0).fit(X, y)
    >>> dist = model.predict_distribution([[0.0]])
    >>> dist.hdr(0.95)[0].mean(axis=1).round()
    array([3., 7.])
    >>> dist.cdf(5.0).round(1)
    array([0.8])
    """

    _parameter_constraints = {"estimator": [HasMethods(["fit", "predict"]), None]}

    def __init__(
        self,
        estimator: Any = None,
        *,
        support: Any = None,
        periodic: Any = False,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.support = support
        self.periodic = periodic
        self.random_state = random_state
        self.verbose = verbose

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
            inputs, Y, _ = self._learn_units(validated_X(self, X, reset=True), y)
            # The priors are in units of y's bulk, which no outlier sways.
            bulk, units = Units(np.median(Y, axis=0), robust_scale(Y)), self.y_units_
            self.y_units_ = Units(units.restore(bulk.mean), units.scale * bulk.scale)
            raw = np.asarray(y, dtype=float).reshape(Y.shape)  # With its ties.
            raw = self.support_.wrap(raw, self.y_units_.mean)
            groups = np.column_stack(
                [
                    copy_groups(np.hstack([inputs, raw[:, :j]]), column)
                    for j, column in enumerate(raw.T)
                ]
            )
            given = self._cross_fit(X, raw, groups[:, 0])
            self.model_ = self._fit(
                np.hstack([inputs, given]),
                finely_rounded(bulk.standardise(Y)),
                self.support_.standardised(self.y_units_),
                groups,
            )
        return self

    def _cross_fit(self, X: ArrayLike, Y: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Fit `estimators_`, and return their predictions of rows they had not seen."""
        self.estimators_: list[Any] = []
        if self.estimator is None:
            return np.zeros(Y.shape)
        rng = check_random_state(self.random_state)
        folds = PredefinedSplit(rng.permutation(groups.max() + 1)[groups] % _FOLDS)
        predictions = []
        for column in Y.T:
            regressor = seeded_clone(self.estimator, rng)
            predictions.append(cross_val_predict(regressor, X, column, cv=folds))
            self.estimators_.append(regressor.fit(X, column))
        return self._standardised(predictions)

    def _standardised(self, predictions: list[np.ndarray]) -> np.ndarray:
        given = np.column_stack(predictions).astype(float)
        if not np.isfinite(given).all():
            raise ValueError(
                f"estimator={type(self.estimator).__name__} predicted NaN or infinity, "
                "so it cannot locate a density."
            )
        return finely_rounded(self.y_units_.standardise(given))

    def _fit(  # type: ignore[override]
        self, X: np.ndarray, Y: np.ndarray, support: Support, groups: np.ndarray
    ) -> ConditionalModel:
        rng, has_regressor = (
            check_random_state(self.random_state),
            bool(self.estimators_),
        )
        return fit_links(X, Y, groups, support, has_regressor, rng, self.verbose)

    def _inputs(self, X: ArrayLike) -> np.ndarray:
        inputs = super()._inputs(X)
        if not self.estimators_:
            return np.pad(inputs, ((0, 0), (0, self.support_.n_columns)))
        predictions = [regressor.predict(X) for regressor in self.estimators_]
        return np.hstack([inputs, self._standardised(predictions)])
