"""Split-conformal highest-density regions."""

import warnings
from math import ceil
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from .._compat import HasMethods, Interval
from .._data import (
    Arguments,
    Dataset,
    Declaration,
    Needs,
    prepared,
    read_columns,
    without_tie_warnings,
)
from .._persistence import saved
from .._wrappers import predict_distribution
from ..base import (
    Estimator,
    fit_rows,
    mean_score,
    time_ordered_clone,
    validated_table,
    validated_y,
)
from ..distributions import (
    Distribution,
    Recalibration,
    check_coverage,
    conforming_regions,
    conforming_sizes,
    conformity_scores,
    conforms,
    normal_scores,
    observed,
    observed_logs,
)
from ._recalibration import fit_recalibration
from ._threshold import calibration_splits, independent_rows, threshold

_FAR_BEYOND_DRAWS = np.log(1e-5)  # A conformity score; the last draw has log(1e-3).


def _scores(model: Any, rows: Dataset) -> np.ndarray:
    """Return a column of conformity scores, and for one column of y `normal_scores`."""
    distribution = predict_distribution(model, rows.raw_X())
    Y = observed(rows.given_y(), distribution).low
    scores = conformity_scores(Y, distribution)[:, None]
    if Y.shape[1] > 1:
        return scores
    return np.hstack([scores, normal_scores(Y, distribution).reshape(len(Y), -1)])


