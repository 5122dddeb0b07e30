"""Proper scoring rules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._quadrature import gauss_rule
from .._tables import as_table, column_values, with_column
from .._wrappers import final_estimator, log_density, predict_distribution, unwrap
from ..base import mean_score
from ..distributions import (
    Densities,
    Distribution,
    observed,
    observed_logs,
    of_each_row,
    wrapped,
)

_STEP = 2e-4  # Of a column's spread: small, yet second differences keep 7 digits.


def log_likelihood(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean log density of the observed values, in nats; higher is better.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, columns)
    distribution : Distribution
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.log_likelihood([1.0], normal), 3)
    -0.919
    """
    return mean_score(observed_logs(y_true, distribution), sample_weight)


def _ranked_probability(densities: Densities, y: np.ndarray) -> np.ndarray:
    """Return the integral of (F(z) - [z > y])^2 for `y` (rows, 1)."""
    points, weights = gauss_rule(np.sort(np.hstack([densities.knots(), y])), 2)
    return (weights * np.square(densities.cdf(points) - (points > y))).sum(1)


def _circular_ranked_probability(densities: Densities, y: np.ndarray) -> np.ndarray:
    """Return E d(Y, y) - E d(Y, Y') / 2, with d the shorter arc.

    The arc between two points is half the measure of the cuts t for which the half
    circle from t holds only one of them. So the score is half the integral of the
    squared error in that half circle's probability.
    """
    support = densities.support
    low, high, half = support.low[0], support.high[0], support.length[0] / 2
    knots = densities.knots()
    ends = np.broadcast_to([low, high - half], (len(knots), 2))
    folded = low + (np.hstack([knots, y]) - low) % half
    points, weights = gauss_rule(np.sort(np.hstack([folded, ends])), 2)
    mass = densities.cdf(points + half) - densities.cdf(points)
    return (weights * np.square(mass - ((points < y) & (y <= points + half)))).sum(1)


def crps(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean continuous ranked probability score; lower is better.

    It is ``E|Y - y| - E|Y - Y'| / 2`` for independent draws Y and Y', in the units
    of y, and is less swayed by an outlier than the log-likelihood is. For an angle
    the distance is the shorter arc (Grimit et al. 2006).

    Parameters
    ----------
    y_true : array-like of shape (rows,)
    distribution : Distribution
        Of one column; see ``marginal``, or `energy_score`.
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.crps([1.0], normal), 3)
    0.234
    """
    Y = observed(y_true, distribution).exact("crps", "Use log_likelihood.")
    if distribution.n_columns > 1:
        raise ValueError(
            f"crps is for one column, and y has {distribution.n_columns}. Use "
            "energy_score, or ask it of the distribution's marginal(column)."
        )
    is_angle = distribution.periodic[0]
    function = _circular_ranked_probability if is_angle else _ranked_probability
    scores = of_each_row(distribution, function, wrapped(Y, distribution))
    return mean_score(scores, sample_weight)


def _integral_of_square(densities: Densities) -> np.ndarray:
    if densities.support.n_columns > 1:
        return np.exp(densities.logpdf(densities.even_draws())).mean(1)
    points, weights = densities.quadrature()
    return (weights * np.exp(densities.tabulated().logpdf(points))).sum(1)


def cde_loss(
    y_true: ArrayLike,
    distribution: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the CDE loss (Izbicki and Lee 2016); lower is better.

    It is the mean of ``integral of p(z | x)^2 dz - 2 p(y | x)``: the squared L2
    distance to the true density, less a constant. For y of several columns the
    integral is estimated from 1,024 fixed quasi-random draws per row.

    Parameters
    ----------
    y_true : array-like of shape (rows,) or (rows, columns)
    distribution : Distribution
    sample_weight : array-like of shape (rows,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> from skcde import EpsilonKDE, metrics
    >>> model = EpsilonKDE(epsilon=0.1, bandwidth=1).fit([[0], [1]], [-1.0, 1.0])
    >>> normal = model.predict_distribution([[1]])  # N(1, 1)
    >>> round(metrics.cde_loss([1.0], normal), 3)
    -0.516
    """
    Y = observed(y_true, distribution).exact("cde_loss", "Use log_likelihood.")
    square = of_each_row(distribution, _integral_of_square)
    return mean_score(square - 2 * distribution.pdf(Y), sample_weight)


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
            "or atoms. Use log_likelihood, crps or energy_score."
        )
    if np.isfinite(distribution.support[~distribution.periodic]).any():
        raise ValueError(
            "The score-matching loss needs a density that vanishes at the ends of its "
            "support, so it cannot judge a bounded y. Use log_likelihood, crps or "
            "energy_score."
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
