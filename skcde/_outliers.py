"""Flag the rows whose density is lower than that of most held-out rows."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from copy import deepcopy
from hashlib import blake2b
from math import ceil
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, OutlierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._compat import HasMethods, Interval
from ._data import (
    Arguments,
    Columns,
    Dataset,
    Declaration,
    Folds,
    Needs,
    prepared,
    read_columns,
    without_tie_warnings,
)
from ._estimands import CONDITIONAL, JOINT, estimands
from ._persistence import saved
from ._tables import column_name, take_rows
from ._wrappers import fitted_steps, log_jacobian_of, without_columns
from .base import Estimator, fit_weighted, seeded_clone, validated_table
from .compose import DensityChain
from .distributions import Observations

# The score of zero density. scikit-learn's metrics refuse infinite ones.
_LOWEST = float(np.finfo(np.float32).min)


def _digest(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())


def _label_as_number(label: str) -> float:
    try:
        return float(label)  # Among other rows, this cell may be read as a number.
    except ValueError:
        return float(_digest(label.encode(errors="backslashreplace")))


def row_keys(columns: Columns) -> np.ndarray:
    """Return a hash (rows,) of each row's values, whatever table they stand in."""
    values = columns.values + 0.0  # A copy, in which -0.0 is 0.0.
    for j, labels in columns.labels.items():
        numbers = np.array([*map(_label_as_number, labels), np.nan])
        values[:, j] = numbers[np.nan_to_num(values[:, j], nan=-1).astype(np.intp)]
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns.
    return np.array([_digest(row.tobytes()) for row in values.astype("<f8")], np.uint64)


def log_scores(model: Any, X: Any) -> np.ndarray:
    """Return the `score_samples` (rows,) of a fitted model, bare or wrapped.

    Known Jacobians are added, since each fold's scalers have units of their own.
    """
    *transformers, estimator = fitted_steps(model)
    X = deepcopy(X) if transformers else X  # A step may have copy=False.
    log_jacobian = 0.0
    for step in transformers:
        X = step.transform(X)
        with suppress(TypeError):
            log_jacobian += log_jacobian_of(step)
    scores = np.asarray(estimator.score_samples(X), dtype=float) + log_jacobian
    if not (scores < np.inf).all():
        raise ValueError(
            f"{type(estimator).__name__} gave NaN or +inf as the log density of "
            f"{np.sum(~(scores < np.inf))} of {len(scores)} rows."
        )
    return scores


def threshold(scores: np.ndarray, contamination: float) -> float:
    """Return the value that a new score falls below with chance `contamination`.

    It falls below the k-th lowest of n `scores` with chance k / (n + 1), which is
    Weibull's plotting position. Zero density is always below the result.
    """
    n, possible = len(scores), scores[scores > _LOWEST]
    if not len(possible):
        raise ValueError(
            "The estimator gives zero density to every held-out row, so no threshold "
            "can be set. Use a smoother one."
        )
    if contamination * (n + 1) < 1 - 1e-9:
        warnings.warn(
            f"contamination={contamination} needs {ceil(1 / contamination - 1 - 1e-9)} "
            f"rows and there are {n}. The threshold is their lowest score, which flags "
            f"about 1 in {n + 1} new inliers.",
            stacklevel=3,
        )
    elif n - len(possible) > contamination * (n + 1):
        warnings.warn(
            f"The estimator gives zero density to {n - len(possible)} of {n} held-out "
            f"rows. All such rows are flagged, which is more than "
            f"contamination={contamination}.",
            stacklevel=3,
        )
    quantile = np.quantile(scores, contamination, method="weibull")
    return float(max(quantile, possible.min()))