@saved("ConformalRegion")
class ConformalRegion(MetaEstimatorMixin, RegressorMixin, Estimator):
    """Highest-density regions with a finite-sample guarantee of coverage.

    The estimator is fitted on some rows, and the others show how much of its mass a
    region needs in order to hold the stated share of real values (HPD-split; Izbicki
    et al. 2022). If new rows are exchangeable with the n calibration rows, coverage is
    at least the stated one, and, without ties, at most 1 / (n + 1) more. That holds
    for any model, on average over rows and calibration sets, not for each x. A better
    model gives smaller regions.

    For y of one column, `predict_region` lists each region's intervals. For any number
    of columns, `contains` tests values and `region_size` measures the regions.
    `predict_distribution` gives the model's distribution, recalibrated on those rows.

    With weights, groups or `cv` the coverage is approximate: see :doc:`/rows`.

    Parameters
    ----------
    estimator : estimator
        A conditional estimator, or a pipeline or search that ends in one. It is
        cloned. Wrap a fitted one in ``FrozenEstimator`` to calibrate it on all the
        rows given to `fit`, which it must not have seen.
    calibration_size : float, default=0.25
        The share of the rows that is held out, at random, for calibration. With groups
        it is a share of those; if that is under 30, all groups calibrate in five folds.
    random_state : int, RandomState or None, default=None
        Draws those rows.
    cv : int, splitter or iterable of (train, test), default=None
        If given, every fold's held-out rows calibrate, and the estimator is then
        fitted on all rows. A ``TimeSeriesSplit`` calibrates on forecast errors.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    conformity_scores_ : ndarray of shape (calibration rows,)
        In increasing order: about the log of one minus each row's HPD value.
    conformity_weights_ : ndarray of shape (calibration rows,)
    n_effective_ : float
        How many independent rows of equal weight the calibration rows are worth.
    recalibration_ : object or None
        None if those rows show no fault in the model's distribution, which then stays.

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
    >>> Y = X + rng.normal(0, 0.3, (500, 2))
    >>> joint = ConformalRegion(EpsilonKDE(), random_state=0).fit(X, Y)
    >>> joint.contains([[3.0], [3.0]], [[3.2, 2.9], [4.0, 2.0]])
    array([ True, False])
    >>> joint.region_size([[3.0]]).round()
    array([2.])
    """

    recalibration_: Recalibration | None = None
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
        cv: Any = None,
    ) -> None:
        self.estimator = estimator
        self.calibration_size = calibration_size
        self.random_state = random_state
        self.cv = cv

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        table = validated_table(self, X, reset=True)
        values = validated_y(self, y, table.shape[0])
        values.exact("A conformal region", "Check coverage with pit_values.")
        columns = read_columns(table, anything=True)
        given = Arguments(table, columns, y, values, sample_weight, groups, self.cv)
        return prepared(given, Declaration(), Needs(delegates=True))[0]

    def _calibrated(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Fit `estimator_`, and return the calibration rows and their scores."""
        model = self.estimator_ = time_ordered_clone(self.estimator, self.cv)
        if isinstance(model, FrozenEstimator):
            return np.arange(len(data)), _scores(model, data)
        rng = check_random_state(self.random_state)
        splits = data.splits or calibration_splits(
            len(data), data.groups, self.calibration_size, rng
        )
        train, test = splits[0]
        if not len(train):
            raise ValueError(
                f"With {len(data)} sample(s), calibration_size={self.calibration_size} "
                "leaves none to fit."
            )
        if data.splits is None and len(splits) == 1:
            return test, _scores(fit_rows(model, data[train]), data[test])
        with without_tie_warnings():
            scores = [
                _scores(fit_rows(clone(model), data[train]), data[test])
                for train, test in splits
            ]
        fit_rows(model, data)
        return np.hstack([test for _, test in splits]), np.vstack(scores)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator and calibrate it. If this fails, nothing has changed.

        Parameters
        ----------
        X : table of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)
        sample_weight : array-like of shape (rows,), optional
            Coverage is then that of the population which the weights describe.
        groups : array-like of shape (rows,), optional
            Each row's cluster, if regions are for new clusters.

        Returns
        -------
        self
        """
        with self._fitting():
            data = self._dataset(X, y, sample_weight, groups)
            held, table = self._calibrated(data)
            rows, scores = held[np.argsort(table[:, 0])], np.sort(table[:, 0])
            self.conformity_scores_ = scores
            self.conformity_weights_ = data.weights[rows]
            labels = rows if data.groups is None else data.groups[rows]
            self.n_effective_ = independent_rows(scores, data.weights[rows], labels)
            if table.shape[1] > 1:
                weights = (
                    data.weights[held] * self.n_effective_ / data.weights[held].sum()
                )
                self.recalibration_ = fit_recalibration(
                    table[:, 1:].reshape(len(held), -1, 3), weights
                )
        return self

    def _distribution(self, X: ArrayLike) -> Distribution:
        check_is_fitted(self)
        return predict_distribution(self.estimator_, X)

    def _threshold(self, coverage: float) -> float:
        check_coverage(coverage)
        n = self.n_effective_
        if (n + 1) * coverage > n + 1e-6:
            warnings.warn(
                f"coverage={coverage} needs {ceil(coverage / (1 - coverage) - 1e-9)} "
                f"calibration rows and there are {n:.3g} independent ones, so each "
                "region is the whole support.",
                stacklevel=3,
            )
        return threshold(self.conformity_scores_, self.conformity_weights_, n, coverage)

    def predict_region(self, X: ArrayLike, coverage: float = 0.9) -> list[np.ndarray]:
        """Return a region of one column for each row. It grows with `coverage`.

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
        if distribution.n_columns > 1:
            raise ValueError(
                f"predict_region lists intervals, and y has {distribution.n_columns} "
                "columns. Use contains(X, y, coverage) and region_size(X, coverage)."
            )
        return conforming_regions(distribution, self._threshold(coverage))

    def contains(self, X: ArrayLike, y: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Return whether each row's region holds its `y`.

        A value between steps counts as the nearest step. With too few calibration rows
        for `coverage`, the region is the whole support, with a warning.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, columns)
        coverage : float, default=0.9

        Returns
        -------
        ndarray of bool of shape (rows,)
        """
        distribution = self._distribution(X)
        Y = observed(y, distribution).exact("contains", "Use pit_values.")
        return conforms(Y, distribution, [self._threshold(coverage)])[:, 0]

    def region_size(self, X: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """Return the length, area or volume of each row's region, in the units of y.

        A step counts its width, and an atom among continuous values nothing.

        For several columns, the size comes from importance sampling on 1,024 fixed
        draws of the row. On Gaussians of 2 to 10 columns it is good to 7% up to a
        coverage of 0.9. Beyond 99% of the model's own mass it is extrapolated: at
        99.9% it is good to 16% for up to 5 columns, and too small for heavy tails.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        coverage : float, default=0.9

        Returns
        -------
        ndarray of shape (rows,)
        """
        distribution, least = self._distribution(X), self._threshold(coverage)
        if distribution.n_columns > 1 and -np.inf < least < _FAR_BEYOND_DRAWS:
            warnings.warn(
                f"At coverage={coverage} the regions reach far beyond the model's own "
                "draws, so their sizes are extrapolated and may be too small. The "
                "model is too narrow, or the coverage very high.",
                stacklevel=2,
            )
        return conforming_sizes(distribution, least)

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Return the estimator's distribution, recalibrated if y has one column.

        Its cdf goes through the one rising map that makes the calibration rows'
        probability integral transforms uniform. That mends the average over rows, and
        not each x. Unlike the regions, it carries no guarantee.

        Parameters
        ----------
        X : table of shape (rows, features)

        Returns
        -------
        Distribution
        """
        own = self._distribution(X)
        return self.recalibration_(own) if self.recalibration_ else own

    def log_density(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return log p(y | x) under `predict_distribution`, of shape (rows,)."""
        return observed_logs(y, self.predict_distribution(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the mean of `predict_distribution`, (rows,) or (rows, columns)."""
        return self.predict_distribution(X).mean()

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean of `log_density`; higher is better."""
        return mean_score(self.log_density(X, y), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # `score` is not R^2.
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.target_tags.multi_output = True
        return tags
