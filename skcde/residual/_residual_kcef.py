"""A kernel conditional exponential family around a regressor."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state

from .._compat import HasMethods
from .._persistence import saved
from ..base import (
    ConditionalDensityEstimator,
    Dataset,
    Needs,
    fit_weighted,
    seeded_clone,
)
from ._chain import Chain, Factor, fit_chain
from ._rows import finely_rounded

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
    resolution : float, "auto" or None, default=None
        The step in which y is recorded: 1 for counts. See :doc:`/targets`.
    atoms : list of float, "auto" or None, default=None
        Values of y with a probability of their own, such as exact zeros.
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
        resolution: float | str | None = None,
        atoms: Any = None,
    ) -> None:
        self.estimator = estimator
        self.support = support
        self.periodic = periodic
        self.resolution = resolution
        self.atoms = atoms
        self.random_state = random_state
        self.verbose = verbose

    def _needs(self) -> Needs:
        return Needs(False, self.estimator is None, bulk_units=True)

    def _fit(self, data: Dataset) -> Factor | Chain:
        rng, Y = check_random_state(self.random_state), finely_rounded(data.points())
        offset, is_located = self._cross_fit(data, rng), self.estimator is not None
        return fit_chain(data.X, offset, Y, data.support, is_located, rng, self.verbose)

    def _cross_fit(self, data: Dataset, rng: np.random.RandomState) -> np.ndarray:
        """Fit `estimators_`, and return their out-of-fold predictions."""
        self.estimators_: list[Any] = []
        if self.estimator is None:
            return np.zeros(data.Y.shape)
        predictions, folds = np.zeros(data.Y.shape), data.partition(rng, _FOLDS)
        for j in range(data.Y.shape[1]):
            regressor = seeded_clone(self.estimator, rng)

            def fitted(rows: Dataset, j: int = j, regressor: Any = regressor) -> Any:
                X, y = rows.raw_X(), rows.raw_y[:, j]
                return fit_weighted(clone(regressor), X, y, rows.weights, rows.groups)

            for train, test in folds:
                predictions[test, j] = fitted(data[train]).predict(data[test].raw_X())
            self.estimators_.append(fitted(data))
        return self._offset(predictions)

    def _offset(self, predictions: np.ndarray) -> np.ndarray:
        if not np.isfinite(predictions).all():
            raise ValueError(
                f"estimator={type(self.estimator).__name__} predicted NaN or infinity, "
                "so it cannot locate a density."
            )
        return finely_rounded(self.target_.transform.standardise(predictions))

    def _inputs(self, X: ArrayLike) -> tuple[np.ndarray, ...]:
        (encoded,) = super()._inputs(X)
        if not self.estimators_:
            return encoded, np.zeros((len(encoded), self.support_.n_columns))
        predictions = [regressor.predict(deepcopy(X)) for regressor in self.estimators_]
        return encoded, self._offset(np.column_stack(predictions).astype(float))
