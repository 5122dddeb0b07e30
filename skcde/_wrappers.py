"""Reach a density estimator through pipelines, searches and frozen estimators."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from ._tables import as_frame, as_rows, as_table
from .distributions import Distribution, observed_logs, retransformed


def _is_passthrough(step: Any) -> bool:
    if isinstance(step, Pipeline):
        return all(_is_passthrough(inner) for _, inner in step.steps)
    return step is None or isinstance(step, str)


def fitted_steps(model: Any, into_regions: bool = False) -> list[Any]:
    """Return the fitted transformers in `model`, in order, and then its estimator.

    A `ConformalRegion` counts as that estimator, since it recalibrates the one that it
    holds. `into_regions` goes past it, and so leaves the calibration behind.
    """
    if isinstance(model, FrozenEstimator):
        return fitted_steps(model.estimator, into_regions)
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if not _is_passthrough(step)]
        inner = [each for step in steps for each in fitted_steps(step, into_regions)]
        return inner or [model]
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        if not model.refit:
            raise ValueError("A search keeps no fitted model unless refit is set.")
        check_is_fitted(model)
        return fitted_steps(model.best_estimator_, into_regions)
    if into_regions and hasattr(model, "predict_region"):  # Of a higher layer.
        check_is_fitted(model)
        return fitted_steps(model.estimator_, into_regions)
    return [model]


class _TransformedTarget:
    """A fitted ``TransformedTargetRegressor``, answering in the units of y."""

    def __init__(self, model: Any) -> None:
        check_is_fitted(model)
        self.model = model

    def predict_distribution(self, X: Any) -> Distribution:
        regressor = self.model.regressor_
        if getattr(final_estimator(regressor), "exposure", None) is not None:
            raise TypeError(
                "It is y itself that is in proportion to an exposure, so it cannot be "
                "transformed. Fit without TransformedTargetRegressor."
            )
        distribution = predict_distribution(regressor, X)
        units = final_estimator(regressor).target_.transform
        low, centre, high = units.restore(np.array([[-0.5], [0], [0.5]]))[:, 0]
        return retransformed(distribution, self.model.transformer_, centre, high - low)

    def log_density(self, X: Any, y: Any) -> np.ndarray:
        return observed_logs(y, self.predict_distribution(X))


def final_estimator(model: Any) -> Any:
    """Return the fitted estimator at the end of `model`."""
    last = fitted_steps(model, into_regions=True)[-1]
    if isinstance(last, TransformedTargetRegressor):
        check_is_fitted(last)
        return final_estimator(last.regressor_)
    return last


def _normalised(estimator: Any) -> Any:
    """Return an estimator whose `score_samples`, if it has one, is a log density."""
    if isinstance(estimator, BayesianGaussianMixture):  # Its own is a lower bound.
        check_is_fitted(estimator)
        plain = GaussianMixture(covariance_type=estimator.covariance_type)
        vars(plain).update(
            {k: v for k, v in vars(estimator).items() if k.endswith("_")}
        )
        return plain
    is_kde = isinstance(estimator, KernelDensity)
    if is_kde and estimator.metric not in ("euclidean", "l2"):
        raise TypeError(
            f"KernelDensity is not normalised with metric={estimator.metric!r}, so its "
            "score is no log density. Use the Euclidean metric."
        )
    if is_kde and estimator.kernel == "cosine" and estimator.n_features_in_ % 2 == 0:
        raise TypeError(
            "KernelDensity is not normalised with kernel='cosine' in an even number of "
            "columns, so its score is no log density. Use kernel='epanechnikov'."
        )
    return estimator


def table_for(model: Any, X: Any) -> Any:
    """Return new rows for a fitted model as a table, even if they come as a request."""
    return as_table(as_rows(X, fitted_steps(model)[0]))


def without_columns(table: Any, positions: list[int]) -> Any:
    """Return the other columns of `table`, as the same kind of table."""
    if not positions:
        return table
    kept, frame = np.delete(np.arange(table.shape[1]), positions), as_frame(table)
    if frame is not None:
        return frame[:, kept.tolist()].to_native()
    return (table.tocsr() if issparse(table) else table)[:, kept]


def unwrap(
    model: Any, X: ArrayLike, into_regions: bool = False
) -> tuple[Any, Any, list[Any]]:
    """Return the estimator in `model`, `X` as it sees it, and the transformers."""
    *transformers, estimator = fitted_steps(model, into_regions)
    X = as_rows(X, (transformers or [estimator])[0])
    if isinstance(estimator, TransformedTargetRegressor):
        estimator = _TransformedTarget(estimator)
    # Outlier detectors have a score_samples too, but theirs is no log density.
    theirs = hasattr(estimator, "score_samples") and hasattr(estimator, "sample")
    if not (theirs or hasattr(estimator, "log_density")):
        raise TypeError(
            f"{type(estimator).__name__} is not a density estimator: it has no "
            "log_density method."
        )
    if transformers:
        X = deepcopy(X)  # A step with copy=False would change the caller's rows.
    for transformer in transformers:
        X = transformer.transform(X)
    return _normalised(estimator), X, transformers


def log_jacobian_of(step: Any) -> float:
    if type(step) is MinMaxScaler and not step.clip:
        return float(np.log(step.scale_).sum())
    dividing = type(step) in (StandardScaler, RobustScaler, MaxAbsScaler)
    if dividing and not getattr(step, "clip", False):
        return 0.0 if step.scale_ is None else -float(np.log(step.scale_).sum())
    raise TypeError(
        f"The density of X before {step!r} is unknown. Only StandardScaler, "
        "RobustScaler, MinMaxScaler and MaxAbsScaler, without clipping, have a known "
        "Jacobian. For the density of the transformed rows, use score_samples."
    )


def log_density(model: Any, X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
    """Return log p(y | x) or log p(x), from an estimator or anything that wraps one.

    Parameters
    ----------
    model : fitted estimator
        An skcde estimator inside any nesting of ``Pipeline``, searches such as
        ``GridSearchCV``, ``FrozenEstimator`` and ``TransformedTargetRegressor``. Before
        an unconditional estimator only scikit-learn's affine scalers may stand. Their
        Jacobian is added, and so is that of a monotone transform of y.
        ``KernelDensity`` and the Gaussian mixtures are accepted too.
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,) or (rows, columns), optional
        Required by conditional estimators, and ignored by the others.

    Returns
    -------
    ndarray of shape (rows,)
        In nats, in the units of the data as given.

    Examples
    --------
    >>> import skcde
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(PCA(4), skcde.EpsilonKDE()).fit(X[:400], y[:400])
    >>> skcde.log_density(model, X[400:], y[400:]).shape
    (42,)
    """
    estimator, X, transformers = unwrap(model, X)
    if hasattr(estimator, "predict_distribution"):
        return estimator.log_density(X, y)
    return sum(map(log_jacobian_of, transformers)) + estimator.score_samples(X)


def predict_distribution(model: Any, X: ArrayLike) -> Distribution:
    """Return the distributions of y, from an estimator or anything that wraps one.

    Parameters
    ----------
    model : fitted estimator
        A conditional estimator inside any nesting of ``Pipeline``, searches such as
        ``GridSearchCV``, ``FrozenEstimator`` and ``TransformedTargetRegressor``.
    X : array-like of shape (rows, features)

    Returns
    -------
    Distribution

    Examples
    --------
    >>> import skcde
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import GridSearchCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> search = GridSearchCV(skcde.EpsilonKDE(), {"epsilon": [3, 4]}, cv=2).fit(X, y)
    >>> skcde.predict_distribution(search, X[:5]).interval(0.9).shape
    (5, 2)
    """
    estimator, X, _ = unwrap(model, X)
    if not hasattr(estimator, "predict_distribution"):
        raise TypeError(
            f"{type(estimator).__name__} estimates p(x), so it predicts no "
            "distribution of y. Use skcde.log_density, or its sample method."
        )
    return estimator.predict_distribution(X)