@saved("OutlierDetector")
class OutlierDetector(MetaEstimatorMixin, OutlierMixin, Estimator):
    """Flag rows of low density, with a threshold from held-out scores.

    The estimator is fitted five times, each time without a fifth of the rows, which it
    then scores. The threshold is a quantile of those scores. One of the five fits
    scores new rows, so about `contamination` of new inliers are flagged, however much
    the estimator overfits.

    No row is judged by a fit that saw it: a row equal to a training row gets that
    row's held-out score. So ``fit_predict(X)`` is ``fit(X).predict(X)``, and flags
    `contamination` of X, or less where scores tie at the threshold.

    Parameters
    ----------
    estimator : estimator of p(x), default=None
        skcde's or scikit-learn's, or a pipeline or search that ends in one. None means
        ``DensityChain(infer_types=True)``, which takes text, dates and gaps. It is
        cloned, and a ``random_state`` of None is fixed, so that fits repeat. A fitted
        one in ``FrozenEstimator`` must not have seen the rows given to `fit`.
    contamination : float in (0, 0.5], default=0.05
        The share to flag, of rows that are drawn like the training rows.

    Attributes
    ----------
    estimator_ : estimator
        The fit that scores new rows: of the five, the one whose median held-out score
        is in the middle. A fit to all rows would score higher, and flag too few.
    offset_ : float
        The threshold. Rows whose `score_samples` is below it are outliers.
    ignored_columns_ : list of int
        The positions of those that are almost all gaps, so that one of the five fits
        of a `DensityChain` would see fewer than two values. `estimator_` lacks them.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (columns,)
        Only if X has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.neighbors import KernelDensity
    >>> from skcde import OutlierDetector
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> detector = OutlierDetector(KernelDensity(bandwidth=0.3))
    >>> int(np.sum(detector.fit_predict(X) == -1))
    10
    >>> detector.predict([[0, 0], [4, 4]])
    array([ 1, -1])
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [HasMethods(["fit"]), None],
        "contamination": [Interval(Real, 0, 0.5, closed="right")],
    }

    def __init__(self, estimator: Any = None, contamination: float = 0.05) -> None:
        self.estimator = estimator
        self.contamination = contamination

    def _estimator(self) -> Any:
        if self.estimator is None:
            return DensityChain(infer_types=True)
        return self.estimator

    def _check_estimator(self) -> None:
        kinds = estimands(self._estimator())
        if CONDITIONAL in kinds:
            raise TypeError(
                f"OutlierDetector needs an estimator of p(x), but {self.estimator!r} "
                "estimates p(y | x). For whole rows, pass DensityChain(estimator). For "
                "values of y that are odd given x, use skcde.metrics.hpd_values."
            )
        if JOINT not in kinds:
            raise TypeError(
                f"OutlierDetector needs an estimator of p(x), whose score_samples is a "
                f"log density, but got {self.estimator!r}."
            )

    def _scarce_columns(self, data: Dataset, folds: Folds) -> list[int]:
        """Return the columns of which some fold leaves a chain too few values to fit.

        All fits go without them, so that their scores compare. No column is left out
        of an estimator that may refer to columns by name or position.
        """
        chain, is_known = self._estimator(), ~np.isnan(data.columns.values)
        if not isinstance(chain, DensityChain) or any(
            isinstance(each, Mapping) for each in (chain.estimator, chain.parents)
        ):
            return []
        is_scarce = np.min([is_known[train].sum(0) for train, _ in folds], axis=0) < 2
        scarce = [] if is_scarce.all() else np.flatnonzero(is_scarce).tolist()
        if scarce:
            names = [column_name(data.user_X, j, str(j)) for j in scarce]
            warnings.warn(
                f"Column(s) {names} of X have too few values to hold any out, so "
                "OutlierDetector ignores them.",
                stacklevel=4,
            )
        return scarce

    def _cross_fit(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Set `estimator_`; return the rows of the table, and their held-out scores."""
        rng = np.random.RandomState(0)
        estimator = seeded_clone(self._estimator(), rng)
        folds = data.partition(rng)
        self.ignored_columns_ = self._scarce_columns(data, folds)
        table = without_columns(data.user_X, self.ignored_columns_)
        # Copies that the dataset has merged stay in one fold, and are fitted as copies.
        copies = np.rint(data.weights * data.user_X.shape[0] / len(data)).astype(int)
        models, rows, scores = [], [], []
        for k, (train, test) in enumerate(folds):
            train = train[np.argsort(data.rows[train], kind="stable")]
            train, test = train.repeat(copies[train]), test.repeat(copies[test])
            X, new = (take_rows(table, data.rows[part]) for part in (train, test))
            groups = None if data.groups is None else data.groups[train]
            try:
                with without_tie_warnings() if k else nullcontext():
                    models.append(fit_weighted(clone(estimator), X, None, None, groups))
                scores.append(log_scores(models[-1], new))
            except ValueError as error:
                error.add_note(
                    f"OutlierDetector fits its estimator to {len(train)} of the "
                    f"{copies.sum()} rows, and scores the others."
                )
                raise
            rows.append(data.rows[test])
        by_median = np.argsort([np.median(own) for own in scores], kind="stable")
        self.estimator_ = models[by_median[len(models) // 2]]
        return np.hstack(rows), np.hstack(scores)

    def fit(
        self, X: ArrayLike, y: None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the estimator and set the threshold. If this fails, nothing has changed.

        Parameters
        ----------
        X : table of shape (rows, columns)
            Anything that the estimator takes.
        y : ignored
        groups : array-like of shape (rows,), optional
            Each row's cluster, if new rows will be of new clusters.

        Returns
        -------
        self
        """
        with self._fitting():
            self._check_estimator()
            table = validated_table(self, X, reset=True)
            columns = read_columns(table, anything=True)
            keys = row_keys(columns)
            self.row_keys_, places = np.unique(keys, return_inverse=True)
            if len(self.row_keys_) < 2:
                raise ValueError(
                    f"X has {len(keys)} sample(s), of which {len(self.row_keys_)} "
                    "distinct, but held-out scores need at least 2."
                )
            no_y = np.zeros((len(keys), 1))
            observed = Observations(no_y, no_y, None)
            given = Arguments(table, columns, no_y, observed, None, groups)
            data = prepared(given, Declaration(), Needs(delegates=True))[0]
            rows, scores = self._cross_fit(data)
            means = np.bincount(places[rows], scores) / np.bincount(places[rows])
            self.row_scores_ = np.maximum(means, _LOWEST)
            self.offset_ = threshold(self.row_scores_[places], self.contamination)
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's log density under a fit that did not see it.

        In a pipeline, it is the density of the transformed rows, with the Jacobians of
        scikit-learn's affine scalers. Zero density scores -3.4e38, which is finite.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        ndarray of shape (rows,)
            The lower, the odder.
        """
        check_is_fitted(self)
        table = validated_table(self, X, reset=False)
        used = without_columns(table, self.ignored_columns_)
        scores = np.maximum(log_scores(self.estimator_, used), _LOWEST)
        keys = row_keys(read_columns(table, anything=True))
        at = np.searchsorted(self.row_keys_[:-1], keys)
        return np.where(self.row_keys_[at] == keys, self.row_scores_[at], scores)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return `score_samples` less `offset_`, (rows,): negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return -1 for each outlier and 1 for each inlier, of shape (rows,)."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        return tags
