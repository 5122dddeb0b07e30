"""The score-matching loss, which needs no normaliser."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._tables import as_table, column_values, with_column
from .._wrappers import final_estimator, log_density, predict_distribution, unwrap
from ..base import mean_score
from ..distributions import Distribution, observed

_STEP = 2e-4  # Of a column's spread: small, yet second differences keep 7 digits.


def _steps(values: np.ndarray) -> np.ndarray:
    """Return a finite-difference step per row that floats hold exactly."""
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) or values.std() or 1.0
    return (values + np.maximum(_STEP * spread, 1e-12 * np.abs(values))) - values


def _from_log_density(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray
) -> np.ndarray:
    """Return f'^2 / 2 + f'' at one column's `values`, by central differences."""
    centre = function(values)

    def estimate(step: np.ndarray) -> np.ndarray:
        left, right = function(values - step), function(values + step)
        return ((right - left) ** 2 / 8 + (left - 2 * centre + right)) / step**2

    fine, coarse = (estimate(factor * _steps(values)) for factor in (1, 8))
    rounding = 1e-11 / _steps(values).min() ** 2
    if np.abs(fine - coarse).mean() > 0.1 * np.abs(fine).mean() + rounding:
        raise ValueError(
            "The score-matching loss needs a smooth log density, and this one has "
            "jumps, as a chain of trees or of neighbours does. Use log_likelihood."
        )
    return fine


def _conditional_terms(distribution: Distribution, y: Any) -> np.ndarray:
    Y = observed(y, distribution).exact("score_matching_loss", "Use log_likelihood.")
    if distribution.resolution is not None or len(distribution.atoms):
        raise ValueError(
            "The score-matching loss needs a smooth density, so it cannot judge steps "
            "or atoms. Use log_likelihood or crps."
        )
    if np.isfinite(distribution.support[~distribution.periodic]).any():
        raise ValueError(
            "The score-matching loss needs a density that vanishes at the ends of its "
            "support, so it cannot judge a bounded y. Use log_likelihood or crps."
        )

    def along(j: int) -> np.ndarray:
        return _from_log_density(
            lambda values: distribution.logpdf(with_column(Y, j, values)), Y[:, j]
        )

    return np.sum([along(j) for j in range(Y.shape[1])], axis=0)


def _joint_terms(model: Any, X: Any) -> np.ndarray:
    estimator, _, transformers = unwrap(model, X)

    def from_gradient(j: int) -> np.ndarray:
        values = column_values(X, j)
        step = _steps(values)
        left, right = (
            estimator.grad_log_density(with_column(X, j, values + sign * step))[:, j]
            for sign in (-1, 1)
        )
        return (left + right) ** 2 / 8 + (right - left) / (2 * step)

    def from_density(j: int) -> np.ndarray:
        return _from_log_density(
            lambda values: log_density(model, with_column(X, j, values)),
            column_values(X, j),
        )

    direct = hasattr(estimator, "grad_log_density") and not transformers
    along = from_gradient if direct else from_density
    return np.sum([along(j) for j in range(X.shape[1])], axis=0)


def score_matching_loss(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the score-matching loss (Hyvarinen 2005); lower is better.

    It is the mean of ``|grad log p|^2 / 2 + laplacian log p``: half the mean squared
    error of the gradient of log p, less a constant. Derivatives are central
    differences, in y for a conditional model. An estimator with ``grad_log_density``
    is never asked for its normaliser, unless a transformer stands before it. The loss
    cannot see the weights of modes that an empty gap separates. It is refused for a
    bounded y, and for a log density that is found to have jumps.

    Parameters
    ----------
    model : fitted estimator
        Bare, or in a pipeline or search.
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,) or (rows, columns), optional
        Required by conditional estimators, and ignored by the others.
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> round(metrics.score_matching_loss(model, [[1]], [2.0]), 3)  # N(1, 1)
    -0.5
    """
    if hasattr(final_estimator(model), "predict_distribution"):
        terms = _conditional_terms(predict_distribution(model, X), y)
    else:
        terms = _joint_terms(model, as_table(X))
    return mean_score(terms, sample_weight)
